"""All that a reader measured of the files to copy, each case above the project's own."""

from collections.abc import Iterator

from markupsafe import Markup

from triton_measured.pages import markup
from triton_measured.pages.markup import Content, beneath, join, labelled_cells, tag
from triton_measured.pages.measurements import Measurements, OwnCard, Withheld
from triton_measured.pages.own_cards import labelled
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.pages.verdicts import result
from triton_measured.records.clocks import CLOCKS
from triton_measured.records.project import SnippetFile

_HEADINGS = ("File and case", *(clock.heading for clock in CLOCKS))


@directive
def own_cards(page: Page) -> Markup:
    """Nothing, unless the reader has measured."""
    return join(labelled(card, _summary(page, card)) for card in page.measurements.own_cards)


def _summary(page: Page, card: OwnCard) -> Markup:
    copies = [snippet for snippet in page.project.snippets.values() if snippet.role == "copy"]
    rows = [row for snippet in copies for row in _rows(page.measurements, card, snippet)]
    name = f"The files to copy on {card.name}, and on the H100"
    parts = (
        markup.table(_HEADINGS, rows, name, "tm-timings tm-by-clock tm-by-card") if rows else None,
        tag("figcaption", "Each speed-up is over the fastest rival that ran on the same card."),
        _notes(card),
    )
    return tag("figure", parts, class_="tm-figure")


def _rows(project: Measurements, card: OwnCard, snippet: SnippetFile) -> Iterator[Markup]:
    try:
        card.require_timed(snippet)
    except Withheld:
        return
    for case in (measured.case for measured in card.cases(snippet.topic)):
        if case.sweep is None and snippet.path in case.snippets:
            name = [tag("code", snippet.file.name), beneath(case.label, " ")]
            yield _row(card, case.name, snippet, name)
            yield _row(project, case.name, snippet, tag("small", "The same on our H100"))


def _row(measurements: Measurements, case: str, snippet: SnippetFile, name: Content) -> Markup:
    try:
        measured, timing = measurements.timing(case, snippet.path)
    except Withheld:
        gap = tag("td", "withheld", colspan=len(CLOCKS))
        return tag("tr", tag("th", name, scope="row"), gap)
    absent = ", ".join(measured.case.missing_rivals)
    note = beneath(f"without {absent}", " ") if absent else None
    cells = labelled_cells(_HEADINGS[1:], [result(measured, timing, clock) for clock in CLOCKS])
    return tag("tr", tag("th", name, note, scope="row"), cells)


def _notes(card: OwnCard) -> Content:
    notes = [tag("li", note) for note in card.results.shortfalls(card.environment)]
    summary = tag("summary", f"Not timed on your GPU: {len(notes)}")
    return tag("details", summary, tag("ul", notes), class_="tm-fold") if notes else None
