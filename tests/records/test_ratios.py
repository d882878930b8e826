"""The figures derived from a record, against values worked out by hand."""

import random
from dataclasses import replace

import pytest

from toy_project import CASE, CEILINGS, COSTLY_LAUNCH, timing
from triton_measured.records import ratios
from triton_measured.records.clocks import CLOCKS, GPU, LOOP


def test_the_ceiling_is_the_one_that_bounds_the_case() -> None:
    product = replace(CASE, bound="compute", flops=2_500_000_000)
    assert ratios.share_of_ceiling(CASE, timing(10), CEILINGS) == pytest.approx(800 / 1000)
    assert ratios.share_of_ceiling(product, timing(10), CEILINGS) == pytest.approx(250 / 500)


def test_the_fastest_rival_has_the_shortest_time() -> None:
    assert ratios.fastest_rival(CASE) == "torch.compile"


def test_each_clock_has_its_own_fastest_rival() -> None:
    assert ratios.fastest_rival(COSTLY_LAUNCH, GPU) == "torch.compile"
    assert ratios.fastest_rival(COSTLY_LAUNCH, LOOP) == "PyTorch"


@pytest.mark.parametrize(
    ("ratio", "margin", "expected"),
    [
        (1.056, 0.05, "1.06× win"),
        (1.054, 0.05, "1.05× tie"),
        (0.997, 0.05, "1.00× tie"),
        (0.949, 0.05, "0.95× tie"),
        (0.947, 0.05, "0.94× loss"),
        (0.91, 0.1, "0.91× tie"),
        (1.12, 0.1, "1.12× win"),
        (0.001, 0.1, "0.00× loss"),
    ],
)
def test_a_difference_inside_the_margin_is_a_tie(ratio, margin, expected):
    assert f"{ratios.written(ratio, margin)} {ratios.verdict(ratio, margin)}" == expected


@pytest.mark.parametrize("margin", [*(clock.margin for clock in CLOCKS), 0.15, 0.4])
def test_verdicts_are_mirrored_in_order_and_one_to_a_printed_ratio(margin):
    draw = random.Random(0).uniform
    drawn = sorted(draw(0.6, 1.6) for _ in range(5000))
    verdicts = [ratios.verdict(ratio, margin) for ratio in drawn]
    assert verdicts == sorted(verdicts, key=["loss", "tie", "win"].index)
    mirror, printed = {"win": "loss", "tie": "tie", "loss": "win"}, {}
    for ratio, verdict in zip(drawn, verdicts, strict=True):
        assert ratios.verdict(1 / ratio, margin) == mirror[verdict]
        shown = ratios.written(ratio, margin)
        assert abs(float(shown[:-1]) - ratio) < 0.01
        assert printed.setdefault(shown, verdict) == verdict
