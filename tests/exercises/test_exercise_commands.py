"""`triton-measured exercise` and `grade`. The GPU is a stand-in, whose times mean nothing."""

import re
from pathlib import Path

import pytest
from answers import NAMES, edited, read

import forks
from triton_measured import cli
from triton_measured.tritons import environment

# The interpreter runs the kernels, on a smaller case, while the command believes that it is off.
ON_THE_STAND_IN = """\
import sys, torch, triton, pretend_card
from unittest import mock
from triton_measured import cli
from triton_measured.browser.grading_cases import Values
from triton_measured.exercises import timing
from triton_measured.testing import timing as benchmarking

off = mock.Mock(**{"knobs.runtime.interpret": False}, __version__="")
timing.triton = benchmarking.triton = off
torch.cuda.current_device, torch.Tensor.cuda, torch.Tensor.is_cuda = int, lambda x: x, True
Values.large = lambda values, n: values.normal(1500)
print("exit", cli.main(["grade", sys.argv[1]]))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (cli.main(list(words)), "".join(capsys.readouterr()))


def test_every_exercise_is_listed_and_written_with_its_task(run):
    code, listing = run("exercise")
    rows = [line.split()[:2] for line in listing.splitlines()]
    assert (code, sorted(name for name, _ in rows)) == (0, NAMES)
    assert [number for _, number in rows] == [f"{n + 1}." for n in range(len(NAMES))]
    for name in NAMES:
        assert run("exercise", name, "work") == (0, f"wrote work/exercise_{name}.py\n")
        header, _, starter = Path(f"work/exercise_{name}.py").read_text().partition("\n\n")
        assert starter == read(name, "starter").replace("  # fmt: skip", "")
        assert re.fullmatch(r"(#.*\n){6,}# To check .*", header)
        assert "](" not in header


def test_an_answer_is_not_overwritten_unasked(run):
    file = Path("exercise_copy.py")
    file.write_text("mine")
    assert run("exercise", "copy")[0] == 1
    assert file.read_text() == "mine"
    assert run("exercise", "copy", "--force")[0] == 0


def test_a_fault_is_named_at_its_line_of_the_file(run):
    run("exercise", "blend")
    code, printed = run("grade", "exercise_blend.py")
    lines = Path("exercise_blend.py").read_text().splitlines()
    blamed = re.findall(r"exercise_blend.py:(\d+): Out of bounds", printed)
    assert code == 1
    assert [lines[int(n) - 1].count("mask=inside") for n in blamed] == [1, 1, 1]
    assert printed.endswith("Not yet. Case 3 of 4 fails: a block and a bit.\n")


def test_a_right_answer_passes_as_windows_saves_it(run):
    text = read("reverse").replace("    ", "\t")
    Path("mine.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    code, printed = run("grade", "mine.py")
    assert code == 1
    assert "name one with --exercise" in printed
    code, printed = run("grade", "mine.py", "--exercise", "reverse")
    assert code == 0
    assert "Solved. All 5 cases pass." in printed


def test_a_launcher_that_never_returns_is_stopped(run, monkeypatch):
    monkeypatch.setattr("triton_measured.exercises.command.SECONDS", 1)
    Path("exercise_copy.py").write_text("while True: pass")
    code, printed = run("grade", "exercise_copy.py")
    assert code == 1
    assert "look for a loop that never ends" in printed


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ((), "yours has 1.00× the speed of our solution: a tie.\n"),
        (("x, mask", "tl.where(offsets < 1400, x, 100.0), mask"), "Wrong elements: 100 of 1,500"),
        (("    grid =", "    assert n < 1000, 'too long'\n    grid ="), "too long"),
    ],
)
def test_on_a_gpu_only_a_right_answer_is_timed(tmp_path, edits, words):
    (file := tmp_path / "exercise_copy.py").write_text(edited("copy", *edits))
    variables = environment(None, interpret=True)
    variables["PYTHONPATH"] += f":{Path(__file__).parents[1] / 'run'}"
    printed = forks.output("-c", ON_THE_STAND_IN, file, env=variables)
    assert words in printed
    assert printed.endswith(f"exit {int(bool(edits))}\n")
    assert ("µs" in printed) == (not edits)
