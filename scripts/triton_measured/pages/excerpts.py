"""Cutting a source file by function, assignment or named region."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import ClassVar

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project, SnippetFile
from triton_measured.records.source import parse, read_source

_MARKER = re.compile(r"\s*(?:#|//) ?(?:region: *(?P<name>\S+)|endregion\b.*?)\s*")


@dataclass(frozen=True)
class Text:
    """A file that pages can quote. Lines are counted from zero."""

    path: str  # under docs/, or for a Source under snippets/
    text: str

    folder: ClassVar[str] = "docs"

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @cached_property
    def lines(self) -> list[str]:
        """As excerpts show them: notes to the formatter mean nothing to a reader."""
        lines = self.text.removesuffix("\n").split("\n")
        return [line.removesuffix("  # fmt: skip") for line in lines]

    def select(self, name: str, regions: bool = True) -> list[int]:
        """The lines of a region or a top-level definition, without region markers."""
        parts = self._definitions | (self._regions if regions else {})
        if name not in parts:
            raise ProjectError(
                f"{self.folder}/{self.path} has no function, assignment or region {name!r}; "
                f"it has: {', '.join(parts) or 'none'}"
            )
        numbers = self._visible(parts[name])
        if not numbers:
            raise ProjectError(f"{self.folder}/{self.path}: the region {name!r} is empty")
        return numbers

    def without_docstring(self) -> list[int]:
        start = 0
        if self._module and ast.get_docstring(self._module) is not None:
            start = self._module.body[0].end_lineno or 0
        return self._visible(list(range(start, len(self.lines))))

    def _visible(self, numbers: list[int]) -> list[int]:
        kept = [n for n in numbers if not _MARKER.fullmatch(self.lines[n])]
        filled = [n for n in kept if self.lines[n].strip()]
        return [n for n in kept if filled and filled[0] <= n <= filled[-1]]

    @cached_property
    def _module(self) -> ast.Module | None:
        return parse(self.text, f"{self.folder}/{self.path}") if self.path.endswith(".py") else None

    @cached_property
    def _regions(self) -> dict[str, list[int]]:
        regions: dict[str, list[int]] = {}
        opened: list[tuple[str, int]] = []
        for number, line in enumerate(self.lines):
            if not (marker := _MARKER.fullmatch(line)):
                continue
            if marker["name"]:
                opened.append((marker["name"], number))
            elif opened:
                name, start = opened.pop()
                regions.setdefault(name, []).extend(range(start, number))
            else:
                raise ProjectError(
                    f"{self.folder}/{self.path}:{number + 1}: endregion without a region"
                )
        if opened:
            name, start = opened[-1]
            raise ProjectError(
                f"{self.folder}/{self.path}:{start + 1}: the region {name!r} never ends"
            )
        return regions

    @cached_property
    def _definitions(self) -> dict[str, list[int]]:
        """Each with its decorators and the comment directly above it."""
        definitions: dict[str, list[int]] = {}
        for node in self._module.body if self._module else []:
            start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
            while start and self.lines[start - 1].startswith("#"):
                start -= 1
            for name in _names_defined_by(node):
                definitions.setdefault(name, []).extend(range(start, node.end_lineno or start))
        return definitions


@dataclass(frozen=True)
class Source(Text):
    """A snippet, or a companion of one."""

    snippet: SnippetFile

    folder: ClassVar[str] = "snippets"


def _names_defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return [part.id for part in ast.walk(target) if isinstance(part, ast.Name)]
    return []


def companions(project: Project) -> dict[str, SnippetFile]:
    """Path under snippets/ → the snippet that declares it as a companion."""
    return {
        (PurePosixPath(snippet.path).parent / name).as_posix(): snippet
        for snippet in project.snippets.values()
        for name in snippet.declaration.companions
    }


def find_source(project: Project, name: str) -> Source:
    """A snippet by any name that the project accepts, or a companion by its file name or path."""
    owners = companions(project)
    paths = [p for p in owners if f"/{p}".endswith(f"/{name}") and p not in project.snippets]
    if len(paths) > 1:
        raise ProjectError(f"{name!r} could be {' or '.join(paths)}")
    if paths:
        return Source(paths[0], read_source(project.snippets_folder / paths[0]), owners[paths[0]])
    snippet = project.find_snippet(name)
    return Source(snippet.path, snippet.text, snippet)


def find_text(project: Project, name: str) -> Text:
    """As `find_source`, or a lesson's own file, by a path that starts with docs/."""
    if not name.startswith("docs/"):
        return find_source(project, name)
    if ".." in name or not (project.root / name).is_file():
        raise ProjectError(f"there is no {name}")
    return Text(name.removeprefix("docs/"), read_source(project.root / name))
