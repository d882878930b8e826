"""A CUDA file beside its Triton twin, with the lines that deal with each concern.

docs/assets/ownership.js makes it interactive, and takes in the definition list that follows it.
"""

from markupsafe import Markup

from triton_measured.pages.excerpts import Source, find_source
from triton_measured.pages.listings import code_block, highlighted, listing
from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError

_PARTS = ("kernel", "launch")


@directive
def ownership(page: Page, cuda: str, triton: str, concern: str, *more: str) -> Markup:
    concerns = (concern, *more)
    sources = {"CUDA C++": cuda, "Triton": triton}
    panes = [
        listing(page, source, _code(source, concerns), title=f"{language}: {source.name}")
        for language, name in sources.items()
        for source in [find_source(page.project, name)]
    ]
    choices = [
        tag("label", tag("input", type="radio", name=f"concern-{cuda}", value=one), one.title())
        for one in concerns
    ]
    picker = tag(
        "div",
        choices,
        class_="tm-ownership__picker",
        role="radiogroup",
        aria_label=f"What to highlight in {cuda} and its Triton twin",
        hidden="",
        data_search_exclude="",
    )
    return tag("div", picker, tag("div", panes, class_="tm-ownership__pair"), class_="tm-ownership")


def _code(source: Source, concerns: tuple[str, ...]) -> Markup:
    regions = {concern: set(source.select(concern)) for concern in concerns}
    shown = {number for part in _PARTS for number in source.select(part)}
    for concern, numbers in regions.items():
        if not numbers <= shown:
            raise ProjectError(f"{concern!r} in {source.name} lies outside {' and '.join(_PARTS)}")

    blocks = []
    for part in _PARTS:
        selected = source.select(part)
        texts = highlighted(source, (source.lines[number] for number in selected))
        lines = [
            tag(
                "span",
                text,
                "\n",
                class_="tm-line",
                data_concerns=" ".join(name for name in concerns if n in regions[name]) or None,
            )
            for n, text in zip(selected, texts, strict=True)
        ]
        blocks += [tag("p", f"The {part}", class_="tm-ownership__part"), code_block(lines)]
    return tag("div", blocks)
