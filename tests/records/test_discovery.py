"""Topics and snippets are found by reading the specs, and a bad spec is named."""

import subprocess
import sys
from pathlib import Path

import pytest

from toy_project import IMPORTS, Toy
from triton_measured import records
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project


def test_topics_and_snippets_are_found(toy: Toy) -> None:
    found = {p: (s.topic, s.role, s.declaration.is_timed) for p, s in toy.project.snippets.items()}
    assert found == {
        "pitfalls/masks/no_mask.py": ("pitfalls-masks", "wrong", False),
        "scale/double.py": ("scale", "copy", True),
        "scale/triple.py": ("scale", "step", False),
    }


def test_no_name_selects_every_topic_and_a_repeated_name_one(toy: Toy) -> None:
    assert [t.name for t in toy.project.select_topics([])] == ["pitfalls-masks", "scale"]
    assert [t.name for t in toy.project.select_topics(["scale", "scale"])] == ["scale"]


@pytest.mark.parametrize(
    "name",
    ["double", "double.py", "scale/double", "./snippets/scale/double.py", r"scale\double.py"],
)
def test_a_snippet_is_found_however_it_is_spelled(toy: Toy, name: str) -> None:
    assert toy.project.find_snippet(name).path == "scale/double.py"


def test_an_ambiguous_name_lists_the_candidates(toy: Toy) -> None:
    toy.write("snippets/other/double.py", "")
    toy.write("snippets/other/spec.py", IMPORTS + 'double = Snippet("double.py", role="step")')
    with pytest.raises(ProjectError, match=r"could be other/double\.py or scale/double\.py"):
        toy.project.find_snippet("double")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("def cases():", "def cases(", "not valid Python"),
        ('"double.py"', '"gone.py"', "gone.py, which does not exist"),
        ('"double.py"', '"triple.py"', "triple.py twice"),
        ('"double.py"', "NAME", "cannot work out NAME"),
        ('"double.py"', "2", "takes a file name"),
        ('["triple.cu"]', '"triple.cu"', "a list"),
        ('role="copy", ', "", "cannot work out 'role'"),
        ("timed=DOUBLE", "timed=sorted(DOUBLE)", "cannot work out sorted"),
        ("timed=DOUBLE", "experiments={}", "declare each experiment as an Experiment"),
        ("from triton_measured.spec import Snippet", "", "import Snippet from"),
        ('"copy"', '"best"', "role is 'best'"),
    ],
)
def test_a_bad_spec_is_named(toy: Toy, old: str, new: str, fault: str) -> None:
    toy.edit("snippets/scale/spec.py", old, new)
    with pytest.raises(ProjectError, match=rf"snippets/scale/spec\.py.*{fault}"):
        toy.project.select_topics([])


@pytest.mark.parametrize("content", [b"def broken(", "# µ".encode("cp1252"), b"x = 1\0"])
def test_an_unreadable_snippet_is_named(toy: Toy, content: bytes) -> None:
    (toy.root / "snippets/scale/double.py").write_bytes(content)
    with pytest.raises(ProjectError, match=r"double\.py"):
        _ = toy.project.find_snippet("double").fingerprints


def test_the_code_works_on_the_checkout_it_belongs_to() -> None:
    assert Project.locate().root == Path(__file__).resolve().parents[2]
    assert not Project.locate().is_bundled


def test_records_imports_with_only_the_standard_library() -> None:
    folder = Path(records.__file__).parent
    modules = ", ".join(f"{records.__name__}.{file.stem}" for file in folder.glob("[a-z]*.py"))
    command = [sys.executable, "-E", "-S", "-c", f"import {modules}"]
    run = subprocess.run(command, cwd=folder.parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
