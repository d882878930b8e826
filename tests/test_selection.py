"""The quick tests leave out only what a change cannot have broken."""

import subprocess

import pytest

import selection
from selection import COVERS, ROOT, changed_files, is_needed

CHECKS = "tests/snippets/test_cpu_evidence.py::test_checks_pass_and_match_the_record[swiglu-3.9]"
SWIGLU = {"folder": "snippets/swiglu", "record": "results/cpu-triton-3.9/swiglu.json"}


@pytest.mark.parametrize(
    ("file", "needed"),
    [
        ("snippets/swiglu/spec.py", True),
        ("results/cpu-triton-3.9/swiglu.json", True),
        ("tests/snippets/test_cpu_evidence.py", True),
        ("requirements-dev.txt", True),
        ("snippets/swiglu_2/spec.py", False),
        ("docs/index.md", False),
    ],
)
def test_a_topics_checks_run_when_it_changes(file, needed):
    assert is_needed(CHECKS, SWIGLU, [file]) == needed


def test_a_test_that_is_not_listed_always_runs():
    assert is_needed("tests/pages/test_quiz.py::test_anything", {}, [])


@pytest.mark.parametrize("start", COVERS)
def test_the_table_names_what_exists(start):
    file, _, function = start.partition("::")
    found = [path for path in ROOT.glob("tests/*/*.py") if f"/tests/{file}" in path.as_posix()]
    assert any(f"def {function}" in path.read_text(encoding="utf-8") for path in found)
    assert all((ROOT / path).exists() for path in COVERS[start] or () if "{" not in path)


def test_a_change_is_anything_since_the_branch_left_main(tmp_path, monkeypatch):
    def commit(name):
        (tmp_path / name).write_text(name)
        git("add", name)
        git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", name)

    def git(*words):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)

    monkeypatch.setattr(selection, "ROOT", tmp_path)
    assert changed_files(None) is None
    git("init", "-b", "main")
    commit("old.py")
    git("switch", "-c", "work")
    commit("committed µ.py")
    (tmp_path / "new.py").touch()
    assert changed_files(None) == ["committed µ.py", "new.py"]
    assert changed_files("HEAD") == ["new.py"]
    with pytest.raises(ValueError, match="no commit 'nothing'"):
        changed_files("nothing")
