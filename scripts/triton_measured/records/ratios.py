"""Figures derived from a record. A ratio never spans two runs."""

from typing import Literal

from triton_measured.records.clocks import GPU, Clock
from triton_measured.records.schema import Ceilings, TimedCase, Timing

Verdict = Literal["win", "tie", "loss"]
VERDICTS: tuple[Verdict, ...] = ("win", "tie", "loss")


def gb_per_s(case: TimedCase, time_us: float) -> float:
    return case.useful_bytes / time_us / 1e3


def tflop_per_s(case: TimedCase, time_us: float) -> float:
    return case.flops / time_us / 1e6


def share_of_ceiling(case: TimedCase, timing: Timing, ceilings: Ceilings) -> float:
    """Of the copy's bandwidth for a memory-bound case, of the large product's rate otherwise."""
    if case.bound == "memory":
        return gb_per_s(case, timing.time_us) / ceilings.copy_gb_s
    return tflop_per_s(case, timing.time_us) / ceilings.gemm_tflop_s


def fastest_rival(case: TimedCase, clock: Clock = GPU) -> str:
    return min(case.rivals, key=lambda name: clock.time_us(case.rivals[name]))


def speedup(ours: Timing, other: Timing, clock: Clock = GPU) -> float:
    return clock.time_us(other) / clock.time_us(ours)


def distance(ratio: float) -> float:
    """By what share the larger side exceeds the smaller."""
    return max(ratio, 1 / ratio) - 1


def verdict(ratio: float, margin: float) -> Verdict:
    """The one rule, for any ratio of speeds. It goes by whole per cents, as pages print them."""
    if round(distance(ratio), 2) <= margin:
        return "tie"
    return "win" if ratio > 1 else "loss"


def written(ratio: float, margin: float) -> str:
    """To two decimals, rounded the other way if the nearest figure has another verdict."""
    shown = round(ratio, 2)
    if shown and verdict(shown, margin) != verdict(ratio, margin):
        shown += 0.01 if ratio > shown else -0.01
    return f"{shown:.2f}×"
