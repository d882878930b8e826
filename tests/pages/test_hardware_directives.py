"""The CUDA comparison, the diagram of the card, the roofline and captured source."""

import re
from dataclasses import replace

import pytest
from rendering import elements, read, render

from toy_project import CASE, Toy
from toy_site import KERNEL, with_evidence
from triton_measured.records.errors import ProjectError

CUDA = """\
// region: kernel
// region: indexing
int i = threadIdx.x;
// region: masking
if (i < n)
// endregion
// endregion
  out[i] = 0;
// endregion
// region: launch
launch();
// endregion
// region: tuning
int elsewhere;
// endregion
"""
CARD = {
    "SMs": 7,
    "Threads in a warp": 32,
    "Warps on an SM": 3,
    "Registers on an SM, KiB": 11,
    "Shared memory on an SM, KiB": 13,
    "L2, MiB": 17,
    "HBM, GiB": 19,
}


def measure(toy: Toy, **experiments: object) -> None:
    toy.save(with_evidence(toy.measure(), experiments=experiments))


def test_a_line_carries_every_concern_whose_region_holds_it(toy: Toy):
    toy.write("snippets/scale/triple.cu", CUDA)
    html = render(toy, "::: ownership triple.cu triple.cu indexing masking")
    assert re.findall(r'data-concerns="(.*?)"', html) == ["indexing", "indexing masking"] * 2
    assert elements(html, "label") == ["Indexing", "Masking"]
    assert elements(html, "code")[:2] == [
        "int i = threadIdx.x;\nif (i < n)\n  out[i] = 0;\n",
        "launch();\n",
    ]


@pytest.mark.parametrize(
    ("concern", "complaint"), [("staging", "no function"), ("tuning", "lies outside")]
)
def test_a_concern_that_could_not_be_seen_stops_the_build(toy: Toy, concern, complaint):
    toy.write("snippets/scale/triple.cu", CUDA)
    with pytest.raises(ProjectError, match=complaint):
        render(toy, f"::: ownership triple.cu triple.cu {concern}")


def test_the_card_is_drawn_from_its_own_report(toy: Toy):
    measure(toy, card=[{"Property": name, "Value": value} for name, value in CARD.items()])
    assert render(toy, "::: card double card").count("<i>") == 7 + 3
    words = read(toy, "::: card double card")
    for label in ("7 SMs", "Registers 11 KiB", "up to 13 KiB", "17 MiB", "19 GiB", "1,000 GB/s"):
        assert label in words


@pytest.mark.parametrize(
    ("flops", "expected"),
    [
        (1_000_000, "Double|0.125|0.100|memory|80%|"),  # 800 of 1,000 GB/s
        (4_500_000_000, "Double|562|450|arithmetic|90%|"),  # 450 of 500 TFLOP/s
    ],
)
def test_a_kernel_is_held_against_the_lower_roof(toy: Toy, flops, expected):
    toy.save(replace(toy.measure(), cases=[replace(CASE, flops=flops)]))
    assert expected in read(toy, "::: roofline Double:double-1m:double")


def test_a_kernel_at_the_ceiling_is_drawn_on_the_ridge(toy: Toy):
    case = replace(CASE, useful_bytes=10_000_000, flops=5_000_000_000)
    toy.save(replace(toy.measure(), cases=[case]))
    html = render(toy, "::: roofline Double:double-1m:double")
    ridge = re.search(r'points="[\d.,]+ ([\d.]+),([\d.]+) ', html).groups()
    dot = re.search(r'cx="(\S+)" cy="(\S+)"', html).groups()
    assert list(map(float, dot)) == list(map(float, ridge))


def test_the_roofline_refuses_a_point_without_a_label(toy: Toy):
    with pytest.raises(ProjectError, match="LABEL:CASE:WHO"):
        render(toy, "::: roofline double-1m:double")


def test_captured_source_stays_text(toy: Toy):
    measure(toy, fused=[{"Source": "def f():\n    return '<b>'\n", "Kernels": 1}])
    html = render(toy, "::: emitted double fused Source")
    assert elements(html, "code") == ["def f():\n    return '<b>'\n"]
    with pytest.raises(ProjectError, match="holds no source"):
        render(toy, "::: emitted double fused Kernels")


@pytest.mark.parametrize("line", ["card double card", "roofline Double:double-1m:double"])
def test_stale_figures_are_withheld(toy: Toy, line):
    measure(toy, card=[CARD])
    toy.edit(KERNEL, "1024", "2048")
    assert read(toy, f"::: {line}").endswith("changed since it was measured.")
