"""The labs run, print what is stored in them, and compile for a GPU."""

import ast
import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

import forks
from triton_measured.check.text import LOCAL_SITE
from triton_measured.labs import jupyter, plain
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.tritons import environment

FOLDER = Project.locate().root / "docs/practice/labs"
LABS = [FOLDER / f"{name}.ipynb" for name in ("first-kernel", "debugging", "tuning")]
each_lab = pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.stem)
each_version = pytest.mark.parametrize("version", TRITON_VERSIONS)


def python(*arguments, version="3.9", interpret=False):
    variables = environment(version, interpret) | {"CUDA_VISIBLE_DEVICES": ""}
    return forks.python(*arguments, env=variables)


def test_every_notebook_is_tested_and_has_the_same_first_cell():
    assert set(FOLDER.glob("*.ipynb")) == set(LABS)
    assert len({plain.cells(lab)[0].source for lab in LABS}) == 1


@each_lab
def test_a_lab_is_plain_python_that_needs_only_torch_triton_and_our_package(lab):
    nbformat.validate(nbformat.read(lab, as_version=4))
    imported = set()
    for cell in plain.cells(lab):
        for node in ast.walk(ast.parse(cell.source, feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    packages = {name.partition(".")[0] for name in imported}
    assert packages - sys.stdlib_module_names == {"torch", "triton", "triton_measured"}


@each_lab
def test_no_timing_or_path_is_stored(lab):
    stored = "".join(cell.output for cell in plain.cells(lab))
    assert "in the interpreter" in stored
    stored = stored.replace(LOCAL_SITE + "pitfalls/wrong-results/", "")
    assert not re.search(r"\d\s*(µs|ms|GB/s)|/\w+/|\.py\b", stored)
    assert '"execution"' not in lab.read_text(encoding="utf-8")  # Jupyter's own time stamps


@each_lab
def test_the_reader_has_something_to_solve(lab):
    *_, starter, solution = plain.cells(lab)
    assert "Not yet." in starter.output
    assert solution.is_solution


@each_version
@each_lab
def test_in_jupyter_a_lab_prints_what_is_stored(lab, version):
    """If this fails after an edit, run `python -m triton_measured.labs record`."""
    set_up, *others = plain.cells(lab)
    cells = [set_up, *others[:2], set_up, *others[2:]]  # a reader may run the first cell again
    notebook = new_notebook(cells=[new_code_cell(cell.source) for cell in cells])
    jupyter.execute(notebook, version)

    for cell, ran in zip(cells, notebook.cells, strict=True):
        assert [output for output in ran.outputs if output.get("name") != "stdout"] == []
        printed = "".join(output.text for output in ran.outputs)
        if cell.is_solution:
            assert printed.endswith(plain.SOLVED)
        else:
            expected = cell.output.replace(f"Triton {jupyter.RECORDED_ON}.", f"Triton {version}.")
            assert printed == expected, cell.name


@pytest.mark.parametrize(("version", "target"), [("3.6", "sm_90"), ("3.9", "sm_86")])
@each_lab
def test_the_gpu_branch_runs_and_every_kernel_compiles(lab, version, target):
    done = python(Path(__file__).with_name("pretend_gpu.py"), lab, target, version=version)
    assert done.returncode == 0, done.stderr
    code = "\n".join(cell.source for cell in plain.cells(lab))
    assert set(done.stdout.split()) == set(re.findall(r"@triton.jit\ndef (\w+)", code))
    assert "No timings" not in done.stderr
    assert ("GB/s" in done.stderr) == (lab.stem == "tuning")
    assert ("must be a power of 2" in done.stderr) == (lab.stem == "first-kernel")


def first_cell_on(card, capability, before="", interpret=False):
    """Runs it twice, as a reader might."""
    pretend = (
        "import torch\n"
        "torch.cuda.is_available = lambda: True\n"
        f"torch.cuda.get_device_name = lambda: {card!r}\n"
        f"torch.cuda.get_device_capability = lambda: {capability}\n"
    )
    cell = f"{plain.cells(LABS[0])[0].source}\nprint(DEVICE)\n"
    return python("-c", pretend + before + 2 * cell, interpret=interpret)


@pytest.mark.parametrize(
    ("card", "capability", "asked", "says", "device"),
    [
        ("Tesla T4", (7, 5), False, "the Tesla T4 is sm_75, and Triton needs sm_80", "cpu"),
        ("A100", (8, 0), False, "on the A100", "cuda"),
        ("A100", (8, 0), True, "TRITON_INTERPRET asks for it", "cpu"),
    ],
)
def test_the_first_cell_chooses_and_says_why(card, capability, asked, says, device):
    done = first_cell_on(card, capability, interpret=asked)
    assert done.stdout.count(f"{says}.\n{device}\n") == 2, done.stdout + done.stderr


def test_the_first_cell_notices_that_it_is_too_late_to_choose():
    done = first_cell_on("Tesla T4", (7, 5), before="import triton\n")
    assert "RuntimeError: Triton was already imported in the other mode" in done.stderr


def test_the_plain_runner_needs_no_jupyter():
    script = (
        "import runpy, sys\n"
        "sys.modules.update(IPython=None, nbformat=None, nbclient=None, mkdocs=None)\n"
        "runpy.run_module('triton_measured.labs', run_name='__main__')"
    )
    done = python("-c", script, "run", "first-kernel")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("first-kernel: passed\n")


def test_the_plain_runner_reports_a_changed_output_and_a_failed_solution(tmp_path):
    def code(source, stored, *tags):
        outputs = [{"text": [stored]}]
        return {
            "cell_type": "code",
            "source": source,
            "outputs": outputs,
            "metadata": {"tags": tags},
        }

    solution = "```python\nprint('Not yet.')\n```"
    cells = [
        code("n = 1; print(n)", "1\n"),
        code("print(n + 1)", "3\n"),
        code("print(n + 1)", "3\n", "varies"),
        {"cell_type": "markdown", "source": solution, "metadata": {"tags": ["solution"]}},
    ]
    (tmp_path / "lab.ipynb").write_text(json.dumps({"cells": cells}))
    assert plain.run(tmp_path / "lab.ipynb") == [
        "lab, cell 2: not the stored output\n- 3\n+ 2",
        "lab, cell 4: the solution fails",
    ]


@pytest.mark.parametrize("source", ["1 / 0", "import warnings; warnings.warn('careful')"])
def test_a_lab_that_fails_or_warns_is_not_recorded(tmp_path, source):
    lab = tmp_path / "lab.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell(source)]), lab)
    before = lab.read_bytes()
    with pytest.raises(ProjectError, match=r"lab\.ipynb"):
        jupyter.record(lab)
    assert lab.read_bytes() == before
