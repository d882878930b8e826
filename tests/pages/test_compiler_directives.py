from dataclasses import replace

import pytest
from rendering import elements, read, render

from triton_measured.records.errors import ProjectError

SOURCE = "def kernel(x):\n    y = x + 1\n    return y\n"
RECORDINGS = {
    "stages": {
        "kernel": "kernel",
        "target": "sm_90",
        "stages": {"TTIR": ["|module {", "2|%y = arith.addf %x : tensor<4xf32> | <b>"]},
    },
    "threads": [{"warps": 2, "layout": "order = [0]", "owners": ["0"] * 16 + ["32 96"] * 16}],
    "targets": [{"Target": "sm_80", "Shared": 65536}, {"Target": "sm_90", "Shared": 16}],
}


@pytest.fixture
def toy(toy):
    toy.write("snippets/scale/double.py", SOURCE)
    for version, answer in (("3.6", "compiles"), ("3.9", "refused")):
        record = toy.measure("scale", f"cpu-triton-{version}")
        recordings = RECORDINGS | {"features": {"old": answer, "warps": "4"}}
        snippets = {path: replace(e, recordings=recordings) for path, e in record.snippets.items()}
        toy.save(replace(record, snippets=snippets))
    return toy


def test_the_explorer_links_lines_and_keeps_recorded_text_as_text(toy):
    html = render(toy, '::: explorer double stages choose="x + 1"')
    assert html.count('data-line="2"') == 2
    assert 'data-chosen="2"' in html
    assert "%y = <b>arith.addf</b> %x : tensor&lt;4xf32&gt; | &lt;b&gt;" in html


def test_the_thread_map_joins_runs_and_names_every_owner(toy):
    rows = elements(render(toy, "::: thread-map double threads"), "tr")
    assert rows[1:] == ["0–15|0|0|", "16–31|1, 3|32 96|"]


def test_a_table_of_recorded_rows(toy):
    rows = elements(render(toy, "::: compiled double targets"), "tr")
    assert rows == ["Target|Shared|", "sm_80|65,536|", "sm_90|16|"]


def test_versions_are_split_by_whether_they_agree(toy):
    different = elements(render(toy, "::: versions double features"), "tr")
    same = elements(render(toy, "::: versions double features show=same"), "tr")
    assert different == ["Feature|Triton 3.6|Triton 3.9|", "old|compiles|refused|"]
    assert same == ["Feature|Both|", "warps|4|"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('fact("double", "targets", "Shared", "sm_90")', "16"),
        ('fact("double", "features", "old", triton="3.6")', "compiles"),
        ('emitted("double", "stages", "TTIR", "addf")', "1"),
    ],
)
def test_facts_in_prose(toy, expression, value):
    assert read(toy, f"{{= {expression} =}}") == value


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("::: explorer double stages choose=absent", "no line of kernel"),
        ("::: versions double features show=all", "different or same"),
        ('{= fact("double", "targets", "Shared") =}', "2 rows"),
        ('{= fact("double", "targets", "Spills", "sm_90") =}', "no column"),
        ('{= emitted("double", "stages", "SASS", "add") =}', "no stage"),
    ],
)
def test_an_authors_mistake_stops_the_build(toy, source, complaint):
    with pytest.raises(ProjectError, match=complaint):
        render(toy, source)


def test_an_edited_kernel_withholds_its_stages(toy):
    toy.edit("snippets/scale/double.py", "x + 1", "x + 2")
    shown = read(toy, "::: explorer double stages")
    assert "changed since it was measured" in shown
    assert "arith.addf" not in shown
