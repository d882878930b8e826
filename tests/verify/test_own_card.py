"""`triton-measured measure`, on a stand-in for a reader's card."""

from unittest import mock

import pytest
import torch

from toy_project import Toy
from triton_measured import cli
from triton_measured.evidence.project import Project
from triton_measured.evidence.results import Results, own_folder
from triton_measured.gpu_job import own_card
from verify.pretend_card import ceilings_that_name_their_process, pretend_card, topic_files

H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def reader(toy: Toy, monkeypatch):
    """The reader has the project's own card, and none of the rivals that compile."""
    for name in ("scale", "pitfalls/masks"):
        (toy.root / f"snippets/{name}/spec.py").unlink()
    for path, text in topic_files("twice", "x + x").items():
        toy.write(path, text.replace("AssertionError", "ImportError"))
    monkeypatch.setattr(Project, "locate", lambda: toy.project)
    card = {"is_available": True, "get_device_name": H100, "get_device_capability": (9, 0)}
    with (
        pretend_card(),
        mock.patch.multiple(torch.cuda, **{k: mock.Mock(return_value=v) for k, v in card.items()}),
        mock.patch.multiple(
            own_card, start_server=int, measure_ceilings=ceilings_that_name_their_process
        ),
    ):
        yield toy


def measured(toy: Toy):
    (record,) = Results(toy.project, own_folder(toy.project)).records.values()
    return record


def test_it_keeps_even_an_h100_apart_and_does_not_repeat_itself(reader, capsys):
    before = reader.stored_results()
    assert cli.main(["measure"]) == 0
    assert reader.stored_results() == before
    cases = measured(reader).cases
    assert [case.name for case in cases] == ["twice", "twice-train", "twice-9"]
    assert list(cases[0].snippets) == ["twice/step.py", "twice/copy.py"]
    assert cases[0].missing_rivals == ["torch.compile", "Liger"]
    assert cli.main(["measure"]) == 0
    assert "nothing new" in capsys.readouterr().out
    cli.main(["report"])
    assert "twice" not in capsys.readouterr().out
    cli.main(["report", "--mine"])
    assert "twice/copy.py" in capsys.readouterr().out


def test_it_does_not_replace_a_file_that_is_no_record(reader, capsys):
    path = f"my-results/{own_card.describe_environment().name}/twice.json"
    reader.write(path, "my notes")
    assert cli.main(["measure"]) == 1
    assert f"{path} is not a record" in capsys.readouterr().err
    assert (reader.root / path).read_text() == "my notes"


def test_each_topic_measures_its_ceilings_in_a_new_process(reader):
    for path, text in topic_files("again", "2 * x").items():
        reader.write(path, text.replace("AssertionError", "ImportError"))
    assert cli.main(["measure"]) == 0
    first, second = Results(reader.project, own_folder(reader.project)).records.values()
    assert first.ceilings != second.ceilings


def test_a_wrong_file_and_a_rival_that_cannot_run_cost_only_themselves(reader):
    reader.edit("snippets/twice/step.py", "x + x", "x * 3")
    reader.edit("snippets/twice/spec.py", '"Liger": never', '"Liger": eager(lambda x: x.view(7))')
    assert cli.main(["measure", "twice"]) == 1
    case = measured(reader).cases[0]
    assert (*case.snippets, *case.rivals) == ("twice/copy.py", "PyTorch")
    assert "Liger" in case.missing_rivals


@pytest.mark.parametrize(
    ("fault", "outcome", "exit_code"),
    [("raise torch.OutOfMemoryError", "skipped", 0), ("__import__('os')._exit(1)", "failed", 1)],
)
def test_a_case_that_is_too_large_or_crashes_costs_no_other(reader, fault, outcome, exit_code):
    reader.edit("snippets/twice/copy.py", "    return", f"    if len(x) == 8: {fault}\n    return")
    assert cli.main(["measure"]) == exit_code
    checks = measured(reader).snippets["twice/copy.py"].checks
    assert [check.outcome for check in checks] == [outcome, outcome, "passed"]


@pytest.mark.parametrize(
    ("question", "answer", "words"),
    [("is_available", False, "needs a GPU"), ("get_device_capability", (7, 5), "has 7.5")],
)
def test_without_a_fit_gpu_it_says_why_and_writes_nothing(reader, capsys, question, answer, words):
    getattr(torch.cuda, question).return_value = answer
    assert cli.main(["measure"]) == 1
    assert words in capsys.readouterr().err
    assert not own_folder(reader.project).exists()
