"""An exercise's starter, which docs/assets/exercises.js turns into an editor, and its solution."""

from difflib import SequenceMatcher

from markupsafe import Markup

from triton_measured.pages import exercises, runner_files
from triton_measured.pages.listings import code_block, highlighted_python, line
from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive


@directive
def exercise(page: Page, name: str) -> Markup:
    expression = exercises.pytorch_expression(page.project, name)
    goal = tag("span", tag("code", "out"), " must equal ", tag("code", expression))
    starter = code_block([line(text) for text in highlighted_python(_lines(page, name, "starter"))])
    why = "Checking needs JavaScript."
    if not runner_files.is_available(page.project):
        why = "This copy of the site was built without the files that run Python."
    note = f"{why} You can still work out your answer, and compare it with the solution."
    return tag(
        "div",
        tag("p", goal, class_="tm-exercise__goal"),
        tag(
            "div",
            tag("figure", starter, class_="tm-listing"),
            tag("p", note, class_="tm-exercise__note"),
            class_="tm-exercise__work",
        ),
        class_="tm-exercise",
        data_exercise=name,
        data_search_exclude="",
    )


@directive
def solution(page: Page, name: str) -> Markup:
    """The lines that the starter lacks are highlighted."""
    starter, lines = _lines(page, name, "starter"), _lines(page, name, "solution")
    runs = SequenceMatcher(None, starter, lines, autojunk=False).get_matching_blocks()
    kept = {number for run in runs for number in range(run.b, run.b + run.size)}
    shown = [
        line(html, "span" if number in kept or not lines[number] else "mark")
        for number, html in enumerate(highlighted_python(lines))
    ]
    return tag("figure", code_block(shown), class_="tm-listing", data_search_exclude="")


def _lines(page: Page, name: str, file: str) -> list[str]:
    return exercises.text(page.project, name, file).splitlines()
