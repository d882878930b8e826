"""A program and its recorded run, which docs/assets/runner.js turns into an editor."""

from markupsafe import Markup

from triton_measured.pages import drivers, runner_files
from triton_measured.pages.excerpts import Source
from triton_measured.pages.listings import code_block, highlighted, line
from triton_measured.pages.markup import tag, with_code
from triton_measured.pages.measurements import Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError


@directive
def run(page: Page, snippet: str, suggestion: str) -> Markup:
    """`suggestion` says what to change and what to watch. Backticks in it mark code."""
    found = page.project.find_snippet(snippet)
    program = drivers.program(page.project, found.file.stem)
    if program.snippet.path != found.path:
        raise ProjectError(f"{program.path} launches {program.snippet.path}")
    if suggestion.count("`") % 2:
        raise ProjectError("a backtick has no partner")
    invitation = "Run it here" if runner_files.is_available(page.project) else "A recorded run"
    summary = tag("summary", invitation, tag("span", program.title))
    return _folded(summary, tag("p", with_code(suggestion)), _recorded(page, program))


@directive
def playground(page: Page, driver: str, *more: str) -> Markup:
    programs = [drivers.program(page.project, name) for name in (driver, *more)]
    examples = [
        _folded(tag("summary", each.title), tag("div", _recorded(page, each))) for each in programs
    ]
    return tag("div", examples, class_="tm-playground")


def _folded(*content: Markup) -> Markup:
    return tag("details", content, class_="tm-fold tm-run", data_search_exclude="")


def _recorded(page: Page, program: drivers.Program) -> Markup:
    source = Source(program.snippet.path, program.code, page.show(program.snippet))
    listing = code_block([line(text) for text in highlighted(source, source.lines)])
    return tag(
        "div",
        tag("figure", listing, class_="tm-listing"),
        _outcome(page, program),
        class_="tm-run__recorded",
        data_name=program.name,
        data_title=program.title,
    )


def _outcome(page: Page, program: drivers.Program) -> Markup:
    runs = drivers.recorded(page.project)
    if not drivers.is_fresh(program, runs):
        gap = Withheld(program.path, stale=program.name in runs)
        return page.withhold_figure(gap)
    result = runs[program.name]
    lines = result["output"].splitlines()
    for problem in filter(None, [result["error"], *result["faults"]]):
        lines.append(f"Line {problem['line']}: {problem['message']}")
    caption = tag("figcaption", "Recorded in Triton’s interpreter")
    return tag("figure", caption, code_block("\n".join(lines)), class_="tm-listing tm-output")
