"""Recorded text: what a snippet or a command printed, and source that an experiment captured."""

from markupsafe import Markup

from triton_measured.pages.directives.compiler import fact
from triton_measured.pages.directives.experiments import Experiment, cell
from triton_measured.pages.excerpts import find_source
from triton_measured.pages.listings import code_block, highlighted, line
from triton_measured.pages.markup import Content, tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, TRITON_VERSIONS

_ENVIRONMENTS = {"cpu": CPU_ENVIRONMENTS, "gpu": GPU_ENVIRONMENTS}


@directive
def output(
    page: Page, snippet: str, *, on: str = "cpu", triton: str = TRITON_VERSIONS[-1]
) -> Markup:
    if on not in _ENVIRONMENTS:
        raise ProjectError(f"on= is {' or '.join(_ENVIRONMENTS)}, not {on!r}")
    if triton not in TRITON_VERSIONS:
        raise ProjectError(f"triton= is {' or '.join(TRITON_VERSIONS)}, not {triton!r}")
    environment = _ENVIRONMENTS[on][TRITON_VERSIONS.index(triton)]
    found = page.show(page.project.find_snippet(snippet))
    printed = page.measurements.evidence(found, environment).output
    if not printed:
        raise ProjectError(
            f"results/{environment}/{found.topic}.json has no output of {found.path}"
        )

    gpu = page.measurements.checked_run(found, environment).environment.gpu
    command = f"{'' if on == 'gpu' else 'TRITON_INTERPRET=1 '}python {found.file.name}"
    origin = f"Recorded on {gpu or 'the CPU'}, Triton {triton}"
    return output_figure(f"$ {command}", origin, printed.rstrip("\n"))


@directive
def transcript(page: Page, snippet: str, name: str, command: str, *, row: str = "") -> Markup:
    """What `command` printed: a `Recording`, or the last cell in one row of an experiment."""
    page.show(page.project.find_snippet(snippet))
    if row:
        found = Experiment.find(page.measurements, snippet, name)
        printed = cell(page.measurements, snippet, name, found.columns[-1], row)
        source = found.source.removesuffix(".")
    else:
        printed = fact(page.measurements, snippet, name)
        source = f"the CPU, Triton {TRITON_VERSIONS[-1]}"
    return output_figure(f"$ {command}", f"Recorded on {source}", str(printed).rstrip("\n"))


@directive
def emitted(page: Page, snippet: str, name: str, column: str, *, title: str = "") -> Markup:
    """Python source in an experiment's first row, such as a kernel written by torch.compile."""
    found = Experiment.find(page.measurements, snippet, name)
    text = found.rows[0].get(found.column(column))
    if not isinstance(text, str) or not text.strip():
        raise ProjectError(f"the first row of {name} holds no source in {column!r}")
    source = find_source(page.project, snippet)
    lines = [line(html) for html in highlighted(source, text.rstrip().split("\n"))]
    torch = found.record.environment.libraries.get("torch") if found.record else None
    return output_figure(
        title or column, f"Recorded with torch {torch}" if torch else "Recorded", lines
    )


def output_figure(title: str, origin: str, text: Content) -> Markup:
    bar = tag("figcaption", tag("span", title, class_="tm-listing__name"), tag("span", origin))
    return tag("figure", bar, code_block(text), class_="tm-listing tm-output")
