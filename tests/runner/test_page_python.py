"""The page's Python, run on plain CPython: errors, refusals, faults and isolation.

These scripts use the first release's arrays, as readers' drafts and links still do.
"""

import pytest

from triton_measured.records.project import Project
from triton_measured.runtime.local import run_python, run_requests

COPY = """\
import numpy as np
import triton
import triton.language as tl
from triton_measured.browser.arrays import *
@triton.jit
def twice(x):
    return x + x
@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0)
    tl.store(out_ptr + offsets, twice(x), mask=offsets < n)
x, out = arange(6), empty(6)
kernel[(2,)](x, out, 6, BLOCK=4)
print(out.tolist())
"""
DOUBLED = "[0.0, 2.0, 4.0, 6.0, 8.0, 10.0]\n"


def edited(old, new):
    assert old in COPY
    return COPY.replace(old, new)


# The code, the line to blame, and words of the message or the advice.
ERRORS = {
    "syntax": (edited("return x + x", "return x +"), 7, "SyntaxError"),
    "in the kernel": (edited("arange(0, BLOCK)", "arange(0, 3)"), 10, "power of 2"),
    "in a function that it calls": (edited("x + x", "x + y"), 7, "NameError"),
    "in Triton's library": (edited("twice(x),", "tl.sum(x, axis=3),"), 12, "axis 3"),
    "in the driver": (edited("print(out", "print(oops"), 15, "NameError"),
    "a missing argument": (edited(", BLOCK=4", ""), 14, "BLOCK"),
    "no grid": (edited("[(2,)]", ""), 14, "Launch it with a grid"),
    "no decorator": (edited("@triton.jit\ndef kernel", "\ndef kernel"), 14, "put @triton.jit"),
    "a grid that is a number": (edited("(2,)", "3"), 14, "Write (3,), with the comma"),
    "a function that gives one": (edited("(2,)", "lambda _: 3"), 14, "Write (3,), with the comma"),
    "a grid of floats": (edited("(2,)", "(6 / 4,)"), 14, "triton.cdiv"),
    "if on a block": (edited("return x + x", "if x < 0: x = -x"), 7, "a block of 4 values"),
    "while on a block": (edited("return x + x", "while x < 0: x = -x"), 7, "a block of 4 values"),
    "a choice by a block": (edited("x + x", "x if x > 0 else -x"), 7, "use tl.where"),
    "no return": (edited("return x + x", "x + x"), 12, "lack a return"),
    "a plain array": (edited("arange(6)", "np.arange(6.0)"), 14, "x_ptr is a plain NumPy array"),
    "a reversed view": (edited("arange(6)", "arange(6)[::-1]"), 14, "negative stride"),
    "Triton's dtype": (edited("empty(6)", "empty(6, tl.float32)"), 13, "NumPy's dtypes"),
    "another package": ("import pandas", 1, "can install nothing"),
    "a huge grid": (edited("(2,)", "(2**20, 2**10)"), 14, "1,073,741,824 programs"),
    "huge blocks": (edited("BLOCK=4", "BLOCK=2**20").replace("(2,)", "(9,)"), 11, "too large"),
    "a huge tensor": (edited("empty(6)", "empty(2**60)"), 13, "more memory"),
    "a flood": ("while True:\n  try: print(1)\n  except Exception: pass", 2, "20,000 characters"),
    "a huge message": ("raise ValueError('x' * 10**6)", 1, "ValueError: xxx"),
    "a failing exit": ("raise SystemExit('no')", 1, "SystemExit: no"),
    "a null character": ("\0", None, "null bytes"),
}
# The code, and the kind, line and words of a fault.
FAULTS = {
    "stray": (edited("(x), mask=offsets < n", "(x)"), "out-of-bounds", 12,
              "1 writes out_ptr at offset 6"),
    "race": (edited("out_ptr + offsets", "out_ptr + offsets % 4"), "race", 12, "program 0"),
    "a short grid": (edited("(2,)", "(1,)"), "unwritten", 12, "out_ptr at offset 4"),
    "no store": (edited("tl.store(", "dict(a=1) or max("), "unwritten", 9, "out_ptr at offset 0"),
}  # fmt: skip
# Other ways to double, which the interpreter alone refuses or gets wrong.
LIBDEVICE = "from triton.language.extra import libdevice\n"
AS_COMPILED = {
    "libdevice": LIBDEVICE + edited("x + x", "libdevice.rint(x + x + 0.25)"),
    "CUDA's libdevice": edited("x + x", "tl.extra.cuda.libdevice.rint(x + x + 0.25)"),
    "bf16 arithmetic": edited("x + x", "x.to(tl.bfloat16) + x.to(tl.bfloat16)"),
    "bf16 tensors": "import torch\n"
    + edited("arange(6), empty(6)", "torch.arange(6).bfloat16(), torch.empty(6).bfloat16()"),
    "a float argument": edited("out, 6", "out, 6.0").replace("< n", "< n.to(tl.int32)"),
    "and on masks": edited("(x), mask=offsets < n", "(x), mask=offsets < n and offsets >= 0"),
    "if on a scalar": edited("return x + x", "return x + x if tl.min(x) >= 0 else x"),
    "a grid that is a list": edited("(2,)", "[2]"),
}
VANDAL = """\
import builtins, os, sys
import numpy as np
import triton.language as tl
from triton_measured.browser import arrays
secret = tl.secret = builtins.secret = 1
os.environ["SECRET"] = "1"
open("mine.py", "w").write("")
sys.path.insert(0, os.getcwd())
import mine
arrays.randn(5), np.random.rand(5)
np.set_printoptions(precision=1)
tl.load = tl.tensor.__add__ = arrays.Tensor.stride = np.zeros = builtins.len = sys.stdout = None
"""
WITNESS = """\
import os, sys
import numpy as np
import triton.language as tl
from triton_measured.browser.arrays import randn
print(randn(2), np.random.rand(2), os.listdir(), "SECRET" in os.environ, "mine" in sys.modules)
print(hasattr(tl, "secret"))
secret
"""
RUNS = {
    "first witness": WITNESS,
    "copy": COPY,
    **AS_COMPILED,
    **{name: case[0] for name, case in (ERRORS | FAULTS).items()},
    "many launches": COPY + "for _ in range(5): kernel[(2,)](x, out, 6, BLOCK=4)",
    "many programs": edited("(2,)", "(501,)"),
    "a clean exit": COPY + "raise SystemExit",
    "other line endings": "\ufeff" + COPY.replace("\n", "\r\n"),
    "an edit of the same length": edited("x + x", "x * x"),
    "vandal": VANDAL,
    "second witness": WITNESS,
    "copy again": COPY,
}


