"""What the compiler made of a snippet: its stages, its thread map, and tables of facts."""

import re
from collections.abc import Mapping
from itertools import groupby

from markupsafe import Markup

from triton_measured.pages.directives.experiments import Experiment
from triton_measured.pages.excerpts import find_source
from triton_measured.pages.listings import highlighted, listing
from triton_measured.pages.markup import Content, tag
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.records.schema import Row

LATEST = TRITON_VERSIONS[-1]
COMPILED = f"Compiled by Triton {LATEST} on a machine with no GPU."
WARP_SIZE = 32
MAP_WIDTH = 16  # elements in a row of the thread map

# The operation of a line: what follows its results (TTIR, TTGIR) or its predicate (PTX).
_OPERATION = re.compile(r'\s*(?:%[^=]*= |@\S+ )?"?([a-z][\w.:]*)')


class _Recorded(Experiment):
    """Rows made with no GPU. Their values are exact, so each is shown as it was recorded."""

    def written(self, row: Row, column: str) -> str:
        value = row[column]
        return value if isinstance(value, str) else f"{value:,}"


@directive
def explorer(
    page: Page, snippet: str, name: str, *, choose: str = "", stage: str = "TTIR"
) -> Markup:
    """It opens on `stage`, and on the source line that holds the text `choose`."""
    source = find_source(page.project, snippet)
    recorded = page.measurements.recording(source.snippet, name)
    numbers = source.select(recorded["kernel"])
    matches = [n + 1 for n in numbers if choose in source.lines[n]]
    if not matches:
        raise ProjectError(f"no line of {recorded['kernel']} holds {choose!r}")

    texts = highlighted(source, (source.lines[n] for n in numbers))
    lines = [_numbered(str(n + 1), text) for n, text in zip(numbers, texts, strict=True)]
    stages = {
        title: _pane([_stage_line(line) for line in code], f"{title} of {recorded['kernel']}")
        for title, code in recorded["stages"].items()
    }
    if stage not in stages:
        raise ProjectError(f"{name} has no stage {stage!r}; it has: {list(stages)}")
    body = tag(
        "section",
        tag(
            "div",
            tag("p", "Source", class_="tm-switch__title"),
            _pane(lines, f"Source of {recorded['kernel']}"),
            class_="tm-explorer__source highlight",
        ),
        _switch("Stage", stages, start=stage),
        tag(
            "p",
            tag("span", role="status"),
            f" Numbers are source lines. For {recorded['target']}. {COMPILED}",
            class_="tm-explorer__note",
        ),
        class_="tm-explorer",
        data_chosen=str(matches[0]) if choose else None,
        data_search_exclude="",
    )
    return listing(page, source, body)


def _stage_line(recorded: str) -> Markup:
    number, text = recorded.split("|", 1)
    if not (found := _OPERATION.match(text)):
        return _numbered(number, text)
    return _numbered(number, [text[: found.start(1)], tag("b", found[1]), text[found.end(1) :]])


def _numbered(number: str, content: Content) -> Markup:
    return tag("span", content, data_line=number or None)


def _pane(lines: list[Markup], name: str) -> Markup:
    return tag(
        "div", lines, class_="tm-explorer__pane", role="group", aria_label=name, tabindex="0"
    )


def _switch(label: str, panels: Mapping[str, Content], start: str) -> Markup:
    """Panels that all show, until a script adds buttons to choose one."""
    return tag(
        "div",
        [
            tag("div", tag("p", title, class_="tm-switch__title"), panel, data_panel=title)
            for title, panel in panels.items()
        ],
        class_="tm-switch",
        data_label=label,
        data_start=start,
    )


@directive
def thread_map(page: Page, snippet: str, name: str) -> Markup:
    maps = page.measurements.recording(page.show(page.project.find_snippet(snippet)), name)
    panels = {
        f"{found['warps']} warp{'s' * (found['warps'] > 1)}": [
            tag("p", tag("code", found["layout"])),
            _owners_table([[int(t) for t in threads.split()] for threads in found["owners"]]),
        ]
        for found in maps
    }
    caption = f"Each box is a run of elements, with the thread that holds it. {COMPILED}"
    switch = _switch("Number of warps", panels, start="4 warps")
    return _figure(tag("section", switch, class_="tm-threads", data_search_exclude=""), caption)


