"""The parts of the GPU job that can be seen without a GPU."""

import os
import subprocess
import sys
from unittest import mock

import pytest
from triton_measured.gpu_job.findings import Findings
from triton_measured.gpu_job.runs import Run, start_server

from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import Project
from triton_measured.evidence.schema import Check, Environment, card_slug
from triton_measured.gpu_job import __main__ as command
from triton_measured.gpu_job import job
from triton_measured.timing.race import noise

PROJECT = Project.locate()


def test_with_no_gpu_it_says_so_and_writes_nothing(tmp_path):
    variables = os.environ | {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
    script = PROJECT.root / "scripts/gpu-ci"
    child = subprocess.run([script], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert child.returncode == 1
    assert "no GPU found" in child.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("my notes", "out.json is not a bundle"),
        ('{"format": 1}', "out.json is not a bundle"),
        ('{"format": 1, "records": []}', "no GPU found"),
        ("", "no GPU found"),
    ],
)
def test_the_output_may_replace_only_a_bundle(tmp_path, monkeypatch, text, words):
    output = tmp_path / "out.json"
    output.write_text(text)
    monkeypatch.setattr(sys, "argv", ["gpu-ci", "--output", str(output)])
    monkeypatch.setattr(command, "start_server", int)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ProjectError, match=words):
        command.main()
    assert output.read_text() == text


@pytest.mark.parametrize(
    ("gpu", "slug"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("NVIDIA A100-SXM4-40GB", "a100-sxm4"),
        ("AMD Instinct MI300X", "mi300x"),
    ],
)
def test_each_card_has_a_folder_of_its_own(gpu, slug):
    assert card_slug(gpu) == slug


def test_noise_is_not_hidden_by_equal_medians():
    assert noise([100, 110, 100, 110], [110, 100, 110, 100]) == pytest.approx(0.095, abs=0.001)
    assert noise([102, 102], [100, 100]) == pytest.approx(0.02)


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_number_that_no_record_can_hold_fails_the_test_that_found_it(tmp_path, number):
    findings = Findings(tmp_path / "findings")
    with pytest.raises(ValueError, match=r"NaN or an infinity.*A rival"):
        findings.experiment("a.py", "errors", [{"A rival": number}])
    assert not findings.path.exists()


def test_a_crash_or_a_failure_costs_only_its_topic(tmp_path, monkeypatch):
    def execute(run):
        if run.topic.name == "matmul":
            return "killed"
        outcome = "failed" if run.topic.name == "softmax" else "passed"
        Findings(run.findings).check(run.topic.snippets[0].path, Check("gpu", "a case", outcome))
        return "a test failed" if outcome == "failed" else None

    monkeypatch.setattr(Run, "execute", execute)
    monkeypatch.setattr(job, "worker_count", lambda: 2)
    topics = PROJECT.select_topics(["matmul", "softmax", "vector_add"])
    environment = Environment("card-triton-3.9", {"triton": "3.9.0"}, "card")
    bundle = job.run_job(PROJECT, topics, environment, False, tmp_path / "bundle.json")
    assert bundle.crashed == {"matmul": "killed"}
    failed = {record.topic: bool(record.failures()) for record in bundle.records}
    assert failed == {"softmax": True, "vector_add": False}


def test_a_forked_run_reports_what_pytest_printed(tmp_path):
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        start_server()
    topic = PROJECT.topics["swiglu"]
    with_no_tests = Run(PROJECT, topic, "test_checks.py", tmp_path / "a", ("--shard=999/1000",))
    assert with_no_tests.execute() is None
    with_no_gpu = Run(PROJECT, topic, "test_checks.py", tmp_path / "b", ("--shard=0/1000",))
    assert "FAILED tests/gpu/test_checks.py" in with_no_gpu.execute()
    assert '"failed"' in with_no_gpu.findings.read_text()
