"""The programs that a reader can run in the page, and what each did when it was recorded.

A program is a snippet's main block, under the definitions that it uses. Where that block will not
do, a driver takes its place: a few lines that import the snippet's launcher and call it.
"""

import ast
import builtins
import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_measured.pages.excerpts import Source, find_source
from triton_measured.records import storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project, SnippetFile
from triton_measured.records.source import digest, parse, read_source
from triton_measured.runtime.local import run_requests

FOLDER = "docs/practice/drivers"
FORMAT = 1
RECORD = "results/drivers.json"
_DIRECTIVE = re.compile(r"^ *::: run ([a-z]\S*)", re.MULTILINE)

Data = dict[str, Any]
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class Program:
    name: str
    title: str  # the driver's docstring, or else the snippet's name
    path: str  # of the driver, or else of the snippet
    code: str
    snippet: SnippetFile


def names(project: Project) -> list[str]:
    """Those that have a driver, and the snippets that a page runs."""
    pages = (read_source(page) for page in (project.root / "docs").rglob("*.md"))
    run = {Path(name).stem for page in pages for name in _DIRECTIVE.findall(page)}
    return sorted(run | {file.stem for file in (project.root / FOLDER).glob("*.py")})


def program(project: Project, name: str) -> Program:
    path = f"{FOLDER}/{name}.py"
    if not (project.root / path).exists():
        source = find_source(project, name)
        calls = _main_block(source)
        code = _assembled(source, sorted(_free_names(calls) - set(dir(builtins))), [], calls)
        return Program(name, source.name, f"snippets/{source.path}", code, source.snippet)

    text = read_source(project.root / path)
    module = parse(text, path)
    imports = _imports(module)
    origins = {node: getattr(node, "module", None) or "" for node in imports}
    ours = [node for node in imports if origins[node].startswith("snippets.")]
    if len(ours) != 1:
        raise ProjectError(f"{path} must import from one snippet, in one statement")
    source = find_source(project, origins[ours[0]].replace(".", "/"))
    calls = "\n".join(text.split("\n")[imports[-1].end_lineno :])
    others = [node for node in imports if node not in ours]
    code = _assembled(source, [alias.name for alias in ours[0].names], others, calls)
    title = (ast.get_docstring(module) or name).removesuffix(".")
    return Program(name, title, path, code, source.snippet)


def _main_block(source: Source) -> str:
    """As it would be written for a GPU. A file that shows an error leaves its fix to the reader."""
    guard = parse(source.text, source.path).body[-1]
    if not (isinstance(guard, ast.If) and "__main__" in ast.unparse(guard.test)):
        raise ProjectError(f"snippets/{source.path} ends in no main block, and has no driver")
    lines, start, shown = [], guard.lineno, source.without_docstring()
    for node in guard.body:
        end = node.end_lineno or start
        if not _free_names(ast.unparse(node)) & {"SystemExit", "fixed"}:
            lines += [source.lines[number] for number in shown if start <= number < end]
        start = end
    return textwrap.dedent("\n".join(lines)).replace('"cpu" if INTERPRETED else "cuda"', '"cuda"')


def _assembled(source: Source, wanted: list[str], imports: list[Import], calls: str) -> str:
    needed, definitions = _with_all_they_use(source, wanted)
    statements = {ast.unparse(node) for node in [*imports, *needed]}
    header = sorted(statements, key=lambda statement: (statement.startswith("from"), statement))
    return "\n\n\n".join(filter(None, ["\n".join(header), *definitions, calls.strip()])) + "\n"


def _imports(module: ast.Module) -> list[Import]:
    return [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]


def _with_all_they_use(source: Source, wanted: list[str]) -> tuple[list[Import], list[str]]:
    """The imports and the definitions that the named ones need, in the snippet's order."""
    imports = {
        alias.asname or alias.name: node
        for node in _imports(parse(source.text, source.path))
        for alias in node.names
    }
    texts: dict[int, str] = {}  # by first line
    names = list(wanted)
    for name in names:  # which grows as we go
        if name not in imports:
            numbers = source.select(name, regions=False)
            texts[numbers[0]] = text = "\n".join(source.lines[number] for number in numbers)
            names += _free_names(text) - set(names) - set(dir(builtins))
    return [imports[n] for n in names if n in imports], [texts[first] for first in sorted(texts)]


def _free_names(code: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(code)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {name.id for name in names} - bound


def run_all(project: Project) -> dict[str, Data]:
    """What the record should hold: each program's result from the page's own Python bundle."""
    programs = [program(project, name) for name in names(project)]
    results = run_requests(project, [(each.code, {}) for each in programs])
    return {
        each.name: {"digest": digest(each.code)}
        | {key: result.get(key) for key in ("output", "error", "faults")}
        for each, result in zip(programs, results, strict=True)
    }


def record(project: Project) -> Path:
    text = json.dumps({"format": FORMAT, "runs": run_all(project)}, indent=1, ensure_ascii=False)
    storage.write_whole(project.root / RECORD, text + "\n")
    return project.root / RECORD


def recorded(project: Project) -> dict[str, Data]:
    """Every recorded run, fresh or not."""
    if not (project.root / RECORD).exists():
        return {}
    try:
        data = json.loads((project.root / RECORD).read_bytes())
        if data["format"] != FORMAT:
            raise ProjectError(f"{RECORD}: unknown format version {data['format']!r}")
        keys = "digest", "output", "error", "faults"
        return {name: {key: run[key] for key in keys} for name, run in data["runs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ProjectError(f"{RECORD}: damaged record: {error!r}") from error


def is_fresh(found: Program, runs: dict[str, Data]) -> bool:
    return found.name in runs and runs[found.name]["digest"] == digest(found.code)


def problems(project: Project) -> list[str]:
    """What stands between the programs and a release."""
    runs = recorded(project)
    return [
        f"stale: {found.path} has no fresh run in {RECORD}; run triton-measured record"
        for name in names(project)
        if not is_fresh(found := program(project, name), runs)
    ]