def _owners_table(owners: list[list[int]]) -> Markup:
    rows = []
    for start in range(0, len(owners), MAP_WIDTH):
        warps = [thread // WARP_SIZE for thread in owners[start]]
        boxes = [
            tag("td", " ".join(map(str, threads)), colspan=len(list(run)))
            for threads, run in groupby(owners[start : start + MAP_WIDTH])
        ]
        heading = tag("th", f"{start}–{start + MAP_WIDTH - 1}", scope="row")
        warp = tag("td", ", ".join(map(str, warps)))
        rows.append(tag("tr", heading, warp, boxes, data_shade=warps[0] % 4))
    head = tag(
        "tr",
        tag("th", "Elements", scope="col"),
        tag("th", "Warp", scope="col"),
        tag("th", "Thread", scope="col", colspan=MAP_WIDTH),
    )
    table = tag("table", tag("thead", head), tag("tbody", rows), class_="tm-threads__map")
    return tag("div", table, class_="tm-scroll")


@directive
def compiled(page: Page, snippet: str, name: str, *, caption: str = COMPILED) -> Markup:
    """A recording that is a list of rows."""
    rows = page.measurements.recording(page.show(page.project.find_snippet(snippet)), name)
    return _figure(_Recorded(name, rows, caption).table(), caption)


@directive
def versions(page: Page, snippet: str, *names: str, show: str = "different") -> Markup:
    """Recordings that map questions to answers, with a column for each Triton."""
    if show not in ("different", "same"):
        raise ProjectError(f"show= is different or same, not {show!r}")
    found = page.show(page.project.find_snippet(snippet))
    rows: list[Row] = []
    for name in names:
        answers = {v: page.measurements.recording(found, name, v) for v in TRITON_VERSIONS}
        for question in answers[LATEST]:
            given = {f"Triton {version}": answers[version][question] for version in answers}
            is_same = len(set(given.values())) == 1
            if is_same == (show == "same"):
                columns = {"Both": answers[LATEST][question]} if is_same else given
                rows.append({"Feature": question, **columns})
    if not rows:
        raise ProjectError(f"no answer is {show} between the versions")
    answered = _Recorded(f"Features that are {show}", rows, "Recorded on each version.")
    return _figure(answered.table(), answered.source)


@inline_function
def fact(
    measurements: Measurements,
    snippet: str,
    name: str,
    column: str = "",
    key: float | str | None = None,
    triton: str = LATEST,
) -> float | str:
    """`column` of the row that starts with `key`. One row needs no key, and one value no column."""
    recorded = measurements.recording(measurements.project.find_snippet(snippet), name, triton)
    if not column:
        if not isinstance(recorded, int | float | str):
            raise ProjectError(f"the recording {name!r} is neither a number nor text")
        return recorded
    rows: list[Row] = recorded if isinstance(recorded, list) else [recorded]
    matches = [row for row in rows if key in (None, next(iter(row.values())))]
    if len(matches) != 1:
        raise ProjectError(f"{len(matches)} rows of {name} start with {key!r}")
    if column not in matches[0]:
        raise ProjectError(f"{name} has no column {column!r}; it has: {list(matches[0])}")
    return matches[0][column]


@inline_function
def emitted(measurements: Measurements, snippet: str, name: str, stage: str, text: str) -> int:
    """How many lines of one stage of an explorer's recording hold `text`."""
    stages = measurements.recording(measurements.project.find_snippet(snippet), name)["stages"]
    if stage not in stages:
        raise ProjectError(f"{name} has no stage {stage!r}; it has: {list(stages)}")
    return sum(text in line.split("|", 1)[1] for line in stages[stage])


def _figure(content: Content, caption: str) -> Markup:
    return tag("figure", content, tag("figcaption", caption), class_="tm-figure")
