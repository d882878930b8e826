"""Where elements are drawn: on made-up launches, and on real ones traced without torch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.trace.panels import outline
from triton_measured.trace.pictures import picture, variants
from triton_measured.trace.tracer import Access, Buffer, Launch
from triton_measured.tritons import environment

BASE = 4096


def load(offsets, mask=True, program=0, line=1):
    addresses = BASE + 4 * np.array(offsets, np.int64)
    mask = np.broadcast_to(mask, addresses.shape)
    return Access("load", (program, 0, 0), line, addresses, mask, np.zeros_like(mask), "x")


def draw(shape, strides, *accesses, **style):
    buffers = {"x": Buffer(BASE, 4, shape, strides)}
    return picture(Launch("kernel", "", buffers, list(accesses)), **style)


def block(top, left, height, width):
    return f"M{left} {top}h{width}v{height}h-{width}z"


def test_an_outline_merges_neighbours_and_keeps_gaps():
    cells = {(0, 0), (0, 1), (1, 0), (1, 1), (1, 3), (3, 0), (3, 1)}
    assert outline(cells) == block(0, 0, 2, 2) + block(3, 0, 1, 2) + block(1, 3, 1, 1)


def test_a_vector_folds_and_its_masked_lanes_hang_over_the_end():
    offsets = np.arange(12, 20)
    drawn = draw((17,), (1,), load(offsets, offsets < 17))
    (mark,) = drawn["marks"]
    assert mark["on"] == block(0, 12, 1, 4) + block(1, 0, 1, 1)
    assert mark["masked"] == block(1, 1, 1, 3)
    assert mark["says"] == "loads 5 elements of x; 3 masked"
    assert drawn["panels"][0]["labels"].split("\n")[1].strip(",") == "16,17,18,19"


@pytest.mark.parametrize("strides", [(3, 1), (1, 3), (5, 2)])
def test_masked_lanes_of_a_tile_lie_past_the_edge_in_any_layout(strides):
    rows, columns = np.ogrid[0:2, 2:4]
    (mark,) = draw((3, 3), strides, load(rows * strides[0] + columns * strides[1], columns < 3))[
        "marks"
    ]
    assert (mark["on"], mark["masked"]) == (block(0, 2, 2, 1), block(0, 3, 2, 1))


def test_an_unmasked_lane_past_a_row_is_drawn_where_it_really_reads():
    (mark,) = draw((2, 3), (3, 1), load([0, 1, 2, 3]))["marks"]
    assert mark["on"] == block(0, 0, 1, 3) + block(1, 0, 1, 1)


def test_a_lane_in_the_gap_of_a_slice_is_stray():
    (mark,) = draw((2, 3), (8, 1), load([0, 1, 2, 3]))["marks"]
    assert mark["stray"] == block(0, 3, 1, 1)


def test_memory_shows_the_same_access_by_address():
    matrix, memory = draw((3, 2), (1, 3), load([0, 3]), memory=["x"])["marks"]
    assert matrix["on"] == block(0, 0, 1, 2)
    assert memory["on"] == block(0, 0, 1, 1) + block(0, 3, 1, 1)
    assert "says" not in memory


@pytest.mark.parametrize(
    ("shape", "strides", "note", "box"),
    [
        ((5, 4), (0, 1), "in memory", "0 0 4 1"),
        ((2, 2, 2), (4, 2, 1), "in memory", "0 0 8 1"),
        ((), (), "in memory", "0 0 1 1"),
        ((0,), (1,), "0 elements", "0 0 1 1"),
        ((2**31,), (1,), "2,147,483,648 elements, 2,097,152 to a cell", "0 0 64 16"),
        ((3, 1000), (2**30, 1), "3 × 1,000, strides (1073741824, 1), 1 × 16 to a cell", "0 0 63 3"),
    ],
)
def test_any_tensor_gets_a_small_panel(shape, strides, note, box):
    (panel,) = draw(shape, strides, load([0]))["panels"]
    assert (panel["note"], panel["box"]) == (note, box)


@pytest.mark.parametrize(
    ("lines", "steps"),
    [
        ([1, 2, 3], [0, 0, 0]),
        ([1, 2, 1, 2, 3], [0, 0, 1, 1, 2]),
        ([1, 1, 2, 3, 2, 3], [0, 1, 2, 2, 3, 3]),
    ],
)
def test_steps_follow_loops(lines, steps):
    marks = draw((4,), (1,), *(load([0], line=line) for line in lines))["marks"]
    assert [mark["step"] for mark in marks] == steps


def test_programs_shown_together_count_a_shared_element_once():
    drawn = draw((8,), (1,), *(load([0, p + 1], program=p) for p in range(3)), together=2)
    assert drawn["programs"] == ["Programs 0 to 1", "Program 2"]
    assert drawn["marks"][0]["says"] == "load 3 of the 8 elements of x"


def test_a_variant_must_launch_a_kernel():
    with pytest.raises(ValueError, match="made 0"):
        variants(lambda module: None)(sys)


@pytest.mark.parametrize("version", TRITON_VERSIONS)
def test_lanes_stay_with_the_tensor_that_their_pointer_came_from(version):
    command = [sys.executable, Path(__file__).with_name("traced_kernels.py")]
    output = subprocess.check_output(command, env=environment(version, True))
    overrun, in_neighbour, far_away = json.loads(output)

    read, write = overrun["marks"][2:]
    assert (read["on"], read["stray"]) == (block(0, 4, 1, 2), block(0, 6, 1, 2))
    assert write["says"] == "stores 2 elements of out_ptr; 2 masked"
    assert overrun["code"][str(read["line"])] == "x = tl.load(x_ptr + shift + offsets)"
    for drawn in (in_neighbour, far_away):
        assert drawn["marks"][0]["says"] == "loads 0 elements of x_ptr; 4 outside the tensor"
    assert far_away["panels"][0]["box"] == "0 0 6 1"
