"""A file for some cards only must refuse the others, and is never shown as passing on them."""

from triton_measured.records.project import Project
from triton_measured.run.levels import run_level
from triton_measured.spec import prepared

SNIPPET = """
import torch, triton
import triton.language as tl

@triton.jit
def kernel(x_ptr, out_ptr):
    tl.store(out_ptr, tl.load(x_ptr))

def first(x):
    if torch.cuda.get_device_properties(0).major < 9:  # which lets Blackwell and AMD through
        raise ValueError("x must be on Hopper")
    out = torch.empty_like(x)
    kernel[(1,)](x, out)
    return out
"""
SPEC = """
from triton_measured.spec import Case, Needs, Operation, Snippet, random

HOPPER = Needs("Hopper", lambda capability: capability == (9, 0), interpreter=False)
one = Snippet(
    "first.py", role="example", launcher="first", operation=Operation(abs), needs=HOPPER,
    cases=[Case("one", random([1]))],
)
"""


def test_other_cards_must_be_refused_and_the_interpreter_is_skipped(tmp_path):
    folder = tmp_path / "snippets/first"
    folder.mkdir(parents=True)
    (folder / "first.py").write_text(SNIPPET)
    (folder / "spec.py").write_text(SPEC)
    project = Project(tmp_path)

    def outcomes(level):
        (evidence,) = run_level(project, project.topics["first"], level, "3.9")[1].values()
        return {check.name: check.outcome for check in evidence.checks}

    assert outcomes("interpreted") == {"self-check": "skipped"}
    assert outcomes("compiled") == {
        "sm_80": "refused",
        "sm_86": "refused",
        "sm_90": "passed",
        "sm_100": "failed",
        "gfx942": "failed",
    }


def test_a_prepared_rival_is_set_up_once_for_each_contest():
    set_ups = []

    def prepare(x, power):
        set_ups.append(x)
        return lambda: x**power

    build = prepared(prepare)
    first, second = build(), build()
    assert [first(2, power=3), first(2, power=3), second(3, power=2)] == [8, 8, 9]
    assert set_ups == [2, 3]
