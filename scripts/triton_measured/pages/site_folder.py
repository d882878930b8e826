"""The folder that a site is built into, which may also hold its owner's files, such as a CNAME.

Each build lists what it wrote. The next replaces or deletes only files that are still as listed.
"""

import contextlib
import filecmp
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from triton_measured.records.errors import ProjectError

MANIFEST = ".triton-measured-site"  # JSON: each file's path in the folder → its SHA-256


def files_in(folder: Path) -> set[str]:
    """Leaves out the manifest, links, and whatever lies behind a link."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    files = (path for path in paths if path.is_file() and not path.is_symlink())
    return {file.relative_to(folder).as_posix() for file in files} - {MANIFEST}


def write_manifest(folder: Path, names: Iterable[str]) -> None:
    digests = {name: _digest(folder / name) for name in sorted(names)}
    (folder / MANIFEST).write_text(json.dumps(digests, indent=1) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, str]:
    """Refuses a folder whose files cannot be told from its owner's."""
    if not folder.exists() or not any(folder.iterdir()):
        return {}
    with contextlib.suppress(FileNotFoundError, ValueError):
        if isinstance(digests := json.loads((folder / MANIFEST).read_bytes()), dict):
            return digests
    raise ProjectError(
        f"{folder} is not empty, and no build has listed its files there; "
        "name another folder, or empty this one and put your own files back after the build"
    )


def install(draft: Path, folder: Path) -> None:
    """Bring a finished build into `folder`, whose path has no link in it, or change nothing."""
    listed, new = read_manifest(folder), files_in(draft)
    old = {n for n in files_in(folder) if n in listed and _digest(folder / n) == listed[n]}
    if clashes := {path for name in new - old for path in _in_the_way(name, draft, folder, old)}:
        lines = "".join(f"\n  {path}" for path in sorted(clashes))
        raise ProjectError(
            "the site would replace these, which were added or changed since the last build; "
            f"move them away, or name another folder:{lines}"
        )
    folder.mkdir(parents=True, exist_ok=True)
    # Copied beside their places first, so that a full disk leaves the old site whole.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        staged = shutil.copytree(draft, Path(scratch, "site"))
        for name in old - new:
            (folder / name).unlink()
            with contextlib.suppress(OSError):  # raised by a folder that is not empty
                os.removedirs((folder / name).parent)
        for name in [*new, MANIFEST]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(folder / name)


def _in_the_way(name: str, draft: Path, folder: Path, old: set[str]) -> Iterator[Path]:
    for parent in Path(name).parents:
        path = folder / parent
        if path.is_symlink() or (path.is_file() and parent.as_posix() not in old):
            yield path
            return
    path = folder / name
    if path.is_symlink() or (path.exists() and not filecmp.cmp(path, draft / name, shallow=False)):
        yield path


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
