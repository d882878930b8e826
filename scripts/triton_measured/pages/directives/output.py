"""What a snippet printed when it was recorded."""

from markupsafe import Markup

from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, TRITON_VERSIONS
from triton_measured.pages.listings import code_block
from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive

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
    bar = tag(
        "figcaption",
        tag("span", f"$ {command}", class_="tm-listing__name"),
        tag("span", f"Recorded on {gpu or 'the CPU'}, Triton {triton}"),
    )
    return tag("figure", bar, code_block(printed.rstrip("\n")), class_="tm-listing tm-output")
