"""The two times that a record holds for each contender. Every verdict is by one of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from triton_measured.records.schema import TimedCase


class Times(Protocol):
    @property
    def time_us(self) -> float: ...

    @property
    def loop_us(self) -> float: ...


@dataclass(frozen=True)
class Clock:
    name: str  # as a sentence says it
    time_us: Callable[[Times], float]
    margin: float  # of a tie; a test holds it to what results/drift.json gives

    @property
    def heading(self) -> str:
        return self.name[0].upper() + self.name[1:]


GPU = Clock("on the GPU", lambda timing: timing.time_us, margin=0.05)
LOOP = Clock("from eager Python", lambda timing: timing.loop_us, margin=0.10)
CLOCKS = (GPU, LOOP)
_WALL = replace(LOOP, name="by the wall clock")


def clocks_of(cases: Iterable[TimedCase]) -> tuple[Clock, ...]:
    """Both, except for a whole model: it is timed once, and records that time in both fields."""
    timings = (t for case in cases for t in (*case.snippets.values(), *case.rivals.values()))
    return (_WALL,) if all(timing.time_us == timing.loop_us for timing in timings) else CLOCKS
