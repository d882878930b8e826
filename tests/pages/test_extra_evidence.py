"""Speed by Triton version, memcheck, and a reader's own GPU, as pages show them."""

from dataclasses import replace

import pytest
from rendering import elements, read, render, text

from toy_project import CASE, CEILINGS, IMPORTS, Toy, stamped, timing, with_failure
from toy_site import KERNEL, SWEEP, lesson_html, with_evidence
from triton_measured.pages import runner_files, site
from triton_measured.records import storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import (
    BRIEF_ENVIRONMENT,
    CPU_ENVIRONMENTS,
    MEMCHECK_ENVIRONMENTS,
    TIMED_ENVIRONMENT,
)
from triton_measured.records.results import Results, own_folder
from triton_measured.records.schema import CAUGHT, Check, Record, Runs

PATH = "scale/double.py"
FIGURES = ["::: table double-1m", "::: cases double", '::: chart scale "Elements" metric=time']
PROSE = '{= time("double-1m", "double") =} {? wins("double-1m", "double") :: wins ?} {= gpu() =}'


def record(toy: Toy, environment: str, gpu: str = "NVIDIA H100") -> Record:
    found = toy.measure("scale", environment)
    machine = replace(found.environment, gpu=gpu)
    return replace(found, environment=machine, snippets={PATH: found.snippets[PATH]})


def time_briefly(toy: Toy, ours_us: float, rival_us: float = 20.0) -> None:
    case = replace(CASE, snippets={PATH: timing(ours_us)}, rivals={"PyTorch": timing(rival_us)})
    toy.save(replace(record(toy, BRIEF_ENVIRONMENT), ceilings=CEILINGS, cases=[case]))


def own_record(toy: Toy, gpu: str = "NVIDIA H100") -> Record:
    """By default the reader's card and Triton are the project's, and the kernel loses there."""
    cases = [replace(case, snippets={PATH: timing(777.0)}) for case in (CASE, *SWEEP)]
    return replace(record(toy, TIMED_ENVIRONMENT, gpu), ceilings=CEILINGS, cases=cases)


def keep(toy: Toy, own: Record) -> None:
    name = f"{own.environment.name}/scale.json"
    storage.save(Runs([stamped(toy.project, own)]), own_folder(toy.project) / name)


@pytest.mark.parametrize(("ours_us", "shown"), [(8.0, "1.25× faster"), (12.5, "0.80× slower")])
def test_a_change_beyond_the_margin_is_listed_either_way(toy: Toy, ours_us: float, shown: str):
    time_briefly(toy, ours_us)
    assert f"|{shown} 10.0 µs → " in read(toy, "::: version-timings")
    assert "There are none." in read(toy, "::: version-timings show=same")
    verdict = shown.split()[1]
    source = f'{{= version_tally("{verdict}") =}} {{= version_verdict("double-1m", "double") =}}'
    assert read(toy, source) == f"1 {verdict}"


def test_a_launch_that_costs_more_on_the_new_triton_is_listed(toy: Toy) -> None:
    case = replace(CASE, snippets={PATH: timing(10.0, 30.0)})
    toy.save(replace(record(toy, BRIEF_ENVIRONMENT), ceilings=CEILINGS, cases=[case]))
    assert elements(render(toy, "::: version-timings"), "td") == [
        "1.00× same 10.0 µs → 10.0 µs torch.compile: 12.0 µs → 12.0 µs|",
        "0.50× slower 15.0 µs → 30.0 µs torch.compile: 17.0 µs → 17.0 µs|",
    ]
    assert "There are none." in read(toy, "::: version-timings show=same")
    assert read(toy, '{= version_tally("slower") =} {= loop_version_tally("slower") =}') == "0 1"


@pytest.mark.parametrize(
    ("ours_us", "rival_us", "shown"),
    [(10, 25, "1.00× same"), (10.4, 20, "0.96× same"), (15, 24, "0.80× slower")],
)
def test_a_change_must_show_on_the_clock_and_against_the_rival(toy, ours_us, rival_us, shown):
    time_briefly(toy, ours_us, rival_us)
    assert f"|{shown} " in read(toy, "::: version-timings\n::: version-timings show=same")


@pytest.mark.parametrize(
    "source",
    [
        "::: table double-1m",
        "::: cases double",
        "::: scoreboard",
        "::: gallery",
        '{= speedup("double-1m", "double") =}',
        '{? wins("double-1m", "double") :: wins ?}',
        '{? wins("double-1m", "double") :: wins by {= speedup("double-1m", "double") =} ?}',
    ],
)
def test_a_reversal_is_flagged_where_the_number_stands(toy: Toy, source: str) -> None:
    toy.edit("snippets/scale/spec.py", 'role="copy"', 'role="copy", launcher="double"')
    for environment in (*CPU_ENVIRONMENTS, TIMED_ENVIRONMENT):
        toy.save(toy.measure("scale", environment))
    time_briefly(toy, 25.0)
    flags = [flag.strip("()") for flag in elements(render(toy, source), "mark")]
    assert flags.count("a loss on Triton 3.9: 0.80× PyTorch") == 1


