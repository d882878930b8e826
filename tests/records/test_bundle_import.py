"""Importing a bundle never makes results/ worse, and replaces only the parts that it holds."""

from dataclasses import replace

import pytest

from toy_project import CASE, Toy, stamped
from toy_site import with_evidence
from triton_measured.pages.measurements import Measurements
from triton_measured.records import parts
from triton_measured.records.bundles import import_bundle
from triton_measured.records.errors import ProjectError
from triton_measured.records.merging import pruned
from triton_measured.records.release import BRIEF_ENVIRONMENT, REQUIRED, TIMED_ENVIRONMENT
from triton_measured.records.results import Results
from triton_measured.records.schema import Ceilings, Check, Record

FOLDERS = [name for name, scope in REQUIRED.items() if scope.kind != "cpu"]
CHECKED_FOLDERS = [name for name in FOLDERS if REQUIRED[name].checks]
TIMED_FOLDERS = [TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT]
DOUBLE, TIMED = "scale/double.py", "snippets/scale/timed.py"


def just(record: Record, *kept: str) -> Record:
    return pruned(record, lambda path, part: path == DOUBLE and part in kept)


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
    assert len(Results(toy.project).runs[TIMED_ENVIRONMENT, "scale"]) == 1


def test_a_new_case_costs_one_case_and_keeps_its_own_run(toy: Toy) -> None:
    toy.edit(TIMED, "DOUBLE = [", "DOUBLE = [*[], ")
    toy.edit(TIMED, ")]", "), Timed('added', 'More', sweep='Length')]")
    (problem,) = Results(toy.project).problems()
    assert f"on {TIMED_ENVIRONMENT} (timed case added);" in problem.message

    later = replace(toy.measure(), date="2027-01-01", ceilings=Ceilings(2000.0, 500.0))
    later = just(replace(later, cases=[replace(CASE, name="added")]), parts.case("added"))
    assert import_bundle(toy.project, toy.bundle(later)).left_out == []
    assert Results(toy.project).problems() == []
    cases = Measurements(toy.project).cases("scale")
    shares = [(m.case.label, m.record.date, m.share(m.case.snippets[DOUBLE])) for m in cases]
    assert shares == [(CASE.label, None, 0.8), ("More", "2027-01-01", 0.4)]


def test_what_the_spec_has_dropped_goes_with_the_next_import(toy: Toy) -> None:
    toy.edit(TIMED, "double-1m", "renamed")
    record = stamped(toy.project, replace(toy.measure(), cases=[replace(CASE, name="renamed")]))
    import_bundle(toy.project, toy.bundle(just(record, parts.case("renamed"))))
    runs = Results(toy.project).runs[TIMED_ENVIRONMENT, "scale"]
    assert [[case.name for case in run.cases] for run in runs] == [[], ["renamed"]]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"crashed": {}\n}', '"cras', "not valid JSON"),
        ('"format": 2', '"format": 9', "unknown format version 9"),
        ('"topic": "scale"', '"topic": "../scale"', "not in snippets/"),
        ('"time_us": 10.0', '"time_us": 1e999', "not a finite number"),
        ('"kind": "gpu"', '"kind": "cpu"', "cannot have the GPU"),
        ('"2027-01-01"', '"yesterday"', "yesterday"),
        ("NVIDIA H100", "NVIDIA H100 PCIe", r"\(h100-pcie\).* show only h100"),
        ('"3.6.0"', '"3.7.0"', "Triton 3.7, but the pages show only"),
        ('"3.6.0"', '"3.60.0"', "Triton 3.60, but the pages show only"),
    ],
)
def test_a_bad_bundle_changes_nothing(toy: Toy, old: str, new: str, fault: str) -> None:
    sound = replace(toy.measure("pitfalls-masks", "h100-triton-3.9"), date="2027-01-01")
    bundle, before = toy.bundle(sound, toy.measure()), toy.stored_results()
    toy.edit(bundle.name, old, new)
    with pytest.raises(ProjectError, match=f"{bundle.name}.*{fault}"):
        import_bundle(toy.project, bundle)
    assert toy.stored_results() == before


def test_a_run_of_older_code_gives_only_the_files_that_have_not_changed(toy: Toy) -> None:
    record = replace(toy.measure(), date="2027-01-01")
    toy.edit("snippets/scale/double.py", "1024", "512")
    (objection,) = import_bundle(toy.project, toy.bundle(record)).left_out
    assert objection.startswith(DOUBLE)
    assert objection.endswith("it is not the version that the job ran")
    runs = Results(toy.project).runs[TIMED_ENVIRONMENT, "scale"]
    assert [list(run.snippets) for run in runs] == [[DOUBLE], ["scale/triple.py"]]


@pytest.mark.parametrize("folder", TIMED_FOLDERS)
@pytest.mark.parametrize(
    ("cases", "lacking"), [([], "a timing"), ([replace(CASE, missing_rivals=["Liger"])], "Liger")]
)
def test_a_lesser_run_does_not_replace_a_fresh_timing(toy: Toy, folder, cases, lacking) -> None:
    record = replace(just(toy.measure("scale", folder), CASE.part), cases=cases)
    (objection,) = left_out(toy, record)
    assert objection.endswith(
        f"(timed case double-1m): this run lacks {lacking}, which is recorded"
    )


def test_a_run_of_the_checks_alone_leaves_timings_and_experiments(toy: Toy) -> None:
    toy.save(with_evidence(toy.measure(), experiments={"widths": [{"µs": 1.0}]}))
    checked = just(replace(toy.measure(), ceilings=None, cases=[]), parts.GPU_CHECKS)
    assert import_bundle(toy.project, toy.bundle(checked)).left_out == []
    assert Results(toy.project).problems() == []


@pytest.mark.parametrize("folder", CHECKED_FOLDERS)
@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ([], "it has no checks on the GPU"),
        ([Check("interpreted", "ragged", "passed")], "it has no checks on the GPU"),
        ([Check("gpu", "ragged", "skipped")], "in this run it passed none"),
        ([Check("gpu", "ragged", "failed", "off by 1")], "ragged: off by 1"),
    ],
)
def test_a_run_that_passed_nothing_is_left_out(toy: Toy, folder, checks, cause) -> None:
    record = with_evidence(just(toy.measure("scale", folder), *parts.CHECKS), checks=checks)
    assert left_out(toy, record)[0].endswith(cause)


def test_an_empty_record_is_left_out(toy: Toy) -> None:
    assert left_out(toy, just(toy.measure())) == ["scale: it has no checks"]


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("date", ["2026-12-31", None])
def test_an_older_run_is_left_out(toy: Toy, folder, date) -> None:
    record = toy.measure("scale", folder)
    toy.save(replace(record, date="2027-01-01"))
    objection = left_out(toy, replace(record, date=date))[0]
    assert objection.endswith(f"a run of 2027-01-01, and this one's date is {date or 'missing'}")


def test_a_record_does_not_replace_a_better_one_of_the_same_bundle(toy: Toy) -> None:
    later, earlier = (replace(toy.measure(), date=f"2027-01-0{day}") for day in (2, 1))
    assert import_bundle(toy.project, toy.bundle(later, earlier)).left_out
    assert Results(toy.project).runs[TIMED_ENVIRONMENT, "scale"] == [later]
