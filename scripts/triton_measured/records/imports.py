"""Which other snippets a snippet imports. Only the language model's files import any."""

import ast
import sys
from pathlib import Path

from triton_measured.records.errors import ProjectError
from triton_measured.records.source import parse, read_source

_NEVER_SNIPPETS = {*sys.stdlib_module_names, "torch", "triton"}


def imported_names(text: str, name: str) -> set[str]:
    """The top-level modules that this source imports, anywhere in it."""
    modules: set[str] = set()
    nodes: list[ast.AST] = [parse(text, name)]
    for node in nodes:  # grows as we go, but not into expressions, which hold no statement
        nodes += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module if node.module and not node.level else ".")
    return {module.split(".")[0] for module in modules}


def imported_files(file: Path, snippets_folder: Path) -> list[Path]:
    """The snippets that must lie beside `file` for it to run, and those that they need in turn."""
    found = [file]
    for importer in found:  # grows as we go
        for name in sorted(imported_names(read_source(importer), str(importer)) - _NEVER_SNIPPETS):
            matches = sorted(snippets_folder.glob(f"*/{name}.py"))
            if len(matches) > 1:
                topics = " and ".join(match.parent.name for match in matches)
                raise ProjectError(f"{importer}: imports {name}, which is in both {topics}")
            found += [match for match in matches if match not in found]
    return sorted(found[1:], key=lambda path: path.name)