@pytest.fixture(scope="module")
def results():
    answers = run_requests(Project.locate(), [(code, {}) for code in RUNS.values()])
    return dict(zip(RUNS, answers, strict=True))


@pytest.mark.parametrize("name", ["copy", "a clean exit", "other line endings"])
def test_a_right_kernel_prints_and_is_drawn(results, name):
    result = results[name]
    assert (result["output"], result["error"], result["faults"]) == (DOUBLED, None, [])
    [picture] = result["pictures"]
    assert picture["programs"] == ["Program 0", "Program 1"]
    assert picture["code"]["11"].startswith("x = tl.load(")


@pytest.mark.parametrize("name", AS_COMPILED)
def test_a_kernel_means_what_it_does_when_compiled(results, name):
    result = results[name]
    assert (result["output"], result["error"], result["faults"]) == (DOUBLED, None, [])


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_names_the_readers_line(results, name):
    _, line, words = ERRORS[name]
    error = results[name]["error"]
    assert words in f"{error['message']} {error['advice']}"
    assert error["line"] == line
    assert len(error["message"]) + len(results[name]["output"]) < 25_000


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(results, name):
    _, kind, line, words = FAULTS[name]
    assert results[name]["error"] is None
    [fault] = (fault for fault in results[name]["faults"] if fault["kind"] == kind)
    assert fault["line"] == line
    assert words in fault["message"]


def test_a_note_says_what_was_skipped_or_not_drawn(results):
    assert "were skipped" in results["stray"]["note"]
    assert [picture["launch"] for picture in results["many launches"]["pictures"]] == [1, 2, 3, 4]
    assert "not drawn: 2." in results["many launches"]["note"]
    assert results["many programs"]["pictures"] == []
    assert "not drawn: 1." in results["many programs"]["note"]


def test_no_run_leaves_a_trace_in_the_next(results):
    assert results["an edit of the same length"]["output"] == "[0.0, 1.0, 4.0, 9.0, 16.0, 25.0]\n"
    assert results["first witness"]["error"]["message"].startswith("NameError")
    assert results["second witness"] == results["first witness"]
    assert results["copy again"] == results["copy"]


def test_another_entry_point_gets_the_code_and_the_request():
    script = """
from triton_measured.browser.worker import handle
def echo(code, request):
    print(code)
    return {"size": request["size"]}
print(handle("hello", '{"entry": "__main__:echo", "size": 3}'))
"""
    printed = run_python(Project.locate(), script)
    assert printed == '{"error": null, "size": 3, "output": "hello\\n"}\n'


def test_a_kernel_sees_every_view_as_numpy_does():
    script = """
import numpy as np, triton, triton.language as tl
from triton_measured.browser import arrays, interpreter

@triton.jit
def move(x_ptr, out_ptr, n_rows, n_cols, x_row, x_col, out_row, out_col):
    rows, cols = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    inside = (rows < n_rows) & (cols < n_cols)
    x = tl.load(x_ptr + rows * x_row + cols * x_col, mask=inside)
    tl.store(out_ptr + rows * out_row + cols * out_col, x, mask=inside)

random = np.random.default_rng(0)
with interpreter.adapted():
    for _ in range(200):
        dtype = random.choice(["bool", "int8", "int32", "int64", "float16", "float32", "float64"])
        top, left, down, across = random.integers(1, 4, 4).tolist()
        view = lambda a, turn=random.integers(2): (a.T if turn else a)[top::down, left::across]
        x = view(arrays.tensor(random.integers(0, 3, (7, 8)), dtype))
        x = [x, x.copy("F"), x + x, np.broadcast_to(x[:1], x.shape, subok=True)][random.integers(4)]
        out, expected = arrays.zeros((7, 8), dtype), np.zeros((7, 8), dtype)
        move[(1,)](x, view(out), *x.shape, *x.stride(), *view(out).stride())
        view(expected)[...] = x
        print(np.array_equal(out, expected))
"""
    assert run_python(Project.locate(), script).split() == ["True"] * 200
