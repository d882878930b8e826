"""Recorded words and numbers that are neither a file's own output nor a table."""

from markupsafe import Markup

from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.release import TRITON_VERSIONS
from triton_measured.pages.directives.experiments import Experiment, cell
from triton_measured.pages.listings import code_block
from triton_measured.pages.markup import tag
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function


@inline_function
def recorded(
    measurements: Measurements, snippet: str, name: str, triton: str = TRITON_VERSIONS[-1]
) -> float | str:
    """A `Recording` that is one number or one string."""
    value = measurements.recording(measurements.project.find_snippet(snippet), name, triton)
    if not isinstance(value, int | float | str):
        raise ProjectError(f"the recording {name!r} is neither a number nor text")
    return value


@directive
def transcript(page: Page, snippet: str, name: str, command: str, *, row: str = "") -> Markup:
    """What `command` printed: a `Recording`, or the last cell in one row of an experiment."""
    page.show(page.project.find_snippet(snippet))
    if row:
        found = Experiment.find(page.measurements, snippet, name)
        printed = cell(page.measurements, snippet, name, found.columns[-1], row)
        source = found.source.removesuffix(".")
    else:
        printed = recorded(page.measurements, snippet, name)
        source = f"the CPU, Triton {TRITON_VERSIONS[-1]}"
    bar = tag(
        "figcaption",
        tag("span", f"$ {command}", class_="tm-listing__name"),
        tag("span", f"Recorded on {source}"),
    )
    return tag("figure", bar, code_block(str(printed).rstrip("\n")), class_="tm-listing tm-output")
