"""Times and rates as expressions see them, and the words that compare two of them."""

import re
from dataclasses import dataclass

from triton_measured.records import ratios
from triton_measured.records.clocks import GPU, LOOP, Clock
from triton_measured.records.errors import ProjectError

_UNITS = {"rate": r"/s\b|\ba second\b", "time": r"\b[µm]s\b"}


@dataclass(frozen=True)
class Reading:
    """A number that another run would give a little differently, unlike a count or an error."""

    value: float
    clock: Clock = GPU
    is_rate: bool = False  # then more is faster


def in_column(value: float, heading: str, measures: str, clock: str) -> Reading | float:
    """An experiment's number. Its heading says what it is, unless the page does."""
    if measures not in ("", *_UNITS) or clock not in ("", "loop"):
        raise ProjectError('measures= is "time" or "rate", and clock= can only be "loop"')
    measures = measures or next((kind for kind in _UNITS if re.search(_UNITS[kind], heading)), "")
    if measures:
        return Reading(value, LOOP if clock or "Python" in heading else GPU, measures == "rate")
    if clock:
        raise ProjectError(f"{heading!r} names no unit, so clock= needs measures= beside it")
    return value


def verdict(first: Reading | float, second: Reading | float, margins: int = 1) -> ratios.Verdict:
    """Of the first against the second. One may be a plain number in the other's unit."""
    readings = [side for side in (first, second) if isinstance(side, Reading)]
    if not readings:
        raise ProjectError(
            "one side must be a time or a rate, with no arithmetic on it;"
            " a cell whose heading has no unit needs measures="
        )
    if readings[0].is_rate != readings[-1].is_rate:
        raise ProjectError("this compares a time with a rate")
    ours, other = (side.value if isinstance(side, Reading) else side for side in (first, second))
    if min(ours, other) <= 0:
        raise ProjectError(f"times and rates are above zero, but these are {ours} and {other}")
    margin = margins * max(reading.clock.margin for reading in readings)
    return ratios.verdict(ours / other if readings[0].is_rate else other / ours, margin)
