"""`::: trace`, on the project's own recordings."""

import re

import pytest
from rendering import elements

from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page
from triton_measured.pages.registry import expand
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project


@pytest.fixture(scope="module")
def lesson() -> Page:
    return Page(Measurements(Project.locate()))


def test_the_options_pick_the_frame(lesson):
    markup = expand(lesson, '::: trace add_minimal blocks choose="17|8" program=last')
    assert elements(markup, "p")[0] == "Length: 17 · Block: 8 · Program 2"
    assert elements(markup, "li")[-1].startswith("stores 1 element of out_ptr; 7 masked")
    assert elements(markup, "text")[:24] == [str(offset) for offset in range(24)]


def test_only_this_programs_overhang_is_numbered(lesson):
    markup = expand(lesson, '::: trace add_minimal blocks choose="13|4"')
    assert max(map(int, elements(markup, "text"))) == 12


@pytest.mark.parametrize(("snippet", "strips"), [("matmul_tiles", 25), ("matmul_grouped", 11)])
def test_a_wave_reads_as_many_strips_as_the_matmul_lesson_says(lesson, snippet, strips):
    markup = expand(lesson, f"::: trace {snippet} waves program=1")
    tiles = [int(n) for item in elements(markup, "li") for n in re.findall(r"^load (\d+)", item)]
    assert sum(tiles) == strips * 3  # K is three tiles


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("add_minimal nothing", "it has: blocks"),
        ("add_minimal blocks choose=13", r"13\|4, 13\|8"),
        ("add_minimal blocks program=4", "0 to 3, or last"),
        ("add_minimal blocks step=1", "0 to 0, or last"),
        ("add_minimal blocks layout=grid", "only be product"),
        ("softmax_row rows layout=product", "three tensors"),
    ],
)
def test_mistakes_are_explained(lesson, line, complaint):
    with pytest.raises(ProjectError, match=complaint):
        expand(lesson, f"::: trace {line}")
