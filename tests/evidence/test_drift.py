"""Telling a change in a kernel from a change in the card or the day."""

import random
from dataclasses import replace

import pytest

from toy_project import CASE, timing
from triton_measured.evidence import drift
from triton_measured.evidence.clocks import GPU, LOOP
from triton_measured.evidence.drift import Pair

PATH = "scale/double.py"


def run(ours: float, rival: float | None, noise: float = 0.01):
    rivals = {"PyTorch": timing(rival)} if rival else {}
    return replace(CASE, snippets={PATH: timing(ours)}, rivals=rivals, noise=noise)


@pytest.mark.parametrize(
    ("ours", "rival", "ratio", "verdict"),
    [
        (80, 200, 1.25, "faster"),
        (125, 200, 0.8, "slower"),
        (125, 250, 1, "same"),  # a slower card
        (100, 250, 1, "same"),  # only the rival moved
        (102, 200, 1 / 1.02, "same"),
        (150, 240, 0.8, "slower"),  # some of it was the card
        (80, None, 1.25, "faster"),
    ],
)
def test_a_change_must_show_on_the_clock_and_against_the_rival(ours, rival, ratio, verdict):
    pair = Pair(run(100, 200), run(ours, rival))
    assert pair.cautious_ratio(PATH) == pytest.approx(ratio)
    assert drift.verdict(pair, PATH, {"memory": 0.02}) == verdict


def test_drift_is_kept_apart_by_kind_and_passes_over_one_stray_rival():
    pairs = [Pair(run(100, 200), run(100, 202))] * 19 + [Pair(run(100, 200), run(100, 400))]
    pairs.append(Pair(run(5, 10), run(5, 11)))
    assert drift.drifts(pairs) == pytest.approx({"memory": 0.01, "short": 0.1})


def test_with_no_rival_at_all_nothing_is_called_a_change():
    assert drift.verdict(Pair(run(100, None), run(10, None)), PATH, {}) == "same"


@pytest.mark.parametrize("seed", range(20))
def test_swapping_the_runs_swaps_the_verdict_and_a_uniform_card_changes_none(seed):
    draw = random.Random(seed).uniform
    old, new = (run(draw(80, 120), draw(180, 220), draw(0, 0.05)) for _ in "ab")
    opposite = {"faster": "slower", "slower": "faster", "same": "same"}
    forth = drift.verdict(Pair(old, new), PATH, {"memory": 0.02})
    assert drift.verdict(Pair(new, old), PATH, {"memory": 0.02}) == opposite[forth]
    factor = draw(0.6, 2)
    other_card = Pair(run(100, 200), run(100 * factor, 200 * factor))
    assert drift.verdict(other_card, PATH, {"memory": 0.0}) == "same"


def test_a_call_that_is_mostly_python_drifts_with_the_short_ones() -> None:
    old, new = (replace(CASE, snippets={PATH: timing(100, us)}, rivals={}) for us in (400, 440))
    drifts = {"short": 0.15, "memory": 0.01}
    assert drift.margin(Pair(old, new, GPU), PATH, drifts) == pytest.approx(0.01 + CASE.noise)
    assert drift.verdict(Pair(old, new, LOOP), PATH, drifts) == "same"
    assert drift.verdict(Pair(old, new, LOOP), PATH, {"short": 0.01, "memory": 0.15}) == "slower"
