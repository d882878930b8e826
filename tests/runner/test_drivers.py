"""The programs that pages offer to run: their recorded runs, and the edits that pages suggest."""

import re
import shlex

import pytest

from triton_measured.pages import drivers
from triton_measured.records.project import Project
from triton_measured.runtime.local import run_requests

PROJECT = Project.locate()
RUNNERS = [
    shlex.split(arguments)
    for page in sorted((PROJECT.root / "docs").rglob("*.md"))
    if page.name != "directives.md"
    for arguments in re.findall(r"^ *::: run (.*)", page.read_text("utf-8"), re.MULTILINE)
]
EDITS = [
    (name, old, new)
    for name, suggestion in RUNNERS
    for old, new in re.findall(r"[Cc]hange `([^`]+)` to `([^`]+)`", suggestion)
]
# What a page says will go wrong after an edit. After any other edit, nothing may.
COMPLAINTS = {
    ("add_minimal", "offsets <= n"): "out-of-bounds",
    ("add_scaled", "6, 2.0, 6"): "power of 2",
    ("attention_one_pass", "out"): "not close",
    ("block_pointer", "x_ptr + offsets, mask=offsets < n"): "removed",  # until its line is deleted
    ("copy_blocks", 'n // arguments["BLOCK"]'): "unwritten",
    ("copy_blocks", "x"): "out-of-bounds",
    ("copy_descriptors", "6, 11, 8"): "16 bytes",
    ("cumsum_chain", 'sem="relaxed"'): "race",
    ("gated_residual", "tl.sigmoid(1.702 * x)"): "not close",
    ("label_out_of_range", "[1, 3]"): "out-of-bounds",
    ("program_ids", "1"): "unwritten",
    ("reduce_axes", "x"): "not close",
    ("sum_across_programs", "partials_ptr"): "race",
}
# What an edit must newly print, where its page promises a mended or a spoiled result.
PRINTS = {
    "autotune_atomics": "first  call: a sum of 4 ones gives 4",
    "crossed_boundary": "outputs: [1.0, 1.0, 1.0, 20.0, 20.0, 300.0, 300.0, 300.0]",
    "decay_as_ratio": "0.2, the last output is 0.31",
    "delta_recurrent": "[8.0, 4.0, 3.0]",
    "dropped_tail": "96 ones gives 96",
    "expanded_gradient": "[2.0, 2.0, 2.0, 2.0]",
    "fp16_accumulator": "gives  260; PyTorch  260",
    "fp16_overflow": "add up to 65536",
    "hidden_tile": "window of 12. Queries that give NaN: []",
    "ignored_strides": "Triton:  [[0.0, 3.0], [3.0, 6.0]]",
    "index_for_position": "by itself: [0.071, 0.997]",
    "int8_simple": "[0.0, -0.787, 0.0, 100.0]",
    "leaking_halo": "hundreds:   [1.0, 2.0, 3.0, 3.0]",
    "matmul_tiles": "matches PyTorch: False",
    "naive_variance": "11.0]       is  0.25",
    "no_maximum": "100.0]  gives 0.3333",
    "no_other": "-6.0] is -4.0",
    "padding_as_token": "top_k = 2: [3.0, 3.0]",
    "padding_wins": "length 4: [1.386, 0.0]",
    "partial_delta": "Triton:  tensor([ 0.0462, -0.0512",
    "program_ids": "2147483647",
    "repeated_sink": "parts of 2 keys: 8.00",
    "same_noise": "lowest 1.04",
    "scale_across": "[[3.0, 3.0], [5.0, 5.0]]",
    "signed_shift": "5, 6, 7]",
    "stale_slots": "nan: [2.0, 3.0]",
    "tanh_overflow": "Triton:  [-0.159, 0.841, 10.0, 11.0]",
    "unshifted_gate": "db = [0.0, 0.0, 1.0, 1.0]",
    "wide_row": "is 1500",
    "wrapped_code": "8.5] comes back as [1.0, -3.0, 7.9375]",
    "zero_padding": "-9.0]     gives 0.3333",
    "zero_under_max": "is -1.0",
}


def complaints(result):
    error = [result["error"]["message"]] if result["error"] else []
    return " ".join(error + [fault["kind"] for fault in result["faults"]])


@pytest.fixture(scope="module")
def after_edit():
    codes = [drivers.program(PROJECT, name).code.replace(old, new) for name, old, new in EDITS]
    return dict(zip(EDITS, run_requests(PROJECT, [(code, {}) for code in codes]), strict=True))


def test_the_recorded_runs_are_what_the_programs_do_now():
    assert drivers.recorded(PROJECT) == drivers.run_all(PROJECT), "triton-measured record --drivers"


def test_every_program_is_on_a_page_with_an_edit_to_try():
    assert {name for name, *_ in EDITS} == set(drivers.names(PROJECT))


def test_only_a_wrong_snippet_has_a_complaint():
    for name, result in drivers.recorded(PROJECT).items():
        if drivers.program(PROJECT, name).snippet.role != "wrong":
            assert complaints(result) == "", name
            assert "False" not in result["output"], name


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: f"{edit[0]}: {edit[2]}")
def test_a_suggested_edit_does_what_its_page_says(after_edit, edit):
    name, old, new = edit
    assert drivers.program(PROJECT, name).code.count(old) == 1
    if (name, new) in COMPLAINTS:
        assert COMPLAINTS[name, new] in complaints(after_edit[edit])
    else:
        assert complaints(after_edit[edit]) == ""
    if words := PRINTS.get(name):
        assert words not in drivers.recorded(PROJECT)[name]["output"]
        assert any(words in after_edit[each]["output"] for each in EDITS if each[0] == name)
