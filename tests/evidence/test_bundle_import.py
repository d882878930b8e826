"""Importing a bundle never makes results/ worse."""

from dataclasses import replace

import pytest

from toy_project import CASE, Toy
from toy_site import with_evidence
from triton_measured.evidence.bundles import import_bundle
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.release import BRIEF_ENVIRONMENT, GPU_ENVIRONMENTS, TIMED_ENVIRONMENT
from triton_measured.evidence.results import REQUIRED_EXTRAS, Results
from triton_measured.evidence.schema import Check, Record

FOLDERS = [*GPU_ENVIRONMENTS, *REQUIRED_EXTRAS.values()]
TIMED_FOLDERS = [TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT]


def left_out(toy: Toy, record: Record) -> list[str]:
    before = toy.stored_results()
    imported = import_bundle(toy.project, toy.bundle(record))
    assert toy.stored_results() == before
    return imported.left_out


def test_new_runs_cure_stale_evidence(toy: Toy) -> None:
    toy.edit("snippets/scale/double.py", "1024", "512")
    bundle = toy.bundle(*(toy.measure("scale", name) for name in FOLDERS))
    assert import_bundle(toy.project, bundle).left_out == []
    assert all("cpu-triton" in problem.message for problem in Results(toy.project).problems())


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"crashed": {}\n}', '"cras', "not valid JSON"),
        ('"format": 1', '"format": 9', "unknown format version 9"),
        ('"topic": "scale"', '"topic": "../scale"', "not in snippets/"),
        ('"time_us": 10.0', '"time_us": 1e999', "not a finite number"),
        ('"name": "h100-triton-3.6"', '"name": "cpu-triton-3.6"', "not from a GPU"),
        ('"2027-01-01"', '"yesterday"', "yesterday"),
    ],
)
def test_a_bad_bundle_changes_nothing(toy: Toy, old: str, new: str, fault: str) -> None:
    sound = replace(toy.measure("pitfalls-masks", "h100-triton-3.9"), date="2027-01-01")
    bundle, before = toy.bundle(sound, toy.measure()), toy.stored_results()
    toy.edit(bundle.name, old, new)
    with pytest.raises(ProjectError, match=f"{bundle.name}.*{fault}"):
        import_bundle(toy.project, bundle)
    assert toy.stored_results() == before


def test_a_run_of_older_code_is_left_out(toy: Toy) -> None:
    record = replace(toy.measure(), date="2027-01-01")
    toy.edit("snippets/scale/double.py", "1024", "512")
    assert left_out(toy, record) == ["scale: scale/double.py is not the version that the job ran"]


@pytest.mark.parametrize("folder", TIMED_FOLDERS)
@pytest.mark.parametrize(
    ("changes", "lacking"),
    [
        ({"cases": [], "ceilings": None}, "double-1m, double-2m"),
        ({"cases": []}, "double-1m, double-2m"),
        ({"cases": [CASE]}, "double-2m"),
        ({"cases": [replace(CASE, missing_rivals=["Liger"])]}, "Liger, double-2m"),
    ],
)
def test_a_lesser_run_does_not_replace_fresh_timings(toy: Toy, folder, changes, lacking) -> None:
    record = replace(toy.measure("scale", folder), cases=[CASE, replace(CASE, name="double-2m")])
    toy.save(record)
    assert left_out(toy, replace(record, **changes)) == [
        f"scale: results/{folder} has fresh timings that this run lacks: {lacking}"
    ]


def test_a_change_to_one_file_does_not_cost_another_its_experiment(toy: Toy) -> None:
    toy.save(with_evidence(toy.measure(), experiments={"widths": [{"µs": 1.0}]}))
    toy.edit("snippets/scale/triple.py", "3 * x", "x * 3")
    assert left_out(toy, toy.measure()) == [
        "scale: results/h100-triton-3.6 has fresh timings that this run lacks: widths"
    ]


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ([], "scale/double.py has no checks on the GPU"),
        ([Check("interpreted", "ragged", "passed")], "scale/double.py has no checks on the GPU"),
        ([Check("gpu", "ragged", "skipped")], "scale/double.py passed, and this run has none"),
    ],
)
def test_a_run_that_checked_nothing_is_left_out(toy: Toy, folder, checks, cause) -> None:
    assert cause in left_out(toy, with_evidence(toy.measure("scale", folder), checks=checks))[0]


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("date", ["2026-12-31", None])
def test_an_older_run_is_left_out(toy: Toy, folder, date) -> None:
    record = toy.measure("scale", folder)
    toy.save(replace(record, date="2027-01-01"))
    (objection,) = left_out(toy, replace(record, date=date))
    assert objection.endswith(f"a run of 2027-01-01, and this one's date is {date or 'missing'}")


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"libraries": {"triton": "3.7.0"}}, "but ran on Triton 3.7.0"),
        ({"libraries": {"triton": "3.60.0"}}, "but ran on Triton 3.60.0"),
        ({"gpu": "NVIDIA H200"}, "has a run on NVIDIA H100, and this one is on NVIDIA H200"),
    ],
)
def test_a_run_that_belongs_in_another_folder_is_left_out(toy: Toy, folder, changes, cause) -> None:
    record = toy.measure("scale", folder)
    environment = replace(record.environment, **changes)
    (objection,) = left_out(toy, replace(record, environment=environment))
    assert objection.endswith(cause)


def test_a_record_does_not_replace_a_better_one_of_the_same_bundle(toy: Toy) -> None:
    later, earlier = (replace(toy.measure(), date=f"2027-01-0{day}") for day in (2, 1))
    assert len(import_bundle(toy.project, toy.bundle(later, earlier)).left_out) == 1
    assert Results(toy.project).records[TIMED_ENVIRONMENT, "scale"] == later


@pytest.mark.parametrize("folder", TIMED_FOLDERS)
@pytest.mark.parametrize("date", ["2027-01-01", "2027-01-02"])
@pytest.mark.parametrize("names", [["double-1m"], ["double-1m", "added"], ["renamed"], []])
def test_a_refresh_follows_the_spec(toy: Toy, folder, date, names) -> None:
    toy.save(replace(toy.measure("scale", folder), date="2027-01-01"))
    toy.edit("snippets/scale/spec.py", '["double-1m"]', str(names).replace("'", '"'))
    cases = [replace(CASE, name=name, noise=0.03) for name in names]
    record = replace(toy.measure("scale", folder), date=date, cases=cases)
    assert import_bundle(toy.project, toy.bundle(record)).left_out == []
    assert Results(toy.project).records[folder, "scale"] == record


def test_another_gpu_gets_a_folder_of_its_own(toy: Toy) -> None:
    record = toy.measure()
    record = replace(record, environment=replace(record.environment, name="a100-triton-3.6"))
    imported = import_bundle(toy.project, toy.bundle(record))
    assert imported.written == [toy.root / "results/a100-triton-3.6/scale.json"]
