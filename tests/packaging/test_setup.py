"""scripts/setup takes the Pythons that pyproject.toml names, and refuses the rest in one line.

It runs in an empty folder, on stand-ins that only print a version, so nothing is installed.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tomllib
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
RELEASES = ["2.7", "3.1", *(f"3.{minor}" for minor in range(9, 18))]
SUPPORTED = list(SpecifierSet(PROJECT["requires-python"]).filter(RELEASES))
OTHERS = [release for release in RELEASES if release not in SUPPORTED]
RANGE = f"Python {SUPPORTED[0]} to {SUPPORTED[-1]}"


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/setup", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def pretend_python(path, release):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "Python {release}.2"\n')
    path.chmod(0o755)
    return path


def complaints(checkout, python, goal="site"):
    done = subprocess.run(
        [checkout / "scripts/setup", goal],
        env={**os.environ, "PYTHON": str(python)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    return done.stderr.splitlines()


@pytest.mark.parametrize("release", SUPPORTED)
def test_a_supported_python_is_asked_to_make_the_venv(checkout, release):
    python = pretend_python(checkout / "python", release)
    assert complaints(checkout, python)[0] == "setup: making .venv"


@pytest.mark.parametrize("goal", ["site", "test"])
@pytest.mark.parametrize("release", OTHERS)
def test_another_python_is_refused(checkout, release, goal):
    [line] = complaints(checkout, pretend_python(checkout / "python", release), goal)
    assert f"needs {RANGE}, and python is Python {release}.2; set PYTHON" in line


@pytest.mark.parametrize("goal", ["site", "test"])
def test_a_venv_of_another_python_is_refused_and_kept(checkout, goal):
    old = pretend_python(checkout / ".venv/bin/python", OTHERS[-1])
    [line] = complaints(checkout, pretend_python(checkout / "python", SUPPORTED[0]), goal)
    assert f".venv/bin/python is Python {OTHERS[-1]}.2; delete .venv" in line
    assert old.exists()


def test_a_missing_python_is_refused(checkout):
    [line] = complaints(checkout, checkout / "missing")
    assert "missing is not a Python that runs" in line


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "docs/start/getting-started.md"])
def test_the_documents_state_the_range(page):
    assert RANGE in " ".join((ROOT / page).read_text(encoding="utf-8").split())
