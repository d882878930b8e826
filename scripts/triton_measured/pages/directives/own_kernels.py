"""The transcripts of the lesson on a reader's own kernel, and the table of catches."""

import re

from markupsafe import Markup

from triton_measured.pages.directives.output import output_figure
from triton_measured.pages.markup import Content, beneath, row, table, tag
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records import own_kernels
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.source import read_source

COLUMNS = {
    "check, harmless": [tag("code", "check"), ", on a harmless input"],
    "check, revealing": [tag("code", "check"), ", on a revealing input"],
    "assert_matches": [
        tag("code", "assert_", Markup("<wbr>"), "matches"),
        ", on the harmless input",
    ],
}


@directive
def printed(page: Page, command: str) -> Markup:
    texts = own_kernels.load(page.project).printed
    if command not in texts:
        raise ProjectError(f"no such command is recorded; run {own_kernels.REMEDY}")
    return output_figure(f"$ {command}", _origin(page.project), texts[command].rstrip("\n"))


@directive
def catches(page: Page) -> Markup:
    links = _entries(page.project)
    rows = []
    for name, found in own_kernels.load(page.project).catches.items():
        link = tag("a", name.replace("_", " "), href=page.site_root + links[name])
        rows.append(row(link, [_cell(found.get(column)) for column in COLUMNS]))
    grid = table(["Wrong file", *COLUMNS.values()], rows, "What each tool catches", "tm-catches")
    return tag("figure", grid, tag("figcaption", _origin(page.project)), class_="tm-figure")


@inline_function
def files_caught(measurements: Measurements, column: str = "") -> int:
    if column and column not in COLUMNS:
        raise ProjectError(f"no column {column!r}; there are: {list(COLUMNS)}")
    files = own_kernels.load(measurements.project).catches.values()
    return sum(not column or column in found for found in files)


def _origin(project: Project) -> str:
    return f"Recorded on the CPU, Triton {own_kernels.load(project).triton}"


def _entries(project: Project) -> dict[str, str]:
    """For each listing that marks a fault, the address of its section."""
    links = {}
    for file in (
        *project.root.glob("docs/kernels/*.md"),
        project.root / "docs/pitfalls/wrong-results.md",
    ):
        for section in re.split(r"(?m)^##+ ", read_source(file)):
            anchor = re.match(r".*\{(#[\w-]+)\}", section)
            for name in re.findall(r"(?m)^::: code (\w+) .*highlight=fault", section):
                links[name] = f"{file.parent.name}/{file.stem}/{anchor[1] if anchor else ''}"
    return links


def _cell(detail: str | None) -> Content:
    if detail is None:
        return tag("span", "Misses", class_="tm-outcome tm-missed")
    return [tag("span", "Catches", class_="tm-outcome tm-catch"), beneath(detail, ": ")]
