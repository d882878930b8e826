"""Which checks catch a file that is wrong on purpose, and what they say of it."""

from markupsafe import Markup

from triton_measured.pages.markup import Content, tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS
from triton_measured.records.schema import CAUGHT, Check, Level

_LEVELS: dict[Level, str] = {"interpreted": "Interpreter", "compiled": "Compiler", "gpu": "GPU"}


@directive
def caught(page: Page, snippet: str) -> Markup:
    found = page.show(_wrong_file(page.measurements, snippet))
    rows = [
        tag("div", tag("dt", name), tag("dd", _verdict(page, found, level)))
        for level, name in _LEVELS.items()
    ]
    title = tag("p", "Which check catches it", class_="tm-caught__title")
    return tag("div", title, tag("dl", rows), class_="tm-caught", data_search_exclude="")


@inline_function
def caught_by(measurements: Measurements, snippet: str) -> str:
    """The levels that catch the file, such as "Interpreter, GPU", or else "None"."""
    found = _wrong_file(measurements, snippet)
    names = [
        name
        for level, name in _LEVELS.items()
        if any(check.is_catch for check in _cases(measurements, found, level))
    ]
    return ", ".join(names) or "None"


def _wrong_file(measurements: Measurements, snippet: str) -> SnippetFile:
    found = measurements.project.find_snippet(snippet)
    if found.role != "wrong":
        raise ProjectError(f"{found.path} is not wrong on purpose")
    return found


def _cases(measurements: Measurements, snippet: SnippetFile, level: Level) -> list[Check]:
    """On the newest Triton. A wrong file's self-check only prints, so it is left out."""
    environment = (GPU_ENVIRONMENTS if level == "gpu" else CPU_ENVIRONMENTS)[-1]
    return [
        check
        for check in measurements.evidence(snippet, environment).checks
        if (check.level, check.outcome) == (level, "passed") and check.name != "self-check"
    ]


def _verdict(page: Page, snippet: SnippetFile, level: Level) -> Content:
    try:
        checks = _cases(page.measurements, snippet, level)
    except Withheld as gap:
        return page.withhold(gap)
    if not checks:
        return tag("span", "not tested", class_="tm-skipped")
    catch = next((check for check in checks if check.is_catch), None)
    if catch is None:
        return tag("span", "Misses it", class_="tm-outcome tm-missed")
    case = catch.name.rsplit(", ", 1)[0]  # without its dtype
    return [
        tag("strong", "Catches it", class_="tm-outcome tm-catch"),
        f", given {case}: ",
        tag("samp", catch.detail.removeprefix(CAUGHT)),
    ]
