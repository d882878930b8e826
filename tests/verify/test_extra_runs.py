"""gpu-ci's --brief and --memcheck, with stand-ins for the card and for compute-sanitizer."""

import json
import math
import multiprocessing
import os
import sys
import time
from functools import partial
from unittest import mock

import pytest
import torch
from triton_measured.gpu_job.extras import run_extras
from triton_measured.gpu_job.runs import start_server

from toy_project import Toy
from triton_measured.evidence.bundles import import_bundle
from triton_measured.evidence.project import Project
from triton_measured.evidence.results import Results
from triton_measured.evidence.schema import Environment
from triton_measured.gpu_job import __main__ as command
from triton_measured.gpu_job import machine
from triton_measured.gpu_job.memcheck import judge, memcheck
from triton_measured.pool import Lost, Worker, attempt_all
from triton_measured.verify import watched
from verify.pretend_card import pretend_card, topic_files

MACHINE = Environment("card-triton-3.9", {"triton": "3.9.0"}, "card")
PROJECT = Project.locate()


def recorded_report(caching):
    """What the real compute-sanitizer printed for a kernel, add_kernel, that reads too far."""
    snippet = PROJECT.find_snippet("missing_mask")
    rows = Results(PROJECT).evidence(snippet, "h100-triton-3.6").experiments["sanitizer"]
    return next(row["Report"] for row in rows if row["Caching"] == caching)


SILENCE, FAULT = recorded_report("on"), recorded_report("off")
CONTROL = FAULT.replace("add_kernel", watched.control_kernel.__name__)
NOTES = [["started", "a.py", "ragged"], ["ran", "a.py", "ragged"], ["control", "", ""]]


def log(n_notes):
    return "\n".join(map(json.dumps, NOTES[:n_notes]))


def install_sanitizer(folder, monkeypatch, body):
    script = folder / "compute-sanitizer"
    version = "if '--version' in sys.argv: sys.exit(print('Version 2025.3 (build 1)'))"
    script.write_text(f"#!{sys.executable}\nimport os, sys, time\n{version}\n{body}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def card(tmp_path):
    toy = Toy(tmp_path / "project")
    topics = {"crashes": "__import__('os')._exit(3)", "wrong": "x * 3", "right": "x + x"}
    for name, expression in topics.items():
        for path, text in topic_files(name, expression).items():
            toy.write(path, text)
    with pretend_card():
        yield toy


def test_a_brief_run_times_only_what_passed_and_loses_only_what_failed(card):
    topics, output = card.project.select_topics(["crashes", "wrong", "right"]), card.root / "b.json"
    bundle = run_extras(card.project, {"brief": topics}, MACHINE, output, math.inf)
    assert bundle.crashed == {"crashes (brief)": "its process died"}
    wrong, right = bundle.records
    assert wrong.failures()
    assert wrong.cases == []
    assert [case.name for case in right.cases] == ["right", "right-train"]
    assert {(*case.snippets, *case.rivals) for case in right.cases} == {
        ("right/copy.py", "PyTorch")
    }

    imported = import_bundle(card.project, output)
    assert imported.written == [card.root / "results/card-brief-triton-3.9/right.json"]
    card.edit("snippets/right/copy.py", "x + x", "2 * x")
    assert import_bundle(card.project, output).written == []


def test_each_topic_measures_its_ceilings_in_a_new_process(card):
    work = {"brief": card.project.select_topics(["right", "wrong"])}
    first, second = run_extras(card.project, work, MACHINE, card.root / "b.json", math.inf).records
    assert first.ceilings != second.ceilings


def test_the_command_runs_what_has_no_fresh_record(card, monkeypatch, capsys):
    notes = "\n".join(map(json.dumps, NOTES)).replace("a.py", "TOPIC/copy.py")
    body = (
        "assert os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] == '1'\n"
        f"open(sys.argv[-1], 'w').write({notes!r}.replace('TOPIC', sys.argv[-2]))\n"
        f"print({CONTROL!r})"
    )
    install_sanitizer(card.root, monkeypatch, body)
    output = card.root / "b.json"

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["gpu-ci", *words, "--output", str(output)])
        with (
            mock.patch.multiple(command, start_server=int, require_gpu=int),
            mock.patch.object(Project, "locate", return_value=card.project),
            mock.patch.object(machine, "describe_environment", return_value=MACHINE),
        ):
            return command.main()

    assert run("right", "--memcheck", "--brief", "--deadline", "600") == 0
    assert len(import_bundle(card.project, output).written) == 2
    record = Results(card.project).records["card-memcheck-triton-3.9", "right"]
    assert record.environment.libraries["compute-sanitizer"] == "2025.3"
    capsys.readouterr()
    run("--memcheck")
    assert "card-memcheck-triton-3.9: crashes, wrong\n" in capsys.readouterr().out


