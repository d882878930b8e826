"""The order of the course: mkdocs.yml names the parts, and each lesson says where it belongs."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from mkdocs.utils.meta import get_data

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.source import read_source

FOLDERS = ("model", "kernels")
PLACEHOLDER = "course"  # the entry of `nav` that stands for the parts


@dataclass(frozen=True)
class Lesson:
    path: str  # from docs/
    part: str
    order: float
    title: str  # backticks mark code
    text: str

    @property
    def url(self) -> str:
        """From the site's root."""
        return f"{self.path.removesuffix('.md')}/"


@dataclass(frozen=True)
class Part:
    title: str
    summary: str
    lessons: list[Lesson]


def parts(project: Project) -> list[Part]:
    """Those that have a lesson, in reading order."""
    found = {title: Part(title, summary, []) for title, summary in _summaries(project).items()}
    docs = project.root / "docs"
    files = sorted(file for folder in FOLDERS for file in (docs / folder).glob("*.md"))
    unplaced = [_read(file, list(found)) for file in files if file.name != "index.md"]
    for lesson in sorted(unplaced, key=lambda lesson: lesson.order):
        earlier = found[lesson.part].lessons
        if earlier and earlier[-1].order == lesson.order:
            raise ProjectError(
                f"docs/{earlier[-1].path} and docs/{lesson.path} both have order: {lesson.order}"
                f" in the part {lesson.part!r}; give one of them another number"
            )
        earlier.append(lesson)
    return [part for part in found.values() if part.lessons]


def lessons(project: Project) -> list[Lesson]:
    return [lesson for part in parts(project) for lesson in part.lessons]


def navigation(project: Project, nav: list[Any]) -> list[Any]:
    """MkDocs' `nav`, with a section for each part in place of the placeholder."""
    sections = [{part.title: [lesson.path for lesson in part.lessons]} for part in parts(project)]

    def expanded(item: Any) -> Any:
        if isinstance(item, list):
            return [
                new for old in item for new in (sections if old == PLACEHOLDER else [expanded(old)])
            ]
        return {title: expanded(v) for title, v in item.items()} if isinstance(item, dict) else item

    return list(expanded(nav))


def _summaries(project: Project) -> dict[str, str]:
    # This loader passes over MkDocs' own tags, such as !ENV.
    config = yaml.load(read_source(project.root / "mkdocs.yml"), yaml.BaseLoader)
    match config:
        case {"extra": {"parts": dict(found)}} if all(isinstance(s, str) for s in found.values()):
            return found
    raise ProjectError("mkdocs.yml: `parts`, under `extra`, must give each part's title a summary")


def _read(file: Path, titles: list[str]) -> Lesson:
    path = f"{file.parent.name}/{file.name}"
    text, front_matter = get_data(read_source(file))
    part, order = front_matter.get("part"), front_matter.get("order")
    if part is None or not isinstance(order, int | float):
        raise ProjectError(
            f"docs/{path}: a lesson needs valid front matter with `part:`, the title of a part in"
            " mkdocs.yml, and `order:`, a number that places it in that part"
        )
    if part not in titles:
        raise ProjectError(f"docs/{path}: no part {part!r} in mkdocs.yml; there are: {titles}")
    heading = re.search(r"(?m)^# (.+?)(?: *\{ *#.*\})? *$", text)
    if heading is None:
        raise ProjectError(f"docs/{path}: a lesson needs a title, on a line that starts with '# '")
    return Lesson(path, part, order, heading[1], text)
