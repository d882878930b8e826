"""What the checker says about slips that could happen in any exercise."""

import pytest
from answers import edited, read
from marking import mark

LOAD = "tl.load(x_ptr + offsets, mask=inside)"
KERNEL_CALL = "copy_kernel[grid](x, out, n, BLOCK=block)"

# The edits to the solution of "copy", the line that is blamed, and words that must be said.
SLIPS = {
    "a syntax error": (("< n", "< n:"), 9, "SyntaxError"),
    "no launcher": (("def launch", "def go"), None, "launch(x, out, block)"),
    "a parameter dropped": ((", block: int", ""), None, "launch(x, out, block)"),
    "a grid that is a number": (("block),)", "block))"), 18, "A grid is a tuple"),
    "an indexed pointer": ((LOAD, "x_ptr[offsets]"), 10, "Line 10 indexes a pointer"),
    "an indexed block": (("x, mask", "x[0], mask"), 11, "Line 11 indexes a pointer"),
    "a reversed block": (("x, mask", "x[::-1], mask"), 11, "Line 11 indexes a pointer"),
    "no brackets": (("< n", "< n & offsets >= 0"), 11, "Line 9 needs brackets"),
    "a copy in the launcher": ((KERNEL_CALL, "out[:] = x"), 18, "only a kernel can"),
    "PyTorch's own copy": ((KERNEL_CALL, "out.copy_(x)"), 18, "only a kernel can"),
    "a view": (("(x, out, n", "(x.flip(0), out, n"), 18, "only a kernel can"),
    "no launch": ((KERNEL_CALL, "pass"), None, "without launching a kernel"),
    "an exit": ((KERNEL_CALL, "raise SystemExit"), 18, "SystemExit"),
    "a wild address": (("x_ptr + offsets", "x_ptr + offsets * 10**7"), 11, "out[1] should be 2"),
    "NumPy changed": (
        ("import triton\n", "import triton, numpy as n; n.abs = n.zeros_like\n", "x, m", "-x, m"),
        11,
        "out[0] should be 1",
    ),
}
OTHERS = {
    "printing": edited("copy", "    inside =", "    print(offsets)\n    inside =", "< n", "<= n"),
    "a flood": edited("copy", "    inside =", "    print('x' * 10**5)\n    inside ="),
    "a harmless and": edited("copy", "< n", "< n and offsets >= 0"),
    "wrong in program 1": edited("copy", "x, mask", "x + tl.program_id(0) % 2, mask"),
    "a tensor of its own": edited(
        "copy",
        KERNEL_CALL,
        "own = torch.empty_like(x); assert own.is_cuda and own.dtype == torch.float32\n"
        f"    {KERNEL_CALL.replace('out', 'own')}; {KERNEL_CALL.replace('(x', '(own')}",
    ),
    "no import of torch": edited("copy", "import torch\n", "", ": torch.Tensor", ""),
    "the solution": read("copy"),
}


@pytest.fixture(scope="module")
def results() -> dict[str, dict]:
    codes = {name: edited("copy", *edits) for name, (edits, _, _) in SLIPS.items()} | OTHERS
    return dict(zip(codes, mark([("copy", code) for code in codes.values()]), strict=True))


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_explained_at_its_line(results, slip):
    _, line, words = SLIPS[slip]
    result = results[slip]
    problem = result["error"] or result["faults"][0]
    assert result["passed"] is False
    assert problem["line"] == line
    assert words in f"{problem['message']} {problem['advice']}"


def test_prints_are_those_of_the_failed_case_and_name_their_program(results):
    assert results["printing"]["output"].splitlines() == [
        "Line 9, program 0: [0 1 2 3 4 5 6 7]",
        "Line 9, program 1: [ 8  9 10 11 12 13 14 15]",
    ]


@pytest.mark.parametrize(
    "name", ["a flood", "a harmless and", "a tensor of its own", "no import of torch"]
)
def test_an_odd_but_right_answer_passes(results, name):
    assert (results[name]["passed"], results[name]["faults"]) == (True, [])
    assert len(results[name]["output"]) < 10_000


def test_a_wrong_value_names_its_program_and_the_picture_opens_there(results):
    result = results["wrong in program 1"]
    [fault] = result["faults"]
    assert fault["message"] == (
        "out[4] should be 5, but is 6. Program 1 wrote it. Wrong elements: 4 of 12."
    )
    assert fault["advice"] == ""
    assert result["cases"][-1]["call"] == "x: fp32[12], out: fp32[12], block=4"
    assert result["pictures"][0]["start"] == {"program": 1, "step": 0}


def test_the_picture_of_a_loop_opens_at_the_step_that_strays():
    [result] = mark([("column_means", edited("column_means", "< n_rows", "<= n_rows"))])
    [picture] = result["pictures"]
    stray = next(each for each in picture["marks"] if "stray" in each)
    assert stray["step"] > 0
    assert picture["start"] == {"program": stray["program"], "step": stray["step"]}


def test_a_pass_says_which_case_is_drawn(results):
    assert results["the solution"]["note"].endswith("one whole block.")