def test_after_the_deadline_nothing_starts(card):
    work = {"brief": card.project.select_topics(["right"])}
    bundle = run_extras(card.project, work, MACHINE, card.root / "b.json", time.monotonic() - 1)
    assert bundle.crashed == {"right (brief)": "the job ran out of time before this"}


def test_a_worker_is_kept_until_a_call_is_lost():
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        start_server()
    worker, later = Worker(), time.monotonic() + 600
    first = worker.call(os.getpid, later)
    assert worker.call(os.getpid, later) == first
    with pytest.raises(Lost, match="ran out of time"):
        worker.call(partial(time.sleep, 600), time.monotonic() + 0.1)
    assert worker.call(os.getpid, later) != first
    worker.close()
    (fault,) = attempt_all([os.getpid, partial(int, "x"), os.getpid], 2, later)
    assert "ValueError" in fault


def test_a_worker_that_is_closed_ends_by_itself(card):
    worker = Worker()
    pid = worker.call(os.getpid, time.monotonic() + 600)
    (process,) = [child for child in multiprocessing.active_children() if child.pid == pid]
    worker.close(grace_s=600)
    assert process.exitcode == 0


def test_the_watched_process_logs_each_case_and_ends_with_the_control(card, monkeypatch):
    monkeypatch.setattr(watched, "run_control", control := mock.Mock())
    watched.main(str(card.root), "right", str(card.root / "log"))
    control.assert_called_once()
    checks = judge((card.root / "log").read_text(), CONTROL, "")["right/copy.py"]
    assert [(check.name, check.outcome) for check in checks] == [
        ("ragged, bfloat16", "passed"),
        ("huge, bfloat16", "skipped"),
        ("the control", "passed"),
    ]
    assert checks[-1].is_catch


def test_a_watched_input_fills_its_allocation():
    x = watched.BareInputs("seed", torch.float16, "cpu")(3, 5)
    assert x.untyped_storage().nbytes() == x.nbytes


def test_a_fault_fails_the_case_that_was_running():
    (check,) = judge(log(1), FAULT, "")["a.py"]
    assert (check.name, check.outcome) == ("ragged", "failed")
    assert check.detail.startswith("Invalid __global__ read of size 4 bytes at add_kernel")


@pytest.mark.parametrize(
    ("n_notes", "report", "reason"),
    [
        (3, SILENCE, "missed the control"),
        (3, "", "missed the control"),
        (3, f"{FAULT}\n{CONTROL}", "at add_kernel"),
        (3, f"========= Internal Sanitizer Error: no memory\n{CONTROL}", "could not watch"),
        (1, SILENCE, "stopped at ragged"),
        (0, SILENCE, "stopped at its start"),
    ],
)
def test_a_run_that_proves_nothing_leaves_no_record(n_notes, report, reason):
    with pytest.raises(Lost, match=reason):
        judge(log(n_notes), report, "")


def test_a_sanitizer_that_hangs_is_stopped(tmp_path, monkeypatch):
    install_sanitizer(tmp_path, monkeypatch, "time.sleep(600)")
    with pytest.raises(Lost, match="ran out of time"):
        memcheck(tmp_path, "a", time.monotonic() + 0.2)
