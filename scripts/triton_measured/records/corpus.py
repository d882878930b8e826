"""What `check` made of other people's kernels. tests/check/test_corpus.py writes this record."""

from dataclasses import dataclass
from pathlib import Path

from triton_measured.records import storage
from triton_measured.records.project import Project

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Operation:
    library: str  # with its version
    name: str
    launches: int
    complete: int  # traced in full, and compiled
    findings: list[str]  # other than advice, each as the command heads it


@dataclass(frozen=True)
class Corpus:
    triton: str
    card: str
    operations: list[Operation]


def path(project: Project) -> Path:
    return project.results_folder / "corpus.json"


def load(project: Project) -> Corpus:
    return storage.load_single(Corpus, path(project), FORMAT_VERSION, "tests/check/test_corpus.py")


def save(project: Project, corpus: Corpus) -> None:
    storage.save_single(corpus, path(project), FORMAT_VERSION)
