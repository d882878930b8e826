"""What `check` and `assert_matches` said of files that stand for a reader's own."""

from dataclasses import dataclass
from pathlib import Path

from triton_measured.records import storage
from triton_measured.records.project import Project

FORMAT_VERSION = 1
REMEDY = "PYTHONPATH=tests python tests/testing/own_record.py"


@dataclass(frozen=True)
class OwnKernels:
    triton: str
    printed: dict[str, str]  # by command, for the lesson
    catches: dict[str, dict[str, str]]  # wrong file → each column that catches it → how


def path(project: Project) -> Path:
    return project.results_folder / "own-kernels.json"


def load(project: Project) -> OwnKernels:
    return storage.load_single(OwnKernels, path(project), FORMAT_VERSION, REMEDY)


def save(project: Project, record: OwnKernels) -> None:
    storage.save_single(record, path(project), FORMAT_VERSION)
