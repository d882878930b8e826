"""The programs that a reader can run in the page, and what each did when it was recorded.

A driver imports kernels from a snippet, and launches them on NumPy arrays. Its program
is that file with the kernels' own text in place of the import.
"""

import ast
import builtins
import json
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

Data = dict[str, Any]
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class Program:
    name: str
    title: str  # the driver's docstring
    code: str
    snippet: SnippetFile


def names(project: Project) -> list[str]:
    return sorted(file.stem for file in (project.root / FOLDER).glob("*.py"))


def program(project: Project, name: str) -> Program:
    path = f"{FOLDER}/{name}.py"
    if name not in names(project):
        raise ProjectError(f"there is no {path}")
    text = read_source(project.root / path)
    module, lines = parse(text, path), text.split("\n")
    imports = _imports(module)
    origins = {node: getattr(node, "module", None) or "" for node in imports}
    kernels = [node for node in imports if origins[node].startswith("snippets.")]
    if len(kernels) != 1:
        raise ProjectError(f"{path} must import its kernels from one snippet, in one statement")

    source = find_source(project, origins[kernels[0]].replace(".", "/"))
    needed, definitions = _with_all_they_use(source, [alias.name for alias in kernels[0].names])
    statements = {ast.unparse(node) for node in [*imports, *needed] if node not in kernels}
    header = sorted(statements, key=lambda statement: (statement.startswith("from"), statement))
    parts = [
        "\n".join(header),
        *definitions,
        "\n".join(lines[imports[-1].end_lineno :]).strip(),
    ]
    title = (ast.get_docstring(module) or name).removesuffix(".")
    return Program(name, title, "\n\n\n".join(parts) + "\n", source.snippet)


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
            numbers = source.select(name)
            texts[numbers[0]] = text = "\n".join(source.lines[number] for number in numbers)
            names += _free_names(text) - set(names) - set(dir(builtins))
    if "torch" in names:
        raise ProjectError(
            f"{', '.join(wanted)} of {source.path} needs torch, which the page lacks"
        )
    return [imports[n] for n in names if n in imports], [texts[first] for first in sorted(texts)]


def _free_names(code: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(code)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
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
    """What stands between the drivers and a release."""
    runs = recorded(project)
    return [
        f"stale: {FOLDER}/{name}.py has no fresh run in {RECORD}; run triton-measured record"
        for name in names(project)
        if not is_fresh(program(project, name), runs)
    ]
