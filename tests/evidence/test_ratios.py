"""The figures derived from a record, against values worked out by hand."""

from dataclasses import replace

import pytest

from toy_project import CASE, CEILINGS, COSTLY_LAUNCH, timing
from triton_measured.evidence import ratios
from triton_measured.evidence.clocks import GPU, LOOP


def test_the_ceiling_is_the_one_that_bounds_the_case() -> None:
    product = replace(CASE, bound="compute", flops=2_500_000_000)
    assert ratios.share_of_ceiling(CASE, timing(10), CEILINGS) == pytest.approx(800 / 1000)
    assert ratios.share_of_ceiling(product, timing(10), CEILINGS) == pytest.approx(250 / 500)


def test_the_fastest_rival_has_the_shortest_time() -> None:
    assert ratios.fastest_rival(CASE) == "torch.compile"


@pytest.mark.parametrize(
    ("ours", "verdict"), [(97, "win"), (99, "tie"), (100, "tie"), (101, "tie"), (103, "loss")]
)
def test_a_difference_inside_the_noise_is_a_tie(ours: float, verdict: str) -> None:
    assert ratios.verdict(CASE, timing(ours), timing(100)) == verdict


def test_each_clock_has_its_own_fastest_rival() -> None:
    assert ratios.fastest_rival(COSTLY_LAUNCH, GPU) == "torch.compile"
    assert ratios.fastest_rival(COSTLY_LAUNCH, LOOP) == "PyTorch"


@pytest.mark.parametrize(
    ("loop_noise", "loop_us", "verdict"),
    [
        (0.1, 105, "tie"),
        (0.1, 80, "win"),
        (None, 105, "loss"),
        (None, 101, "tie"),
        (0, 101, "loss"),
    ],
)
def test_a_tie_in_a_loop_follows_its_own_noise_if_there_is_one(loop_noise, loop_us, verdict):
    case, ours, rival = replace(CASE, loop_noise=loop_noise), timing(19, loop_us), timing(20, 100)
    assert ratios.verdict(case, ours, rival, LOOP) == verdict
    assert ratios.verdict(case, ours, rival, GPU) == "win"
