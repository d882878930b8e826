"""A build replaces and deletes only what an earlier one wrote."""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from toy_project import Toy
from triton_measured.pages.site_folder import MANIFEST, files_in, install, write_manifest
from triton_measured.records.errors import ProjectError

FIRST = {"index.html": "one", "old/index.html": "one", "old/deep/index.html": "one"}


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        Toy(folder).write(name, text)


def contents(folder: Path) -> dict[str, str]:
    return {name: (folder / name).read_text() for name in files_in(folder)}


def build(folder: Path, files: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as draft:
        write(Path(draft), files)
        write_manifest(Path(draft), files)
        install(Path(draft), folder)


def clashes(folder: Path, files: dict[str, str]) -> list[str]:
    before = contents(folder.parent)
    with pytest.raises(ProjectError, match="added or changed") as refusal:
        build(folder, files)
    assert contents(folder.parent) == before
    return [line.removeprefix(f"  {folder}/") for line in str(refusal.value).splitlines()[1:]]


@pytest.fixture
def out(tmp_path: Path) -> Path:
    build(tmp_path / "out", FIRST)
    return tmp_path / "out"


def test_added_and_edited_files_outlast_the_pages_beside_them(out):
    mine = {"CNAME": "mine", "old/notes.txt": "mine", "old/index.html": "edited"}
    write(out, mine)
    for text in ("two", "three"):
        build(out, {"index.html": text})
        assert contents(out) == {"index.html": text} | mine
    assert not (out / "old/deep").exists()


def test_everything_in_the_way_is_named(out):
    write(out, {"index.html": "edited", "robots.txt": "mine", "new": "mine", "a.css/b": "mine"})
    (out / "link.html").symlink_to("absent")
    names = ["index.html", "robots.txt", "new/index.html", "a.css", "link.html", "free.html"]
    found = clashes(out, dict.fromkeys(names, "two"))
    assert found == ["a.css", "index.html", "link.html", "new", "robots.txt"]


def test_a_file_that_is_already_right_is_not_in_the_way(out):
    write(out, {"CNAME": "mine"})
    build(out, {"CNAME": "mine"})
    assert contents(out) == {"CNAME": "mine"}


def test_nothing_behind_a_link_is_written_or_deleted(out):
    moved = (out / "old").rename(out.parent / "moved")
    (out / "old").symlink_to(moved)
    assert clashes(out, {"old/index.html": "two"}) == ["old"]
    build(out, {"index.html": "two"})
    assert contents(moved) == {"index.html": "one", "deep/index.html": "one"}


@pytest.mark.parametrize("manifest", ["", "[]"])
def test_a_build_that_listed_no_files_is_left_alone(out, manifest):
    write(out, {MANIFEST: manifest, "CNAME": "mine"})
    with pytest.raises(ProjectError, match="no build has listed its files"):
        build(out, {"index.html": "two"})
    assert contents(out) == FIRST | {"CNAME": "mine"}


def test_a_full_disk_leaves_the_old_site_whole(out):
    with mock.patch.object(shutil, "copyfile", side_effect=OSError("No space left")):
        with pytest.raises(OSError, match="No space left"):
            build(out, {"index.html": "two"})
        assert contents(out) == FIRST
