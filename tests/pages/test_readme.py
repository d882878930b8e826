"""The figures that `triton-measured readme` writes."""

from dataclasses import replace

import pytest

from toy_project import COSTLY_LAUNCH, Toy, timing, with_failure
from toy_site import KERNEL
from triton_measured import cli
from triton_measured.pages import readme
from triton_measured.pages.measurements import Withheld
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.source import read_source

BEFORE, AFTER = "# Toy\n<!-- figures: double -->\n", "<!-- end of figures -->\nThe end\n"
OLD = f"{BEFORE}9.99×\n{AFTER}"


def test_the_real_readme_agrees_with_the_records() -> None:
    project = Project.locate()
    try:
        expected = readme.regenerated(project)
    except Withheld as gap:
        pytest.skip(str(gap))  # a contributor may have no GPU; `status` reports the file
    assert read_source(project.root / "README.md") == expected, "run `triton-measured readme`"


def test_the_command_rewrites_only_the_figures(toy: Toy, monkeypatch, capsys) -> None:
    toy.write("README.md", OLD)
    toy.time(replace(COSTLY_LAUNCH, label="a|<b>"))
    monkeypatch.setattr(Project, "locate", lambda: toy.project)
    assert [cli.main(["readme"]), cli.main(["readme"])] == [0, 0]
    assert capsys.readouterr().out == "wrote README.md\nREADME.md is up to date\n"
    text = read_source(toy.root / "README.md")
    assert text.startswith(BEFORE)
    assert text.endswith(AFTER)
    assert r"| a\|\<b\> | 1.20× torch.compile | 0.50× PyTorch |" in text
    assert "| On the GPU | From eager Python |" in text
    assert "| 1 won, 0 tied, 0 lost | 0 won, 0 tied, 1 lost |" in text
    assert "9.99" not in text


def test_each_column_has_its_own_worst_case(toy: Toy) -> None:
    toy.write("README.md", OLD)
    slow = replace(COSTLY_LAUNCH, name="slow", snippets={"scale/double.py": timing(24.0, 26.0)})
    toy.time(slow, replace(COSTLY_LAUNCH, sweep="Size", size=1))
    text = readme.regenerated(toy.project)
    assert "| 0.50× torch.compile | 0.96× PyTorch (a tie) |" in text
    assert "| Its worst case | 0.50× torch.compile | 0.50× PyTorch |" in text


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda toy: toy.edit(KERNEL, "1024", "2048"), "double.py changed since it was measured"),
        (lambda toy: toy.save(with_failure(toy.measure())), "off by 0.5"),
        (lambda toy: toy.edit("README.md", "double", "dubble"), "no snippet 'dubble'"),
        (lambda toy: toy.edit("README.md", "end of", "and of"), "needs <!-- figures"),
    ],
)
def test_a_fault_is_named_and_the_readme_is_left_alone(toy: Toy, spoil, complaint) -> None:
    toy.write("README.md", OLD)
    spoil(toy)
    before = read_source(toy.root / "README.md")
    with pytest.raises(ProjectError, match=complaint):
        readme.update(toy.project)
    assert read_source(toy.root / "README.md") == before
