"""Where a file's speed on the newest Triton differs from its speed on the oldest."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from triton_measured.evidence import drift, parts
from triton_measured.evidence.clocks import CLOCKS, GPU, LOOP, Clock
from triton_measured.evidence.drift import Pair
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import SnippetFile
from triton_measured.evidence.release import (
    BRIEF,
    BRIEF_ENVIRONMENT,
    TIMED_ENVIRONMENT,
    TRITON_VERSIONS,
)
from triton_measured.evidence.schema import Record, Timing
from triton_measured.pages import markup
from triton_measured.pages.captions import provenance_of_all
from triton_measured.pages.figures import duration
from triton_measured.pages.markup import Content, badge, beneath, labelled_cells, separated, tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function

OLD, NEW = TRITON_VERSIONS
_HEADINGS = ("File and case", *(clock.heading for clock in CLOCKS))
_LOOKS = {"faster": "win", "slower": "loss", "same": "tie"}

_COMPARED = TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT


@dataclass(frozen=True)
class _Change:
    snippet: SnippetFile
    pair: Pair
    margin: float
    verdict: drift.Verdict

    @property
    def ratio(self) -> float:
        return self.pair.cautious_ratio(self.snippet.path)


class _Comparison:
    """Every case that a file, as it is now, has run on both versions, by one clock."""

    def __init__(self, measurements: Measurements, clock: Clock = GPU) -> None:
        self.clock = clock
        self.gaps: list[Withheld] = []
        self.records: list[Record] = []
        entries = [
            (snippet, pair)
            for snippet in measurements.project.snippets.values()
            for pair in self._pairs(measurements, snippet)
        ]
        if not entries:
            raise Withheld(f"Speed on Triton {NEW}", stale=False)
        self.drifts = drift.drifts({pair.old.name: pair for _, pair in entries}.values())
        self.changes = [
            _Change(
                snippet,
                pair,
                drift.margin(pair, snippet.path, self.drifts),
                drift.verdict(pair, snippet.path, self.drifts),
            )
            for snippet, pair in entries
        ]

    def _pairs(self, measurements: Measurements, snippet: SnippetFile) -> list[Pair]:
        pairs = []
        for part in BRIEF.parts_of(snippet):
            try:
                runs = [measurements.record(snippet, name, part) for name in _COMPARED]
            except Withheld as gap:
                self.gaps.append(gap)
                return []
            self.records += runs
            found = [case for run in runs for case in run.cases if case.part == part]
            if len(found) == len(runs):
                pairs.append(Pair(measurements.case(found[0].name).case, found[1], self.clock))
        return pairs


@directive
def version_timings(page: Page, *, show: str = "different") -> Markup:
    if show not in ("different", "same"):
        raise ProjectError(f"show= is different or same, not {show!r}")
    comparisons = [_Comparison(page.measurements, clock) for clock in CLOCKS]
    chosen = [
        both
        for both in zip(*(comparison.changes for comparison in comparisons), strict=True)
        if all(change.verdict == "same" for change in both) == (show == "same")
    ]
    if show == "different":
        chosen.sort(key=lambda both: (both[0].verdict == "same", both[0].ratio))
    name = f"Cases {'within' if show == 'same' else 'beyond'} the noise, from Triton {OLD} to {NEW}"
    grid = markup.table(_HEADINGS, map(_row, chosen), name, "tm-timings tm-by-version")
    caption = [
        f"Each ratio is the speed on {NEW} over that on {OLD}. Beneath it are the times on {OLD}"
        f" and {NEW}: ours, then those of the fastest eager rival.",
        provenance_of_all(comparisons[0].records),
        *(page.withhold(gap, f"Withheld: {gap}") for gap in comparisons[0].gaps),
    ]
    parts = (
        tag("p", name, class_="tm-figure__title"),
        grid if chosen else tag("p", "There are none."),
        tag("figcaption", separated(caption, " ")),
    )
    return tag("figure", parts, class_="tm-figure", data_search_exclude="")


def _row(both: Sequence[_Change]) -> Markup:
    snippet, pair = both[0].snippet, both[0].pair
    is_retuned = pair.old.snippets[snippet.path].config != pair.new.snippets[snippet.path].config
    name = [
        tag("code", snippet.file.name),
        beneath(pair.old.label, " "),
        beneath(f"another configuration on {NEW}", " ") if is_retuned else None,
    ]
    return tag("tr", tag("th", name, scope="row"), labelled_cells(_HEADINGS[1:], map(_cell, both)))


def _cell(change: _Change) -> Content:
    pair, path = change.pair, change.snippet.path

    def times(old: Timing, new: Timing) -> str:
        return " → ".join(duration(pair.clock.time_us(timing)) for timing in (old, new))

    return [
        f"{change.ratio:.2f}× ",
        badge(change.verdict, _LOOKS[change.verdict]),
        " ",
        tag("small", f"margin\u00a0{change.margin:.1%}"),
        beneath(times(pair.old.snippets[path], pair.new.snippets[path]), " "),
        [
            beneath(f"{name}: {times(pair.old.rivals[name], pair.new.rivals[name])}", " ")
            for name in pair.rivals[:1]
        ],
    ]


@inline_function
def version_tally(measurements: Measurements, verdict: str) -> int:
    return _tally(measurements, verdict, GPU)


@inline_function
def loop_version_tally(measurements: Measurements, verdict: str) -> int:
    return _tally(measurements, verdict, LOOP)


def _tally(measurements: Measurements, verdict: str, clock: Clock) -> int:
    if verdict not in (*_LOOKS, "any"):
        raise ProjectError(f"a verdict is {', '.join(_LOOKS)} or any, not {verdict!r}")
    return sum(verdict in ("any", c.verdict) for c in _Comparison(measurements, clock).changes)


@inline_function
def version_drift(measurements: Measurements, kind: str) -> float:
    drifts = {str(name): value for name, value in _Comparison(measurements).drifts.items()}
    if kind not in ("short", "memory", "compute"):
        raise ProjectError(f"a kind of case is short, memory or compute, not {kind!r}")
    if kind not in drifts:
        raise Withheld(f"The drift of {kind} cases", stale=False)
    return drifts[kind]


@inline_function
def version_verdict(measurements: Measurements, case: str, snippet: str) -> str:
    return _change(measurements, case, measurements.project.find_snippet(snippet)).verdict


@inline_function
def version_ratio(measurements: Measurements, case: str, who: str) -> float:
    """The new time divided by the old, by the clock alone."""
    measured = measurements.case(case)
    if who not in measured.case.rivals:
        snippet = measurements.project.find_snippet(who)
        return 1 / _change(measurements, case, snippet).pair.ratio(snippet.path)
    copies = [s for s in measurements.contenders(measured) if s.role == "copy"]
    pair = _change(measurements, case, copies[0]).pair if copies else None
    if pair is None or who not in pair.rivals:
        raise ProjectError(f"{who} is not timed in {case} on Triton {NEW}")
    return 1 / pair.rival_ratio(who)


def _change(measurements: Measurements, case: str, snippet: SnippetFile) -> _Change:
    measurements.timing(case, snippet.path)
    if parts.case(case) in BRIEF.parts_of(snippet):
        measurements.record(snippet, BRIEF_ENVIRONMENT, parts.case(case))
    for change in _Comparison(measurements).changes:
        if (change.pair.old.name, change.snippet) == (case, snippet):
            return change
    raise ProjectError(f"{case} is not timed on Triton {NEW}")
