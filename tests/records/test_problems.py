"""Each kind of problem with the evidence is found, and told apart from the others."""

from dataclasses import replace

from toy_project import CASE, Toy, with_failure
from toy_site import with_evidence
from triton_measured.records.results import Problem, Results


def problems(toy: Toy) -> list[Problem]:
    return Results(toy.project).problems()


def test_fresh_evidence_has_no_problems(toy: Toy) -> None:
    assert problems(toy) == []


def test_changed_code_is_stale_everywhere_and_stops_only_a_release(toy: Toy) -> None:
    toy.edit("snippets/scale/double.py", "1024", "512")
    found = problems(toy)
    assert [problem.kind for problem in found] == ["stale"] * 6
    assert all("snippets/scale/double.py" in problem.message for problem in found)
    cures = [problem.message.split("; run ")[1] for problem in found]
    assert cures[:4] == ["triton-measured record"] * 2 + [
        "scripts/gpu-ci",
        "scripts/gpu-ci --checks-only",
    ]
    assert cures[4:] == ["scripts/gpu-ci --memcheck", "scripts/gpu-ci --brief"]
    assert not any(problem.stops_every_build for problem in found)


def test_a_comment_makes_stale_only_what_holds_line_numbers(toy: Toy) -> None:
    for environment in ("cpu-triton-3.6", "cpu-triton-3.9"):
        toy.save(with_evidence(toy.measure("scale", environment), recordings={"trace": []}))
    toy.edit("snippets/scale/double.py", "BLOCK", "# one line more\nBLOCK")
    _, problem = problems(toy)
    assert problem.kind == "stale"
    assert "double.py changed since its run on cpu-triton-3.9 (recordings)" in problem.message


def test_an_absent_record_is_missing(toy: Toy) -> None:
    (toy.root / "results/h100-triton-3.9/pitfalls-masks.json").unlink()
    [problem] = problems(toy)
    assert (problem.kind, problem.stops_every_build) == ("missing", False)
    assert "no_mask.py has no evidence on h100-triton-3.9" in problem.message


def test_a_file_to_copy_needs_memcheck_and_a_timing_on_the_newest_triton(toy: Toy) -> None:
    (toy.root / "results/h100-memcheck-triton-3.9/scale.json").unlink()
    toy.save(replace(toy.measure("scale", "h100-brief-triton-3.9"), cases=[]))
    unwatched, untimed = map(str, problems(toy))
    assert unwatched.startswith(
        "missing: snippets/scale/double.py has no evidence on h100-memcheck"
    )
    assert untimed.startswith("missing: snippets/scale/double.py has no evidence on h100-brief")


def test_a_file_that_no_spec_declares_is_missing(toy: Toy) -> None:
    toy.write("snippets/scale/half.py", "")
    assert problems(toy) == [Problem("missing", "snippets/scale/half.py: no spec.py declares it")]


def test_checks_without_timings_are_not_enough(toy: Toy) -> None:
    toy.save(replace(toy.measure(), cases=[], ceilings=None))
    [problem] = problems(toy)
    assert "has no evidence on h100-triton-3.6 (timed case double-1m)" in str(problem)


def test_a_release_needs_every_rival(toy: Toy) -> None:
    toy.save(replace(toy.measure(), cases=[replace(CASE, missing_rivals=["Liger"])]))
    [problem] = problems(toy)
    assert problem.kind == "missing"
    assert "(timed case double-1m without Liger)" in problem.message


def test_a_failed_check_stops_every_build(toy: Toy) -> None:
    toy.save(with_failure(toy.measure("pitfalls-masks")))
    [problem] = problems(toy)
    assert (problem.kind, problem.stops_every_build) == ("failed", True)
    assert "results/h100-triton-3.6/pitfalls-masks.json" in problem.message
    assert "off by 0.5" in problem.message


def test_a_record_in_the_wrong_folder_is_damaged(toy: Toy) -> None:
    wrong = toy.root / "results/h100-triton-3.9/scale.json"
    wrong.write_bytes(toy.save(toy.measure()).read_bytes())
    [problem] = [problem for problem in problems(toy) if problem.stops_every_build]
    assert problem == Problem("damaged", f"{wrong}: holds the record of scale on h100-triton-3.6")
