"""How a file's speed changes from the oldest Triton to the newest, and whether its verdict does."""

from dataclasses import dataclass

from markupsafe import Markup

from triton_measured.pages.markup import join, tag
from triton_measured.pages.measurements import Measured
from triton_measured.records import ratios
from triton_measured.records.clocks import Clock
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.records.schema import TimedCase, Timing


@dataclass(frozen=True)
class Change:
    """One file and case in two runs, by one clock. Each ratio is the old time over the new."""

    path: str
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
        by_clock = self.by_clock(self.path)
        by_rival = by_clock / self.by_clock(self.rivals[0]) if self.rivals else by_clock
        return sorted([1.0, by_clock, by_rival])[1]

    @property
    def verdict(self) -> ratios.Verdict:
        return ratios.verdict(self.ratio, self.clock.margin)


def reversal(measured: Measured, ours: Timing, clock: Clock, over: str = "best") -> str:
    """The verdict on the newest Triton, if a change in the file's own speed made it another."""
    old = measured.case
    path = next((path for path in measured.on_newest if old.snippets[path] is ours), None)
    if path is None:
        return ""
    new = measured.on_newest[path]
    change = Change(path, old, new, clock)
    if change.verdict == "tie" or not change.rivals or over not in ("best", *change.rivals):
        return ""
    names = [ratios.fastest_rival(case, clock) if over == "best" else over for case in (old, new)]
    before = ratios.speedup(ours, old.rivals[names[0]], clock)
    after = ratios.speedup(new.snippets[path], new.rivals[names[1]], clock)
    verdict = ratios.verdict(after, clock.margin)
    # The newer run has fewer rivals. Without the one that counted, only a worse verdict is news.
    is_unproven = after > before and names[0] not in new.rivals
    if is_unproven or verdict == ratios.verdict(before, clock.margin):
        return ""
    ratio = ratios.written(after, clock.margin)
    return f"a {verdict} on Triton {TRITON_VERSIONS[-1]}: {ratio} {names[1]}"


def flag(words: str) -> Markup:
    return join(" ", tag("mark", words, class_="tm-reversal")) if words else Markup()