@pytest.mark.parametrize(
    ("old_us", "ours_us", "rival_us"),
    [(10, 15, 20), (10, 10, 8), (15, 10, 20)],
    ids=["still a win", "only the rival changed", "the fastest rival did not run"],
)
def test_no_reversal_is_flagged_without_evidence(toy: Toy, old_us, ours_us, rival_us) -> None:
    case = replace(CASE, snippets=CASE.snippets | {PATH: timing(old_us)})
    toy.save(replace(toy.measure(), cases=[case]))
    time_briefly(toy, ours_us, rival_us)
    assert "tm-reversal" not in render(toy, "::: table double-1m")


def test_a_stale_run_flags_no_reversal(toy: Toy) -> None:
    time_briefly(toy, 25.0)
    toy.edit(KERNEL, "1024", "2048")
    toy.save(toy.measure())
    assert "tm-reversal" not in render(toy, "::: table double-1m")


def test_a_slower_card_is_no_change_of_version(toy: Toy) -> None:
    time_briefly(toy, 12.5, 25.0)
    assert "There are none." in read(toy, "::: version-timings")
    for who in ("double", "PyTorch"):
        assert read(toy, f'{{= version_ratio("double-1m", "{who}") =}}') == "1.25"
    assert read(toy, PROSE) == "10.0 wins NVIDIA H100"


@pytest.mark.parametrize(
    "expression",
    [
        'version_ratio("double-1m", "double")',
        'version_ratio("double-1m", "PyTorch")',
        'version_verdict("double-1m", "double")',
    ],
)
def test_a_version_is_withheld_while_another_case_of_the_file_is_stale(toy: Toy, expression: str):
    """A second file stays fresh, or there would be no comparison at all."""
    toy.edit("snippets/scale/spec.py", 'role="step"', 'role="copy"')
    cases = [CASE, replace(CASE, name="double-2m")]
    cases += [replace(CASE, name="triple-1m", snippets={"scale/triple.py": timing(10.0)})]
    toy.declare_cases(cases)
    for environment in (TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT):
        toy.save(replace(toy.measure("scale", environment), cases=cases))
    assert read(toy, f"{{= {expression} =}}") in ("1.00", "same")

    second = f"'double-2m', {CASE.label!r}"
    toy.edit("snippets/scale/timed.py", second, f"{second}, backward=True")
    assert read(toy, '{= time("double-1m", "double") =}') == "10.0"
    assert read(toy, '{= version_ratio("triple-1m", "triple") =}') == "1.00"
    assert "changed since" in read(toy, f"{{= {expression} =}}")


@pytest.mark.parametrize("source", ["::: version-timings", '{= version_tally("any") =}'])
def test_versions_are_not_compared_without_two_fresh_runs(toy: Toy, source: str) -> None:
    Results(toy.project).path(BRIEF_ENVIRONMENT, "scale").unlink(missing_ok=True)
    assert "has not been measured yet" in read(toy, source)
    time_briefly(toy, 8.0)
    toy.edit(KERNEL, "1024", "2048")
    toy.save(toy.measure())
    assert "has not been measured yet" in read(toy, source)


def test_memcheck_counts_only_with_its_control_and_only_while_fresh(toy: Toy) -> None:
    def shown(*checks: Check) -> str:
        if checks:
            watched = record(toy, MEMCHECK_ENVIRONMENTS[-1])
            toy.save(with_evidence(watched, checks=list(checks)))
        rows = elements(render(toy, "::: evidence double"), "tr")
        return next(row for row in rows if "memcheck" in row).split("|")[2]

    case = Check("gpu", "ragged", "passed")
    control = Check("gpu", "the control", "passed", f"{CAUGHT}Invalid read")
    assert shown(case) == "not tested"
    assert shown(case, control).startswith("1 passed no stray access")
    assert elements(render(toy, "::: evidence double"), "summary")[0].endswith("· memcheck")
    assert "memcheck" not in read(toy, "::: evidence triple")
    toy.edit(KERNEL, "1024", "2048")
    assert shown() == "changed since it was measured"


