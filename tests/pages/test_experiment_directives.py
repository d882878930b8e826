import re

import pytest
from rendering import elements, read, render

from toy_site import KERNEL, with_evidence
from triton_measured.records.errors import ProjectError

EXPERIMENTS = {
    "strides": [
        {"Stride": 1, "GB/s": 2987.4, "Error": 0.0, "Note": "<best>"},
        {"Stride": 2, "GB/s": 12.5, "Error": 2.5e-7, "Note": "half"},
        {"Stride": 4, "GB/s": "failed", "Error": 0.25},
    ],
    "tiles": [
        {"Tile": "64×64", "Warps": 4, "TFLOP/s": 100.0},
        {"Tile": "64×64", "Warps": 8, "TFLOP/s": 200.0},
        {"Tile": "128×128", "Warps": 4, "TFLOP/s": 500.0},
    ],
}
HEAT_MAP = "::: heat-map double tiles rows=Tile columns=Warps value=TFLOP/s"


@pytest.fixture
def toy(toy):
    toy.save(with_evidence(toy.measure(), experiments=EXPERIMENTS))
    return toy


def test_a_table_shows_every_row_and_where_it_was_measured(toy):
    html = render(toy, "::: experiment double strides")
    assert elements(html, "tr") == [
        "Stride|GB/s|Error|Note|",
        "1|2,987|0|<best>|",
        "2|12.5|2.5×10⁻⁷|half|",
        "4|failed|0.25|–|",
    ]
    assert "NVIDIA H100" in elements(html, "figcaption")[0]


def test_columns_are_chosen_and_ordered(toy):
    html = render(toy, '::: experiment double strides columns="Note, Stride"')
    assert elements(html, "tr")[:2] == ["Note|Stride|", "<best>|1|"]


def test_bars_are_in_proportion_and_skip_words(toy):
    html = render(toy, "::: experiment double strides bars=GB/s rivals=1")
    assert re.findall(r'<tr class="tm-rival"><th[^>]*>(\d)', html) == ["1"]
    assert re.findall(r"--length:([\d.]+)%", html) == ["100.0", "0.4"]
    with pytest.raises(ProjectError, match="Note holds no positive numbers"):
        render(toy, "::: experiment double strides bars=Note")


def test_a_plot_has_a_line_a_column_and_skips_words(toy):
    html = render(toy, '::: plot double strides x=Stride y="GB/s,Error" log=x title=Both')
    assert "Line chart of Both against Stride" in html
    assert [row.count("–") for row in elements(html, "tr")] == [0, 1, 0]


@pytest.mark.parametrize(
    ("option", "heats", "best"),
    [("", ["0.00", "0.25", "1.00"], "500"), (" best=low", ["1.00", "0.75", "0.00"], "100")],
)
def test_a_heat_map_shades_from_worst_to_best(toy, option, heats, best):
    html = render(toy, HEAT_MAP + option)
    assert elements(html, "tr") == ["Tile|4|8|", "64×64|100|200|", "128×128|500|–|"]
    assert re.findall(r"--heat:([\d.]+)", html) == heats
    assert re.findall(r"__best[^>]*>(\d+)", html) == [best]


def test_a_cell_is_found_by_its_leading_columns(toy):
    assert read(toy, '{= cell("double", "strides", "GB/s", 2) =}') == "12.5"
    assert read(toy, '{= cell("double", "tiles", "TFLOP/s", "64×64", 8) / 2 =}') == "100"


@pytest.mark.parametrize(
    "source",
    ["::: experiment double tiles", HEAT_MAP, '{= cell("double", "strides", "GB/s", 2) =}'],
)
def test_an_edit_withholds_the_numbers(toy, source):
    toy.edit(KERNEL, "2 * x, label", "x + x, label")
    shown = read(toy, source)
    assert "changed since it was measured" in shown
    assert not re.search(r"500|12\.5", shown)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("::: experiment double sizes", "no experiment 'sizes'"),
        ("::: experiment double tiles columns=Speed", "no column 'Speed'"),
        ("::: plot double strides x=Stride y=Error log=y", "log axis cannot show"),
        ("::: plot double strides x=Stride y=Error log=z", "log= is"),
        ("::: plot double strides x=Stride y=Note", "holds no numbers"),
        ("::: plot double tiles x=Warps y=TFLOP/s", "a different number in each row"),
        (HEAT_MAP.replace("Warps", "Tile"), "several rows"),
        ('{= cell("double", "tiles", "TFLOP/s", "64×64") =}', "2 rows"),
        ('{= cell("double", "strides", "GB/s", 3) =}', "0 rows"),
        ('{= cell("double", "strides", "Note", 4) =}', "has no 'Note'"),
    ],
)
def test_mistakes_stop_the_build(toy, source, complaint):
    with pytest.raises(ProjectError, match=complaint):
        render(toy, source)


def test_a_quoted_name_in_a_claim_may_hold_two_colons(toy):
    assert read(toy, '{? "mm" in "aten::mm" :: it\'s aten::mm ?}') == "it's aten::mm"


def test_trailing_zeros_come_back_and_no_digit_is_invented(toy):
    columns = zip((44.3, 53.0, 404.0), (36.5, 612.8, 80.0), (0.999, 0.91, 1.0), strict=True)
    rows = [{"Three digits": a, "One decimal": b, "Ratio": c} for a, b, c in columns]
    toy.save(with_evidence(toy.measure(), experiments={"rounded": rows}))
    shown = elements(render(toy, "::: experiment double rounded"), "tr")[1:]
    assert shown == ["44.3|36.5|0.999|", "53.0|612.8|0.910|", "404|80.0|1.00|"]
