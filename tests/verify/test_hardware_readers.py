"""Reading what ncu prints, and the order of a loop in machine code."""

import os

import pytest

from triton_measured.bench import profiler
from triton_measured.verify.machine_code import exponentials

PRINTED = """==PROF== Connected to process 7
"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"
"0","first<int, 2>","time","ns","1,250,000"
"0","first<int, 2>","busy","%","61.5"
==PROF== Disconnected
"1","second","time","ns","800"
"""
PRODUCT = ["HGMMA.64x128x16 R24, gdesc[UR4], R24", "HGMMA.64x128x16 R24, gdesc[UR4], R24, gsb0"]
EXP = ["MUFU.EX2 R1, R1"]


def wait(running):
    return [f"WARPGROUP.DEPBAR.LE gsb0, {running:#x}"]


@pytest.fixture
def ncu(tmp_path, monkeypatch):
    def install(text, status=0):
        (tmp_path / "ncu").write_text(f"#!/bin/sh\ncat <<'END'\n{text}\nEND\nexit {status}\n")
        (tmp_path / "ncu").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        return profiler.profile("pass", tmp_path, ["busy"])

    return install


def test_counters_are_grouped_by_launch(ncu):
    assert ncu(PRINTED) == [{"time": 1250000, "busy": 61.5}, {"time": 800}]


def test_a_missing_metric_is_named(ncu):
    with pytest.raises(ValueError, match="no metric busy"):
        ncu(PRINTED.replace("61.5", "n/a"))


def test_a_machine_that_hides_its_counters_differs_from_a_failed_script(ncu):
    with pytest.raises(profiler.NoCounters):
        ncu("==ERROR== ERR_NVGPUCTRPERM", status=1)
    with pytest.raises(RuntimeError, match="returned an error code"):
        ncu("==ERROR== The application returned an error code (1).", status=1)


@pytest.mark.parametrize(
    ("loop", "hidden"),
    [
        (PRODUCT + wait(0) + EXP * 3 + PRODUCT, 0),
        (PRODUCT * 2 + wait(1) + EXP * 2 + wait(0) + EXP, 2),
        (PRODUCT + wait(1) + wait(0) + EXP * 3, 0),
        (EXP * 3 + wait(0) + PRODUCT, 3),
    ],
)
def test_exponentials_are_hidden_only_behind_a_running_product(loop, hidden):
    assert exponentials(loop) == (3, hidden)
