"""A project whose kernels are plain PyTorch, and processes in which the CPU stands in for a GPU."""

import sys
from pathlib import Path

import pytest

from toy_project import Toy
from triton_measured.records.project import Project
from triton_measured.run import __main__ as command
from triton_measured.run import job

SPEC = """\
from triton_measured.spec import Case, Operation, Snippet, Timed, eager, random

def absent():
    raise ImportError

RIVALS = {"PyTorch": eager(lambda x: x * 2), "Liger": lambda: lambda x: 2 * x}
DOUBLE = Operation(lambda x: x * 2, RIVALS, lambda x: 2 * x.nbytes)
CASES = [Case("ragged", random([5])), Case("short", random([2]))]
TIMED = [
    Timed("NAME", "plain", random([8])),
    Timed("NAME-train", "with a gradient", random([8]), backward=True),
    Timed("NAME-9", "swept", random([9]), sweep="Length", size=9),
]
a = Snippet("a.py", role="example", launcher="f", operation=DOUBLE, cases=CASES, timed=TIMED)
b = Snippet("b.py", role="ROLE", launcher="f", operation=DOUBLE, cases=CASES, timed=TIMED)
"""


class Card(Toy):
    def add(self, name, expression="x + x", role="example"):
        code = f"import torch\n\ndef f(x):\n    return {expression}\n"
        self.write(f"snippets/{name}/spec.py", SPEC.replace("NAME", name).replace("ROLE", role))
        self.write(f"snippets/{name}/a.py", code)
        self.write(f"snippets/{name}/b.py", code)

    @property
    def output(self):
        return self.root / "bundle.json"

    def gpu_ci(self, *words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["gpu-ci", *words, "--output", str(self.output)])
            return command.main()


@pytest.fixture
def card(tmp_path, monkeypatch):
    project = Card(tmp_path / "project")
    monkeypatch.setattr(Project, "locate", lambda: project.project)
    monkeypatch.setattr(job, "PRELOADED", ["pretend_card"])
    monkeypatch.setenv("PYTEST_ADDOPTS", "--benchmark-disable")  # which must not reach the job
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    return project
