"""Where a file's speed on the newest Triton differs from its speed on the oldest."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from triton_measured.pages import markup
from triton_measured.pages.captions import provenance_of_all
from triton_measured.pages.figures import duration
from triton_measured.pages.markup import Content, badge, beneath, labelled_cells, separated, tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.readings import Reading
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records import parts, ratios
from triton_measured.records.clocks import CLOCKS, GPU, LOOP, Clock
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile
from triton_measured.records.release import (
    BRIEF,
    BRIEF_ENVIRONMENT,
    TIMED_ENVIRONMENT,
    TRITON_VERSIONS,
)
from triton_measured.records.schema import Record, TimedCase, Timing

OLD, NEW = TRITON_VERSIONS
_HEADINGS = ("File and case", *(clock.heading for clock in CLOCKS))
_WORDS = {"win": "faster", "loss": "slower", "tie": "same"}
_COMPARED = TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT


@dataclass(frozen=True)
class _Change:
    """One file and case in two runs, by one clock. Each ratio is the old time over the new."""

    snippet: SnippetFile
    old: TimedCase
    new: TimedCase
    clock: Clock

    @property
    def rivals(self) -> list[str]:
        """Those in both runs, from the fastest."""
        shared = [name for name in self.old.rivals if name in self.new.rivals]
        return sorted(shared, key=lambda name: self.clock.time_us(self.old.rivals[name]))

    def timings(self, who: str) -> tuple[Timing, Timing]:
        old, new = ((case.snippets | case.rivals)[who] for case in (self.old, self.new))
        return old, new

    def by_clock(self, who: str) -> float:
        old, new = self.timings(who)
        return ratios.speedup(new, old, self.clock)

    @property
    def ratio(self) -> float:
        """The change that both the clock and the speed-up over the fastest rival bear out."""
        by_clock = self.by_clock(self.snippet.path)
        by_rival = by_clock / self.by_clock(self.rivals[0]) if self.rivals else by_clock
        return sorted([1.0, by_clock, by_rival])[1]

    @property
    def verdict(self) -> ratios.Verdict:
        return ratios.verdict(self.ratio, self.clock.margin)


class _Comparison:
    """Every case that a file, as it is now, has run on both versions, by one clock."""

    def __init__(self, measurements: Measurements, clock: Clock = GPU) -> None:
        self.clock = clock
        self.gaps: list[Withheld] = []
        self.records: list[Record] = []
        snippets = measurements.project.snippets.values()
        self.changes = [c for snippet in snippets for c in self._changes(measurements, snippet)]
        if not self.changes:
            raise Withheld(f"Speed on Triton {NEW}", stale=False)

    def _changes(self, measurements: Measurements, snippet: SnippetFile) -> list[_Change]:
        changes = []
        for part in BRIEF.parts_of(snippet):
            try:
                runs = [measurements.record(snippet, name, part) for name in _COMPARED]
            except Withheld as gap:
                self.gaps.append(gap)
                return []
            self.records += runs
            found = [case for run in runs for case in run.cases if case.part == part]
            if len(found) == len(runs):
                old = measurements.case(found[0].name).case  # in its present words
                changes.append(_Change(snippet, old, found[1], self.clock))
        return changes


@directive
def version_timings(page: Page, *, show: str = "different") -> Markup:
    if show not in ("different", "same"):
        raise ProjectError(f"show= is different or same, not {show!r}")
    comparisons = [_Comparison(page.measurements, clock) for clock in CLOCKS]
    chosen = [
        both
        for both in zip(*(comparison.changes for comparison in comparisons), strict=True)
        if all(change.verdict == "tie" for change in both) == (show == "same")
    ]
    if show == "different":
        chosen.sort(key=lambda both: (both[0].verdict == "tie", both[0].ratio))
    name = (
        f"Cases {'within' if show == 'same' else 'beyond'} the margin, from Triton {OLD} to {NEW}"
    )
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
    snippet = both[0].snippet
    old, new = both[0].timings(snippet.path)
    name = [
        tag("code", snippet.file.name),
        beneath(both[0].old.label, " "),
        beneath(f"another configuration on {NEW}", " ") if old.config != new.config else None,
    ]
    return tag("tr", tag("th", name, scope="row"), labelled_cells(_HEADINGS[1:], map(_cell, both)))


def _cell(change: _Change) -> Content:
    def times(who: str) -> str:
        return " → ".join(duration(change.clock.time_us(t)) for t in change.timings(who))

    return [
        ratios.written(change.ratio, change.clock.margin),
        " ",
        badge(_WORDS[change.verdict], change.verdict),
        beneath(times(change.snippet.path), " "),
        [beneath(f"{name}: {times(name)}", " ") for name in change.rivals[:1]],
    ]


@inline_function
def version_tally(measurements: Measurements, verdict: str) -> int:
    return _tally(measurements, verdict, GPU)


@inline_function
def loop_version_tally(measurements: Measurements, verdict: str) -> int:
    return _tally(measurements, verdict, LOOP)


def _tally(measurements: Measurements, verdict: str, clock: Clock) -> int:
    if verdict not in (*_WORDS.values(), "any"):
        raise ProjectError(f"a verdict is {', '.join(_WORDS.values())} or any, not {verdict!r}")
    changes = _Comparison(measurements, clock).changes
    return sum(verdict in ("any", _WORDS[change.verdict]) for change in changes)


@inline_function
def version_verdict(measurements: Measurements, case: str, snippet: str) -> str:
    return _WORDS[_change(measurements, case, measurements.project.find_snippet(snippet)).verdict]


@inline_function
def version_ratio(measurements: Measurements, case: str, who: str) -> Reading:
    """The new time divided by the old, by the clock alone."""
    measured = measurements.case(case)
    if who not in measured.case.rivals:
        snippet = measurements.project.find_snippet(who)
        return Reading(1 / _change(measurements, case, snippet).by_clock(snippet.path))
    copies = [s for s in measurements.contenders(measured) if s.role == "copy"]
    change = _change(measurements, case, copies[0]) if copies else None
    if change is None or who not in change.rivals:
        raise ProjectError(f"{who} is not timed in {case} on Triton {NEW}")
    return Reading(1 / change.by_clock(who))


def _change(measurements: Measurements, case: str, snippet: SnippetFile) -> _Change:
    measurements.timing(case, snippet.path)
    if parts.case(case) in BRIEF.parts_of(snippet):
        measurements.record(snippet, BRIEF_ENVIRONMENT, parts.case(case))
    for change in _Comparison(measurements).changes:
        if (change.old.name, change.snippet) == (case, snippet):
            return change
    raise ProjectError(f"{case} is not timed on Triton {NEW}")
