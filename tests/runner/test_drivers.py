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
    ("block_pointer", "x_ptr + offsets, mask=offsets < n"): "removed",  # until its line is deleted
    ("copy_blocks", "n // block"): "unwritten",
    ("copy_blocks", "x"): "out-of-bounds",
    ("copy_descriptors", "6, 11, 8"): "16-byte",
    ("label_out_of_range", "[1, 3]"): "out-of-bounds",
    ("program_ids", "1"): "unwritten",
    ("sum_across_programs", "partials_ptr"): "race",
}
# Pitfalls that print Triton's answer above the right one, and that their edit mends.
MENDED = {
    "fp16_accumulator",
    "fp16_overflow",
    "ignored_strides",
    "index_for_position",
    "naive_variance",
    "no_other",
    "padding_wins",
    "scale_across",
    "signed_shift",
    "stale_slots",
    "partial_delta",
    "tanh_overflow",
    "wide_row",
    "zero_under_max",
    "autotune_atomics",
}


def complaints(result):
    error = [result["error"]["message"]] if result["error"] else []
    return " ".join(error + [fault["kind"] for fault in result["faults"]])


def agree(output):
    first, second = (re.findall(r"-?\d+\.\d*|inf", line) for line in output.splitlines())
    return first == second


@pytest.fixture(scope="module")
def after_edit():
    codes = [drivers.program(PROJECT, name).code.replace(old, new) for name, old, new in EDITS]
    return dict(zip(EDITS, run_requests(PROJECT, [(code, {}) for code in codes]), strict=True))


def test_the_recorded_runs_are_what_the_programs_do_now():
    assert drivers.recorded(PROJECT) == drivers.run_all(PROJECT), "triton-measured record --drivers"


def test_every_driver_is_on_a_page_with_an_edit_to_try():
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
    if name in MENDED:
        assert not agree(drivers.recorded(PROJECT)[name]["output"])
        assert agree(after_edit[edit]["output"])
