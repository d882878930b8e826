"""The project works when installed outside its checkout: from a wheel, and from a git URL.

Each install goes into a folder of its own and borrows the dependencies of this environment, so
nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
BUNDLED = ("mkdocs.yml", "docs", "snippets", "results")
CACHES = {"__pycache__", ".ruff_cache"}  # ruff keeps one beside the drivers' ruff.toml
PIP_INSTALL = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation")


def must_run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def command(installed: Path, cwd: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [installed / "bin" / "triton-measured", *arguments],
        env={**os.environ, "PYTHONPATH": str(installed)},
        cwd=cwd,
        capture_output=True,
        text=True,
    )


def files_under(folder: Path, *names: str) -> set[str]:
    found = (path for name in names for path in [folder / name, *(folder / name).rglob("*")])
    files = (path for path in found if path.is_file() and CACHES.isdisjoint(path.parts))
    return {file.relative_to(folder).as_posix() for file in files}


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A repository of the working tree as it is, uncommitted edits included."""
    copy = tmp_path_factory.mktemp("source")
    top_files = (path.name for path in ROOT.iterdir() if path.is_file() and path.name != ".git")
    for name in files_under(ROOT, "scripts", *BUNDLED, *top_files):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    must_run("git", "init", cwd=copy)
    must_run("git", "add", ".", cwd=copy)
    must_run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built from the sdist, as `build` does by default, so that this tests the sdist too."""
    folder = tmp_path_factory.mktemp("dist")
    (source / "snippets/__pycache__").mkdir()
    (source / "snippets/__pycache__/spec.cpython-311.pyc").touch()
    must_run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    target = tmp_path_factory.mktemp("installed")
    must_run(*PIP_INSTALL, "--no-cache-dir", "--target", target, wheel)
    return target


def test_a_git_url_installs_the_very_files_of_the_wheel(
    source: Path, installed: Path, tmp_path: Path
) -> None:
    """So what the other tests show of the wheel holds for both."""
    must_run(*PIP_INSTALL, "--no-cache-dir", "--target", tmp_path, f"git+{source.as_uri()}")
    from_git, from_wheel = (
        {name: (root / name).read_bytes() for name in files_under(root, "triton_measured", "bin")}
        for root in (tmp_path, installed)
    )
    assert "bin/triton-measured" in from_git
    assert {n for n in from_git | from_wheel if from_git.get(n) != from_wheel.get(n)} == set()


def test_the_wheel_bundles_the_site_and_no_caches(source: Path, wheel: Path) -> None:
    prefix = "triton_measured/bundled/"
    with zipfile.ZipFile(wheel) as archive:
        bundled = {n.removeprefix(prefix) for n in archive.namelist() if n.startswith(prefix)}
    assert bundled == files_under(source, *BUNDLED)


def test_an_editable_install_only_points_at_the_checkout(source: Path, tmp_path: Path) -> None:
    must_run(*PIP_INSTALL, "--target", tmp_path, "--editable", source)
    [pointer] = tmp_path.glob("*.pth")
    assert Path(pointer.read_text().strip()) == source / "scripts"
    assert not (tmp_path / "triton_measured").exists()


def test_the_verify_extra_has_the_ranges_of_requirements_txt(wheel: Path) -> None:
    [metadata] = (p for p in zipfile.Path(wheel).iterdir() if p.name.endswith(".dist-info"))
    declared = PathDistribution(metadata).requires or []
    extra = [Requirement(line) for line in declared if "extra == 'verify'" in line]
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    listed = [Requirement(line.split("#")[0]) for line in lines if line[:1].isalpha()]
    assert {r.name: r.specifier for r in extra} == {r.name: r.specifier for r in listed}
    for requirement in (*extra, *listed):
        assert requirement.marker
        assert not requirement.marker.evaluate({"sys_platform": "darwin", "extra": "verify"})


def test_build_writes_the_site_where_it_is_run(installed: Path, tmp_path: Path) -> None:
    before = files_under(installed, "triton_measured")
    done = command(installed, tmp_path, "build")
    assert done.returncode == 0, done.stderr
    assert "Triton, Measured" in (tmp_path / "site/index.html").read_text(encoding="utf-8")
    assert "Mozilla Public License" in (tmp_path / "site/runner/LICENCES.txt").read_text("utf-8")
    with zipfile.ZipFile(tmp_path / "site/runner/site.zip") as python:
        assert files_under(ROOT / "scripts", "triton_measured/browser") <= set(python.namelist())
        assert files_under(ROOT / "docs/practice", "exercises") <= set(python.namelist())
    assert files_under(installed, "triton_measured") == before


def test_copy_writes_a_snippet(installed: Path, source: Path, tmp_path: Path) -> None:
    original = min(p for p in source.glob("snippets/vector_add/*.py") if p.name != "spec.py")
    done = command(installed, tmp_path, "copy", f"vector_add/{original.name}")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / original.name).read_text("utf-8") == original.read_text("utf-8-sig")


def test_verify_checks_a_topic(installed: Path, tmp_path: Path) -> None:
    done = command(installed, tmp_path, "verify", "vector_add")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "vector_add" in done.stdout


@pytest.mark.parametrize("arguments", [["record"], ["import", "gpu-bundle.json"]])
def test_an_installed_copy_is_not_changed(
    installed: Path, tmp_path: Path, arguments: list[str]
) -> None:
    done = command(installed, tmp_path, *arguments)
    assert done.returncode == 1
    assert "this is an installed copy" in done.stderr
