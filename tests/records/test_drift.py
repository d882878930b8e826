"""Measuring how far the ratios of unchanged code move between runs."""

import random
import shutil
from dataclasses import replace

import pytest

from toy_project import CASE, stamped, timing
from triton_measured import cli
from triton_measured.records import drift
from triton_measured.records.clocks import CLOCKS
from triton_measured.records.drift import Spread
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project


def case(number, ours=1.0, ours_in_a_loop=1.0, card=1.0):
    """With three contenders, and so three ratios. Each argument scales some of their times."""
    return replace(
        CASE,
        name=f"case-{number}",
        snippets={"scale/double.py": timing(10 * ours * card, 30 * ours_in_a_loop * card)},
        rivals={"A": timing(20 * card, 40 * card), "B": timing(12 * card, 50 * card)},
    )


def run(toy, **scales):
    cases = [case(number, **scales) for number in range(100)]
    toy.declare_cases(cases)
    return stamped(toy.project, replace(toy.measure(), cases=cases))


def test_each_clock_has_its_own_drift_from_a_bundle_or_a_folder(toy, tmp_path):
    toy.save(run(toy))
    folder = shutil.copytree(toy.root / "results", tmp_path / "earlier")
    toy.save(run(toy, ours=1.02, ours_in_a_loop=1 / 1.12))
    for earlier in (folder, toy.bundle(run(toy))):
        found = drift.measure(toy.project, earlier)
        assert (found.gpu, found.loop) == (Spread(300, *[0.02] * 3), Spread(300, *[0.12] * 3))


@pytest.mark.parametrize("seed", range(5))
def test_a_card_that_slows_all_contenders_alike_is_no_drift(toy, seed):
    toy.save(run(toy, card=random.Random(seed).uniform(0.5, 2)))
    assert drift.measure(toy.project, toy.bundle(run(toy))).gpu == Spread(300, 0, 0, 0)


def test_a_changed_snippet_is_left_out(toy):
    earlier = toy.bundle(run(toy))
    toy.edit("snippets/scale/double.py", "1024", "2048")
    toy.save(run(toy, ours=3, card=1.1))
    assert drift.measure(toy.project, earlier).gpu == Spread(100, 0, 0, 0)


@pytest.mark.parametrize("difference", ["none", "card", "library", "shape"])
def test_the_same_run_or_another_setting_gives_no_drift(toy, difference):
    toy.save(run(toy))
    other = run(toy, card=1.1)
    machine = other.environment
    earlier = {
        "none": run(toy),
        "card": replace(other, environment=replace(machine, gpu="NVIDIA H100 PCIe")),
        "library": replace(other, environment=replace(machine, libraries={"triton": "3.6.1"})),
        "shape": replace(other, cases=[replace(c, useful_bytes=1) for c in other.cases]),
    }[difference]
    with pytest.raises(ProjectError, match="have 0 ratios"):
        drift.measure(toy.project, toy.bundle(earlier))


def test_percentiles_are_ranks():
    assert Spread.of(n / 1000 for n in range(200, 0, -1)) == Spread(200, 0.1, 0.18, 0.198)


@pytest.mark.parametrize(("p90", "margin"), [(0, 0.05), (0.05, 0.05), (0.051, 0.1), (0.15, 0.15)])
def test_a_margin_is_the_next_round_figure(p90, margin):
    assert Spread(100, 0, p90, 1).margin == margin


def test_the_command_stores_the_drift_and_names_a_margin_to_change(toy, monkeypatch, capsys):
    monkeypatch.setattr(Project, "locate", lambda: toy.project)
    toy.save(run(toy, ours=1.02, ours_in_a_loop=1.12))
    assert cli.main(["drift", str(toy.bundle(run(toy)))]) == 0
    assert drift.load(toy.project).loop.p90 == 0.12
    (warning,) = capsys.readouterr().err.splitlines()
    assert "set the margin from eager Python to 0.15" in warning


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("{", "Expecting"), ("[]", "format"), ('{"format": 2}', "format"), ('{"format": 1}', "gpu")],
)
def test_a_damaged_file_is_named(toy, text, complaint):
    toy.write("results/drift.json", text)
    with pytest.raises(ProjectError, match=rf"drift\.json: .*{complaint}"):
        drift.load(toy.project)


@pytest.mark.parametrize("clock", CLOCKS, ids=lambda clock: clock.name)
def test_the_projects_margins_are_those_that_its_drift_gives(clock):
    assert clock.margin == drift.load(Project.locate()).by(clock).margin
