"""scripts/gpu-ci, on a stand-in for a GPU."""

import os
import subprocess
import sys

import pytest

from triton_measured import cli
from triton_measured.bench.timer import FEWEST_ROUNDS, ROUNDS, noise
from triton_measured.records import parts, storage
from triton_measured.records.bundles import import_bundle
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.results import Results
from triton_measured.records.schema import Bundle, card_slug
from triton_measured.run import job

EXPERIMENT = """\
from triton_measured.spec import Experiment

table = Experiment("a.py", "table", lambda module: [{"Value": VALUE}])
"""
CASES = [parts.case(name) for name in ("right", "right-train", "right-9")]


def measured(card):
    """The parts in the bundle, by snippet."""
    found = {}
    for record in storage.load(Bundle, card.output).records:
        for path, evidence in record.snippets.items():
            found.setdefault(path, []).extend(evidence.fingerprints)
    return found


def refresh(card, *words):
    assert card.gpu_ci(*words) == 0
    assert import_bundle(card.project, card.output).left_out == []
    return measured(card)


def test_with_no_gpu_it_says_so_and_writes_nothing(tmp_path):
    variables = os.environ | {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
    script = Project.locate().root / "scripts/gpu-ci"
    child = subprocess.run([script], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert child.returncode == 1
    assert "no GPU found" in child.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("text", ["my notes", '{"format": 1}', '{"format": 2, "runs": []}'])
def test_the_output_may_replace_only_a_bundle(card, text):
    card.write(card.output.name, text)
    with pytest.raises(ProjectError, match=r"bundle\.json is not a bundle"):
        card.gpu_ci()
    assert card.output.read_text() == text


def test_each_edit_costs_what_it_touches(card):
    card.add("right")
    card.write("snippets/right/experiments.py", EXPERIMENT.replace("VALUE", "1.0"))
    assert refresh(card) == {
        "right/a.py": ["checks", *CASES, "experiment table"],
        "right/b.py": ["checks", *CASES],
    }
    checked, timed = Results(card.project).records
    assert len(checked.snippets["right/a.py"].checks) == 7  # two cases in three dtypes, and itself
    assert [(*case.snippets, *case.rivals) for case in timed.cases] == 3 * [
        ("right/a.py", "right/b.py", "PyTorch", "Liger")
    ]
    for case in timed.cases:  # every call on the pretend card lasts one tick of its events
        assert case.control.median_us == case.snippets["right/b.py"].time_us == 10
        assert FEWEST_ROUNDS <= case.control.rounds <= ROUNDS

    card.edit("snippets/right/spec.py", '"plain"', '"ordinary"')
    assert refresh(card) == {}
    card.edit("snippets/right/spec.py", "random([9])", "random([10])")
    assert refresh(card) == {"right/a.py": CASES[2:], "right/b.py": CASES[2:]}
    card.edit("snippets/right/b.py", "x + x", "2 * x")
    assert refresh(card) == {"right/b.py": ["checks", *CASES], "right/a.py": CASES}


def test_a_model_waits_for_the_release_when_only_its_kernel_changed(card):
    card.add("right")
    card.write("snippets/model/model.py", "from a import f\n")
    spec = 'm = Snippet("model.py", role="example", scenarios=[Scenario("runs", lambda *_: None)])'
    card.write(
        "snippets/model/spec.py", f"from triton_measured.spec import Scenario, Snippet\n{spec}"
    )
    assert "model/model.py" in refresh(card, "--checks-only")
    card.edit("snippets/right/a.py", "x + x", "2 * x")
    assert list(refresh(card, "--checks-only")) == ["right/a.py"]
    assert any("model.py changed" in str(problem) for problem in Results(card.project).problems())
    assert list(refresh(card, "model", "--checks-only")) == ["model/model.py"]


def test_a_crash_or_a_failure_costs_only_its_topic(card):
    card.add("crashes", "__import__('os')._exit(3)")
    card.add("wrong", "x * 3")
    card.add("right")
    assert card.gpu_ci() == 1
    bundle = storage.load(Bundle, card.output)
    reasons = {what.split()[0]: why for what, why in bundle.crashed.items()}
    assert reasons.keys() == {"crashes", "wrong"}
    assert reasons["crashes"].endswith("ended abruptly (exit code 3)")
    assert "is off by" in reasons["wrong"]
    assert {record.topic for record in bundle.records if record.cases} == {"right"}
    assert [file.stem for file in import_bundle(card.project, card.output).written] == ["right"]


@pytest.mark.parametrize(
    ("value", "cause"), [("float('nan')", "NaN or an infinity"), ("1 / 0", "ZeroDivisionError")]
)
def test_an_experiment_that_fails_leaves_no_table_and_costs_no_other(card, value, cause):
    card.add("right")
    other = 'other = Experiment("b.py", "other", lambda module: [{"Value": 1.0}])\n'
    card.write("snippets/right/experiments.py", EXPERIMENT.replace("VALUE", value) + other)
    assert card.gpu_ci() == 1
    assert cause in next(iter(storage.load(Bundle, card.output).crashed.values()))
    assert measured(card)["right/a.py"] == ["checks", *CASES]
    assert measured(card)["right/b.py"][-1] == "experiment other"


def test_a_job_that_ran_out_of_time_is_resumed(card, monkeypatch):
    card.add("right")
    card.add("second")
    time_topic = job.Job._time

    def only_the_first(self, run, topic, wanted):
        if topic == "second":
            object.__setattr__(self, "deadline", 0)
        return time_topic(self, run, topic, wanted)

    with monkeypatch.context() as patch:
        patch.setattr(job.Job, "_time", only_the_first)
        assert card.gpu_ci("--all", "--deadline", "600") == 1
    first = storage.load(Bundle, card.output)
    assert list(first.crashed.values()) == ["the job ran out of time before this"]
    assert card.gpu_ci("--all", "--resume") == 0
    *kept, last = storage.load(Bundle, card.output).records
    assert kept == first.records
    assert (last.topic, len(last.cases)) == ("second", 3)
    assert last.ceilings != kept[-1].ceilings  # each is measured in a new process


def test_a_brief_run_times_the_file_to_copy_beside_eager_rivals(card):
    card.add("right", role="copy")
    assert refresh(card, "--brief") == {"right/b.py": CASES[:2]}
    (record,) = Results(card.project).records
    assert record.environment.kind == "brief"
    assert {(*case.snippets, *case.rivals) for case in record.cases} == {("right/b.py", "PyTorch")}


def test_one_command_leaves_no_evidence_from_a_gpu_missing(card, monkeypatch):
    card.add("right")
    monkeypatch.setattr(job.memcheck, "sanitizer_version", str)
    assert cli.main(["refresh"]) == 0
    assert all("cpu-triton" in problem.message for problem in Results(card.project).problems())


def test_a_refresh_on_another_card_is_refused_before_it_starts(card, monkeypatch, capsys):
    card.add("right")
    monkeypatch.setattr(job.memcheck, "sanitizer_version", str)
    monkeypatch.setattr(cli, "REFERENCE_CARD", "b200")
    assert cli.main(["refresh"]) == 1
    assert "the pages show only b200, and this is NVIDIA H100" in capsys.readouterr().err
    assert [file.name for file in card.root.iterdir()] == ["snippets"]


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