def test_a_file_with_no_kernel_is_not_said_to_lack_compiling(toy: Toy) -> None:
    toy.write("snippets/model/spec.py", IMPORTS + 'model = Snippet("model.py", role="example")\n')
    toy.write("snippets/model/model.py", "from double import double\n")
    for environment in (*CPU_ENVIRONMENTS, TIMED_ENVIRONMENT, "h100-triton-3.9"):
        toy.save(toy.measure("model", environment))
    markup = render(toy, "::: evidence model")
    assert elements(markup, "summary") == ["Evidence for model.py: interpreted · run on a GPU"]
    assert "Compiled" not in markup
    assert "None of its own. It imports double.py" in text(markup)

    for environment in CPU_ENVIRONMENTS:
        checks = [Check("interpreted", "logits", "passed"), Check("compiled", "sm_90", "passed")]
        record = toy.measure("model", environment)
        snippets = {path: replace(found, checks=checks) for path, found in record.snippets.items()}
        toy.save(replace(record, snippets=snippets))
    assert "Compiled offline" in render(toy, "::: evidence model")


@pytest.mark.parametrize("source", FIGURES)
def test_an_own_card_gets_a_labelled_figure_and_changes_nothing_else(toy: Toy, source: str):
    before, problems = render(toy, f"{PROSE}\n\n{source}"), Results(toy.project).problems()
    keep(toy, own_record(toy))
    after = render(toy, f"{PROSE}\n\n{source}")
    ours, theirs = after.split("<section")
    assert ours == before
    assert "Your GPU NVIDIA H100, Triton 3.6.0" in text(theirs)
    assert "777" in text(theirs)
    assert Results(toy.project).problems() == problems


def test_the_summary_keeps_each_card_in_its_own_rows(toy: Toy) -> None:
    assert read(toy, "::: own-cards") == ""
    keep(toy, own_record(toy, "<b>RTX</b>"))
    markup = render(toy, "::: own-cards")
    assert [cell.partition(" rival:")[0] for cell in elements(markup, "td")] == [
        *("777 µs 0.02× loss", "782 µs 0.02× loss"),
        *("10.0 µs 1.20× win", "15.0 µs 1.13× win"),
    ]
    assert elements(markup, "th")[-1] == "The same on our H100|"
    assert "<b>" not in markup


def test_an_own_card_never_stands_in_for_the_project(toy: Toy) -> None:
    toy.edit(KERNEL, "1024", "2048")
    keep(toy, own_record(toy))
    assert "777" not in read(toy, PROSE)
    ours, theirs = render(toy, FIGURES[0]).split("<section")
    assert "changed since it was measured" in ours
    assert "777" in theirs
    toy.edit(KERNEL, "2048", "4096")
    assert "777" not in read(toy, "\n\n".join([*FIGURES, "::: own-cards"]))


def test_what_an_own_card_lacks_or_failed_stops_no_build(toy: Toy) -> None:
    source = "\n\n".join([*FIGURES, "::: cases double double-1024"])
    before = render(toy, source)
    keep(toy, replace(with_failure(own_record(toy)), cases=[]))
    assert render(toy, source) == before
    assert "ragged: failed: off by 0.5" in read(toy, "::: own-cards")
    for index, n_figures in ((0, 3), (1, 2)):
        keep(toy, replace(own_record(toy), cases=[own_record(toy).cases[index]]))
        assert render(toy, source).count("<section") == n_figures


def test_a_damaged_own_record_is_named(toy: Toy) -> None:
    toy.write("my-results/rtx-triton-3.6/scale.json", "{")
    with pytest.raises(ProjectError, match=r"my-results.*scale\.json: damaged"):
        render(toy, PROSE)


def test_a_release_leaves_own_cards_out(toy: Toy, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(runner_files, "why_missing", lambda project: None)
    keep(toy, own_record(toy))
    assert "Your GPU" in lesson_html(site.build(toy.project, toy.root / "local"))
    assert "Your GPU" not in lesson_html(site.build(toy.project, toy.root / "release", True))


def test_the_records_are_published_and_a_readers_own_never(toy: Toy) -> None:
    keep(toy, own_record(toy))
    results, own = toy.project.results_folder, own_folder(toy.project)
    records = {file.relative_to(results): file.read_bytes() for file in results.rglob("*.json")}
    (results / "mine.json").symlink_to(own / TIMED_ENVIRONMENT / "scale.json")

    out = site.build(toy.project, toy.root / "local")
    published = (out / "results").rglob("*.json")
    assert {f.relative_to(out / "results"): f.read_bytes() for f in published} == records
    assert not (out / own.name).exists()
    for source in FIGURES:
        ours, _, mine = render(toy, source).partition("Your GPU")
        assert f'href="results/{TIMED_ENVIRONMENT}/scale.json"' in ours
        assert mine
        assert "href" not in mine
