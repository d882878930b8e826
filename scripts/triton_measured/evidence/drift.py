"""Comparing two runs that were made on different days, and perhaps on different cards.

An eager rival is the same code in both, so whatever it gains or loses is drift, and not the kernel.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from triton_measured.evidence import ratios
from triton_measured.evidence.clocks import GPU, Clock
from triton_measured.evidence.schema import TimedCase, Timing

SHORT_US = 50  # below this, a fraction of a microsecond is a large share
LAUNCH_BOUND = 1.5  # a call that takes this many times its time on the GPU is mostly Python
COVERED = 0.95  # the share of the rivals' drifts that must count as no change

Kind = Literal["short", "memory", "compute"]
Verdict = Literal["faster", "slower", "same"]


@dataclass(frozen=True)
class Pair:
    """One case in two runs, by one clock. Every ratio here is the old time divided by the new."""

    old: TimedCase
    new: TimedCase
    clock: Clock = GPU

    @property
    def rivals(self) -> list[str]:
        """Those in both runs, from the fastest."""
        shared = [name for name in self.old.rivals if name in self.new.rivals]
        return sorted(shared, key=lambda name: self.clock.time_us(self.old.rivals[name]))

    def kind(self, timing: Timing) -> Kind:
        """A call that is mostly Python drifts with the host, as a short one does."""
        is_launch_bound = self.clock.time_us(timing) > LAUNCH_BOUND * timing.time_us
        return "short" if timing.time_us < SHORT_US or is_launch_bound else self.old.bound

    def rival_ratio(self, name: str) -> float:
        return ratios.speedup(self.new.rivals[name], self.old.rivals[name], self.clock)

    def ratio(self, path: str) -> float:
        return ratios.speedup(self.new.snippets[path], self.old.snippets[path], self.clock)

    def cautious_ratio(self, path: str) -> float:
        """The change that both the clock and the speed-up over the fastest rival bear out."""
        by_clock = self.ratio(path)
        by_rival = by_clock / self.rival_ratio(self.rivals[0]) if self.rivals else by_clock
        return sorted([1.0, by_clock, by_rival])[1]


def distance(ratio: float) -> float:
    return max(ratio, 1 / ratio) - 1


def drifts(pairs: Iterable[Pair]) -> dict[Kind, float]:
    """For each kind of case, the distance within which nearly all rivals stayed."""
    found: dict[Kind, list[float]] = {}
    for pair in pairs:
        for name in pair.rivals:
            kind = pair.kind(pair.old.rivals[name])
            found.setdefault(kind, []).append(distance(pair.rival_ratio(name)))
    return {kind: sorted(all_)[math.ceil(COVERED * len(all_)) - 1] for kind, all_ in found.items()}


def margin(pair: Pair, path: str, drift: dict[Kind, float]) -> float:
    """The drift between the runs plus the noise of the noisier; infinite if no rival ran."""
    widest = max(drift.values(), default=math.inf)
    between = drift.get(pair.kind(pair.old.snippets[path]), widest)
    return between + max(map(pair.clock.noise, (pair.old, pair.new)))


def verdict(pair: Pair, path: str, drift: dict[Kind, float]) -> Verdict:
    ratio = pair.cautious_ratio(path)
    if distance(ratio) <= margin(pair, path, drift):
        return "same"
    return "faster" if ratio > 1 else "slower"
