"""Snippet text on the page: excerpts, whole files and differences."""

from difflib import SequenceMatcher

from markupsafe import Markup

from triton_measured.pages.excerpts import Source, Text, find_text
from triton_measured.pages.listings import code_block, highlighted, line, listing
from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError


@directive
def code(page: Page, snippet: str, name: str, *more: str, highlight: str = "") -> Markup:
    source = find_text(page.project, snippet)
    numbers: list[int | None] = [*source.select(name)]
    for other in more:
        numbers += [None, *source.select(other)]  # None is the blank line between two parts

    marked: set[int] = set()
    for region in filter(None, highlight.split(",")):
        if set(source.select(region)).isdisjoint(numbers):
            raise ProjectError(f"the region {region!r} lies outside this excerpt")
        marked.update(source.select(region))

    texts = highlighted(source, ("" if n is None else source.lines[n] for n in numbers))
    lines = [
        line(t, "mark" if n in marked else "span") for n, t in zip(numbers, texts, strict=True)
    ]
    return listing(page, source, code_block(lines))


@directive
def file(page: Page, snippet: str) -> Markup:
    source = find_text(page.project, snippet)
    block = code_block([line(text) for text in highlighted(source, source.lines)])
    summary = tag("summary", f"Show all {len(source.lines)} lines")
    return listing(
        page, source, tag("details", summary, block, class_="tm-fold", data_search_exclude="")
    )


@directive
def diff(page: Page, a: str, b: str, name: str = "", name_in_b: str = "") -> Markup:
    before, after = find_text(page.project, a), find_text(page.project, b)
    old, new = _lines(before, name), _lines(after, name_in_b or name)
    hunks = list(SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(3))
    if not hunks:
        raise ProjectError("there is no difference")

    old_html, new_html = highlighted(before, old), highlighted(after, new)
    lines: list[Markup] = []
    for hunk in hunks:
        if lines:
            lines.append(tag("span", "⋯\n", class_="tm-line tm-line--skipped"))
        for change, old_start, old_end, new_start, new_end in hunk:
            if change != "equal":
                lines += [line(text, "del") for text in old_html[old_start:old_end]]
            element = "span" if change == "equal" else "ins"
            lines += [line(text, element) for text in new_html[new_start:new_end]]
    if isinstance(before, Source):
        page.show(before.snippet)
    body = tag("div", code_block(lines), class_="tm-diff")
    return listing(page, after, body, title=f"{before.name} → {after.name}")


def _lines(source: Text, name: str) -> list[str]:
    return [source.lines[n] for n in (source.select(name) if name else source.without_docstring())]
