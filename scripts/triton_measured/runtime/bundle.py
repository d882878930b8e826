"""The Python that the worker imports, apart from NumPy: Triton's own files, and ours."""

import re
from pathlib import Path

from triton_measured.records.project import Project
from triton_measured.runtime import pins
from triton_measured.runtime.archives import Members, unpack
from triton_measured.runtime.downloads import fetch

_PACKAGE = Path(__file__).resolve().parent.parent
BROWSER = _PACKAGE / "browser"
EXERCISES = "docs/practice/exercises"
_STAND_IN = b"from triton_measured.browser import native\n\nnative.install()\n"
_TORCH = b"import sys\nfrom triton_measured.browser.torch import MODULES\nsys.modules |= MODULES\n"
_IMPORT = re.compile(r"^ *from (triton_measured[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def triton() -> Members:
    """Triton's sources, unedited, with stand-ins for its compiled module and CUDA's libdevice."""
    return unpack(fetch(pins.TRITON)) | {
        "triton/_C/__init__.py": _STAND_IN,
        "triton/language/extra/cuda/__init__.py": b"from . import libdevice\n",
        "triton/language/extra/cuda/libdevice.py": b"from ..libdevice import *\n",
    }


def ours(project: Project) -> Members:
    """All of `browser/` and of the package `exercises`, and the modules of ours they import."""
    exercises = project.root / EXERCISES
    members = _files(BROWSER, _PACKAGE.parent) | _files(exercises, exercises.parent)
    unread = [name for name in members if name.endswith(".py")]
    while unread:
        for name in _imported_by(members[unread.pop()].decode()) - members.keys():
            members[name] = (_PACKAGE.parent / name).read_bytes()
            unread.append(name)
    return members | {"torch.py": _TORCH}


def _files(folder: Path, root: Path) -> Members:
    files = (f for f in folder.rglob("*") if f.is_file() and "__pycache__" not in f.parts)
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def _imported_by(source: str) -> set[str]:
    """Files of this package, with the `__init__.py` of each folder on the way to them."""
    candidates = set()
    for module, names in _IMPORT.findall(source):
        for name in re.findall(r"\w+", names):
            parts = [*module.split("."), name]
            stems = ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
            candidates |= {stem + end for stem in stems for end in (".py", "/__init__.py")}
    return {name for name in candidates if (_PACKAGE.parent / name).is_file()}
