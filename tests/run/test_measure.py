"""`triton-measured measure`, on a stand-in for a reader's card."""

from unittest import mock

import pytest
import torch

from triton_measured import cli
from triton_measured.records.errors import ProjectError
from triton_measured.records.results import Results, own_folder
from triton_measured.run import machine


@pytest.fixture
def reader(card):
    """The reader has the project's own card, and no Liger."""
    card.add("twice", role="copy")
    card.edit("snippets/twice/spec.py", "lambda: lambda x: 2 * x", "absent")
    return card


def mine(reader):
    return Results(reader.project, own_folder(reader.project))


def cases(reader):
    return [case for record in mine(reader).records for case in record.cases]


def test_it_keeps_even_an_h100_apart_and_does_not_repeat_itself(reader, capsys):
    assert cli.main(["measure"]) == 0
    assert reader.stored_results() == {}
    assert [case.name for case in cases(reader)] == ["twice", "twice-train", "twice-9"]
    assert list(cases(reader)[0].snippets) == ["twice/a.py", "twice/b.py"]
    assert "twice: timed, without Liger" in capsys.readouterr().out
    assert cli.main(["measure"]) == 0
    assert "nothing new" in capsys.readouterr().out
    cli.main(["report"])
    assert "twice" not in capsys.readouterr().out
    cli.main(["report", "--mine"])
    assert "twice/b.py" in capsys.readouterr().out


def test_it_does_not_replace_a_file_that_is_no_record(reader, capsys):
    paths = [f"my-results/h100-triton-{version}/twice.json" for version in ("3.6", "3.9")]
    for path in paths:
        reader.write(path, "my notes")
    assert cli.main(["measure"]) == 1
    assert "twice.json is not a record" in capsys.readouterr().err
    assert {(reader.root / path).read_text() for path in paths} == {"my notes"}


def test_a_wrong_file_and_a_rival_that_cannot_run_cost_only_themselves(reader, capsys):
    reader.edit("snippets/twice/a.py", "x + x", "x * 3")
    reader.edit("snippets/twice/spec.py", '"Liger": absent', '"Liger": eager(lambda x: x.view(7))')
    assert cli.main(["measure", "twice"]) == 1
    assert [(*c.snippets, *c.rivals, c.missing_rivals) for c in cases(reader)] == 3 * [
        ("twice/b.py", "PyTorch", ["Liger"])
    ]
    assert "twice: Liger could not run. RuntimeError: shape '[7]'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "outcome", "exit_code"),
    [("raise torch.OutOfMemoryError", "skipped", 0), ("__import__('os')._exit(1)", "failed", 1)],
)
def test_a_case_that_is_too_large_or_crashes_costs_no_other(reader, fault, outcome, exit_code):
    reader.edit("snippets/twice/b.py", "    return", f"    if len(x) == 8: {fault}\n    return")
    assert cli.main(["measure"]) == exit_code
    checks = [check for run in mine(reader).records for check in run.snippets["twice/b.py"].checks]
    outcomes = {check.case: check.outcome for check in checks}
    assert outcomes == {"twice": outcome, "twice-train": outcome, "twice-9": "passed"}


@pytest.mark.parametrize(
    ("is_available", "words"), [(False, "no GPU found"), (True, "Turing has 7.5")]
)
def test_without_a_fit_gpu_it_says_why(is_available, words):
    answers = {
        "is_available": lambda: is_available,
        "get_device_capability": lambda: (7, 5),
        "get_device_name": lambda: "Turing",
    }
    with mock.patch.multiple(torch.cuda, **answers), pytest.raises(ProjectError, match=words):
        machine.describe()
