"""The spec in CONTRIBUTING.md works, and the usual mistakes around it are named."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from toy_project import Toy
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import CPU_ENVIRONMENTS
from triton_measured.records.results import Results
from triton_measured.records.source import read_source
from triton_measured.run.levels import run_level
from triton_measured.run.record import record
from triton_measured.verify.loading import load_subjects

SPEC, FILE = "snippets/double/spec.py", "snippets/double/double.py"
DOUBLE = """
import torch, triton
import triton.language as tl

@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets, mask=offsets < n) * 2, mask=offsets < n)

class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
        return out

    @staticmethod
    def backward(ctx, dy):
        return double(dy)

def double(x):
    dtypes = [torch.float32, torch.float16]
    dtypes += [] if triton.knobs.runtime.interpret else [torch.bfloat16]
    if getattr(x, "dtype", None) not in dtypes:
        raise TypeError("x must be a tensor of floats")
    return Double.apply(x)
"""


@pytest.fixture
def first(tmp_path: Path) -> Toy:
    guide = read_source(Project.locate().root / "CONTRIBUTING.md")
    (example,) = re.findall(r"(?s)```python\n(.*?)```", guide)
    toy = Toy(tmp_path)
    toy.write(SPEC, textwrap.dedent(example))
    toy.write(FILE, DOUBLE)
    return toy


def from_as_needed() -> str:
    """The file started where the guide says. Its backward pass repeats a prepared launch."""
    text = Project.locate().find_snippet("as_needed").text
    for old, new in [
        ("squared_relu", "double"),
        ("tl.where(x <= 0, 0.0, x * x)", "2 * x"),
        ("backward_op(*ctx.saved_tensors, dy)", "double(dy)"),
        ("x.relu().square()", "2 * x"),
    ]:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("text", [DOUBLE, from_as_needed()], ids=["small", "from as_needed"])
def test_the_example_is_recorded_and_then_lacks_only_the_gpu(first: Toy, text) -> None:
    first.write(FILE, text)
    assert record(first.project, first.project.select_topics(["double"])) == 0
    results, snippet = Results(first.project), first.project.find_snippet("double")
    assert {"scripts/gpu-ci" in problem.message for problem in results.problems()} == {True}
    for environment in CPU_ENVIRONMENTS:
        checks = results.evidence(snippet, environment).checks
        assert {check.outcome for check in checks} == {"passed"}
        assert {"transposed x, float16", "sm_90"} <= {check.name for check in checks}


@pytest.mark.parametrize("command", [["check"], ["format", "--check"]])
def test_the_example_passes_our_lint(first: Toy, command) -> None:
    subprocess.run(
        [sys.executable, "-m", "ruff", *command, "--stdin-filename", SPEC],
        input=read_source(first.root / SPEC),
        encoding="utf-8",
        cwd=Project.locate().root,
        check=True,
    )


def test_the_examples_main_case_has_max_autotune(first: Toy) -> None:
    (subject,) = load_subjects(first.project.topics["double"])
    (main,) = subject.spec.timed
    assert "torch.compile, max-autotune" in main.operation.rivals


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        (SPEC, '"double",\n', '"doubel",\n', "launcher='doubel', but double.py has no function"),
        (SPEC, "cases=", "case=", r"(?s)in spec\.py:.*spec\.py\", line \d+.*argument 'case'"),
        (SPEC, "random([2**28])", "random(2**28)", "random takes a list for each tensor"),
        (SPEC, "nbytes", "nbites", r"(?s)useful_bytes=.*no attribute 'nbites'"),
        (SPEC, "timed=", "# timed=", "double.py is a file to copy, so the gallery needs timed="),
        (SPEC, "with_max_autotune(DOUBLE, ", "Operation(", "and rivals= in its Operation"),
        (FILE, "import torch,", "import torhc,", r"(?s)double\.py\", line 2.*named 'torhc'"),
        (FILE, "x = x.contiguous()", "__import__('os').abort()", f"triton-measured check {FILE}"),
    ],
)
def test_a_mistake_is_named_with_none_of_our_own_lines(first, file, old, new, complaint) -> None:
    first.edit(file, old, new)
    with pytest.raises(ProjectError, match=complaint) as raised:
        run_level(first.project, first.project.topics["double"], "interpreted", "3.9")
    assert "triton_measured/" not in str(raised.value)


def test_a_missing_mask_is_reported_and_not_recorded(first: Toy, capsys) -> None:
    first.edit(FILE, ", mask=offsets < n) * 2", ") * 2")
    assert record(first.project, first.project.select_topics(["double"])) == 1
    assert "outside" in capsys.readouterr().out
    assert not first.project.results_folder.exists()


def test_one_error_is_printed_once_however_many_checks_it_fails(first: Toy, capsys) -> None:
    first.edit(FILE, "    x = x.contiguous()", "    raise KeyError('oops')")
    assert record(first.project, first.project.select_topics(["double"])) == 1
    printed = capsys.readouterr().out
    assert printed.count("oops") == len(CPU_ENVIRONMENTS)
    assert re.search(r"and \d+ more checks", printed)


def test_a_folder_with_no_spec_is_told_to_get_one(first: Toy) -> None:
    (first.root / SPEC).unlink()
    with pytest.raises(ProjectError, match=r"snippets/double needs a spec\.py"):
        first.project.select_topics(["double"])
