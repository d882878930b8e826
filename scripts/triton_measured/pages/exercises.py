"""The exercises as text: their files, and the task that a page sets for each."""

import ast
import re

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.source import parse, read_source
from triton_measured.runtime.bundle import EXERCISES

_SECTION = re.compile(r"^## (\d+)\. (.*) \{#(\w+)\}\n((?s:.*?))^::: exercise ", re.MULTILINE)
_READ_FIRST = re.compile(r"^\*Read first:.*?\*$", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\[([^]]*)\]\([^)]*\)")


def names(project: Project) -> list[str]:
    return sorted(cases.parent.name for cases in (project.root / EXERCISES).glob("*/cases.py"))


def text(project: Project, name: str, file: str) -> str:
    """`file` is starter, solution or cases."""
    if name not in (known := names(project)):
        raise ProjectError(f"no exercise {name!r}; there are: {', '.join(known) or 'none'}")
    path = project.root / EXERCISES / name / f"{file}.py"
    if not path.is_file():
        raise ProjectError(f"there is no {EXERCISES}/{name}/{file}.py")
    return read_source(path).replace("  # fmt: skip", "")


def pytorch_expression(project: Project, name: str) -> str:
    """Read as text, since importing cases.py would need NumPy."""
    path = f"{EXERCISES}/{name}/cases.py"
    for node in parse(text(project, name, "cases"), path).body:
        match node:
            case ast.Assign([ast.Name("PYTORCH")], ast.Constant(str(expression))):
                return expression
    raise ProjectError(f"{path} must set PYTORCH to a string")


def tasks(project: Project) -> dict[str, str]:
    """By name, in the order of the course: a title, and then the page's words without links."""
    pages = (project.root / EXERCISES).parent.glob("exercises-*.md")
    sections = [section for page in pages for section in _SECTION.findall(read_source(page))]
    return {
        name: f"{number}. {title}\n\n" + _LINK.sub(r"\1", _READ_FIRST.sub("", words)).strip()
        for number, title, name, words in sorted(sections, key=lambda section: int(section[0]))
    }
