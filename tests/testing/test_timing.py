"""`benchmark`, with no GPU and on the stand-in for one, whose times mean nothing."""

import json
from pathlib import Path

import pytest
import torch

import forks
from triton_measured.records.clocks import GPU, LOOP
from triton_measured.testing import Timings, benchmark
from triton_measured.testing.timing import Row
from triton_measured.tritons import environment

ON_THE_STAND_IN = """\
import dataclasses, json, torch, pretend_card
from unittest import mock
from triton_measured.bench import ceilings
from triton_measured.records.schema import Ceilings
from triton_measured.testing import benchmark

def measure():
    {ceilings}

def slow(x, by):  # Each tick of the stand-in's clock is 10 µs.
    next(pretend_card.ticks)
    return x * by

ceilings.measure_ceilings = measure
mock.patch.object(torch.Tensor, "is_cuda", True).start()
timings = benchmark({{"mine": slow, "torch": lambda x, by: x * by}}, torch.ones(500), by=2{more})
print(timings)
print(json.dumps({{name: dataclasses.asdict(row) for name, row in timings.rows.items()}}))
"""


def on_the_stand_in(ceilings="return Ceilings(2.0, 0.5)", more=""):
    variables = environment(None, interpret=False)
    variables["PYTHONPATH"] += f":{Path(__file__).parents[1] / 'run'}"
    printed = forks.output(
        "-c", ON_THE_STAND_IN.format(ceilings=ceilings, more=more), env=variables
    )
    table, _, rows = printed.rstrip().rpartition("\n")
    return table, json.loads(rows)


def test_shares_come_from_the_bytes_the_flops_and_the_ceilings():
    table, rows = on_the_stand_in(more=", flops=10**6")
    assert [row["time_us"] for row in rows.values()] == pytest.approx([20, 10])
    assert rows["mine"]["copy_share"] == pytest.approx(4000 / 20e-6 / 2e9)
    assert rows["torch"]["matmul_share"] == pytest.approx(1e6 / 10e-6 / 0.5e12)
    assert "On the GPU, mine has 0.50× the speed of torch: a loss." in table
    assert "NVIDIA H100" in table
    table, rows = on_the_stand_in(more=", useful_bytes=8000")
    assert rows["mine"]["copy_share"] == pytest.approx(0.2)
    assert "Of a matmul" not in table


def test_a_full_card_is_timed_without_its_ceilings():
    table, rows = on_the_stand_in("raise torch.OutOfMemoryError")
    assert rows["mine"]["copy_share"] is None
    assert "Too little memory" in table


def test_the_table_and_the_verdicts_against_the_fastest_rival_by_each_clock():
    times = {"mine": (100, 100), "torch": (104, 300), "compiled": (200, 120)}
    timings = Timings({n: Row(*us, 1.5, 80 / us[0], None) for n, us in times.items()}, "A card.")
    assert timings.verdict(GPU) == ("tie", 1.04, "torch")
    assert timings.verdict(LOOP) == ("win", 1.2, "compiled")
    assert str(timings).splitlines() == [
        "          On the GPU  From eager Python  Peak memory  Of a copy",
        "mine        100.0 µs           100.0 µs      1.5 MiB        80%",
        "torch       104.0 µs           300.0 µs      1.5 MiB        77%",
        "compiled    200.0 µs           120.0 µs      1.5 MiB        40%",
        "",
        "On the GPU, mine has 1.04× the speed of torch: a tie.",
        "From eager Python, mine has 1.20× the speed of compiled: a win.",
        "A card.",
    ]


def test_with_no_gpu_it_refuses_in_one_line_and_has_no_data(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    timings = benchmark({"mine": pytest.fail}, torch.ones(2))
    assert str(timings).startswith("No timings: ")
    assert "\n" not in str(timings)
    for read in (lambda: timings.rows, lambda: timings["mine"], timings.verdict):
        with pytest.raises(RuntimeError, match="No timings"):
            read()


@pytest.mark.parametrize("functions", [torch.exp, [torch.exp], {}, {"mine": torch.ones(2)}])
def test_it_takes_functions_by_name(functions):
    with pytest.raises(TypeError, match="by name"):
        benchmark(functions, torch.ones(2))
