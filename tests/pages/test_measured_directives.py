"""Tables, charts and evidence, and what becomes of them when a kernel changes."""

import re
from dataclasses import replace

import pytest
from rendering import elements, read, render

from toy_project import CASE, COSTLY_LAUNCH, Toy, timing
from toy_site import KERNEL, LESSON, SWEEP, with_evidence
from triton_measured.pages.charts import Axis, Chart, Series, figure
from triton_measured.pages.figures import memory
from triton_measured.records.release import CPU_ENVIRONMENTS
from triton_measured.records.schema import Check

MEASURED = [
    '{= time("double-1m", "double") =}',
    '{= time("double-1m", "PyTorch") =}',
    '{= loop_speedup("double-1m", "double") =}',
    '{= useful_bytes("double-1m") =}',
    '{= copy_gbs("scale") =}',
    '{= checks("double") =}',
    '{? 1 < 2 or wins("double-1m", "double") :: 1st ?}',
    '{? loses("double-1m", "double") :: 2nd ?}',
    "::: table double-1m",
    "::: cases double",
    '::: chart scale "Elements"',
    "::: output double",
]


def test_a_table_has_every_contender(toy: Toy) -> None:
    case = replace(COSTLY_LAUNCH, missing_rivals=["Liger"])
    toy.time(case)
    markup = render(toy, "::: table double-1m")
    assert elements(markup, "tr") == [
        "Contender|On the GPU|From eager Python|Of ceiling|Error|Memory|",
        "double.py|10.0 µs 1.20× win|50.0 µs 0.50× loss|80% 800 GB/s|1.0×10⁻⁸|4 MiB|",
        "torch.compile|12.0 µs fastest rival|60.0 µs 0.42×|67% 667 GB/s|1.0×10⁻⁸|4 MiB|",
        "PyTorch|20.0 µs 0.60×|25.0 µs fastest rival|40% 400 GB/s|1.0×10⁻⁸|4 MiB|",
        "Liger|not available in this run|",
    ]
    assert "up to 5% on the GPU or 10% from eager Python is a tie" in markup


def test_cases_names_the_fastest_rival_by_each_clock(toy: Toy) -> None:
    toy.time(COSTLY_LAUNCH)
    assert elements(render(toy, "::: cases double"), "td")[:2] == [
        "10.0 µs 1.20× win rival: 12.0 µs torch.compile|",
        "50.0 µs 0.50× loss rival: 25.0 µs PyTorch|",
    ]


@pytest.mark.parametrize("directive", ["::: table double-1m", "::: cases double"])
def test_a_case_with_no_rival_has_both_times_and_no_verdict(toy: Toy, directive: str) -> None:
    toy.save(replace(toy.measure(), cases=[replace(COSTLY_LAUNCH, rivals={})]))
    assert elements(render(toy, directive), "td")[:2] == ["10.0 µs –|", "50.0 µs –|"]


@pytest.mark.parametrize("directive", ["::: table double-1m", "::: cases double"])
def test_a_model_that_was_timed_once_does_not_pass_for_timed_twice(toy: Toy, directive: str):
    ours, rivals = {"scale/double.py": timing(10, 10)}, {"PyTorch": timing(20, 20)}
    toy.save(replace(toy.measure(), cases=[replace(CASE, snippets=ours, rivals=rivals)]))
    assert "|By the wall clock|Of ceiling|" in read(toy, directive)


@pytest.mark.parametrize("directive", ["::: table double-1m", "::: cases double"])
def test_the_error_can_be_left_out(toy: Toy, directive: str) -> None:
    assert "1.0×10⁻⁸" in render(toy, directive)
    hidden = render(toy, f"{directive} error=hide")
    assert "MiB" in hidden
    assert not re.search("10⁻⁸|Error", hidden)


def test_cases_shows_wins_losses_and_ties_alike(toy: Toy) -> None:
    rows = elements(render(toy, "::: cases double double-1024 double-32768"), "tr")[1:]
    assert [re.findall(r"[\d.]+× \w+", row.partition("|")[2]) for row in rows] == [
        ["1.20× win", "1.13× win"],
        ["0.30× loss", "0.38× loss"],
        ["0.99× tie", "0.99× tie"],
    ]


@pytest.mark.parametrize(
    ("metric", "ours"),
    [("rate", "200|661|1,000|"), ("time", "40.0|12.1|8.00|"), ("loop", "45.0|17.1|13.0|")],
)
def test_a_chart_comes_with_its_numbers(toy: Toy, metric: str, ours: str) -> None:
    markup = render(toy, f'::: chart scale "Elements" metric={metric}')
    rows = elements(markup, "tr")
    assert rows[:2] == ["Elements|2¹⁰|2¹⁵|2²⁰|", f"double.py|{ours}"]
    assert [row.split("|")[0] for row in rows[2:]] == ["PyTorch", "torch.compile"]
    assert ("Ceiling: a device copy, 1,000" in markup) == (metric == "rate")


def test_a_chart_gives_units_and_shows_a_loss_at_a_small_size(toy: Toy) -> None:
    markup = render(toy, '::: chart scale "Elements"')
    assert "double.py\nElements: 2¹⁰\nGB/s: 200" in elements(markup, "title")
    assert "GB/s" in elements(markup, "details")[0]
    assert elements(markup, "li")[-3:] == ["2¹⁰ 0.30× loss", "2¹⁵ 0.99× tie", "2²⁰ 1.50× win"]


@pytest.mark.parametrize(("first", "second"), [("double", "triple"), ("triple", "double")])
def test_the_first_file_named_is_drawn_boldest(toy: Toy, first: str, second: str) -> None:
    both = {"scale/double.py": timing(10.0), "scale/triple.py": timing(11.0)}
    toy.save(replace(toy.measure(), cases=[replace(c, snippets=both) for c in SWEEP]))
    markup = render(toy, f"::: chart scale Elements snippets={first},{second}")
    assert f'ours-0" data-series="{first}.py"' in markup


@pytest.mark.parametrize("kib", [2, 8, 16, 32, 64, 128, 192, 512])
def test_memory_shows_no_digits_that_the_record_lacks(kib: int) -> None:
    assert memory(round(kib / 1024, 3)) == f"{kib}\u00a0KiB"


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("ys", [[5], [7, 7], [1e-7, 3e-4, 0.2], [10, 100, 1000], [3, 3040, 3300]])
def test_points_lie_inside_the_drawing_and_in_order(ys: list[float], is_log: bool) -> None:
    series = Series("a", {10**n: y for n, y in enumerate(ys)})
    markup = figure(Chart(Axis("x", is_log=True), Axis("y", is_log), [series]), "caption")
    drawings = re.findall(r'viewBox="0 0 (\d{3}) (\d+)".*?points="([^"]*)"', markup)
    assert len(drawings) == 2
    for width, height, points in drawings:
        places = [tuple(map(float, point.split(","))) for point in points.split()]
        assert all(0 < x < int(width) and 0 < y < int(height) for x, y in places)
        assert places == sorted(places) == sorted(places, key=lambda place: -place[1])


def test_evidence_keeps_the_levels_apart(toy: Toy) -> None:
    checks = [
        Check("gpu", "fp32", "passed", error=9e-8, allowed=1e-7),
        Check("gpu", "bf16", "passed", error=1e-3, allowed=8e-3),
        Check("gpu", "second GPU", "skipped", "needs two GPUs"),
    ]
    toy.save(with_evidence(toy.measure(), checks=checks))
    markup = render(toy, "::: evidence double")
    assert [row.split("|")[1].strip() for row in elements(markup, "tr")[1:]] == [
        "1 passed 1 refused",
        "sm_90 gfx942 not tested",
        "2 passed 1 not tested worst error 9.0×10⁻⁸, of 1.0×10⁻⁷ allowed",
        "not tested",
        "not tested",
    ]
    assert {"needs Hopperneeds two GPUs", "scripts/gpu-ci scale"} <= set(elements(markup, "dd"))


def test_a_level_with_only_skipped_checks_is_not_passed(toy: Toy) -> None:
    for environment in CPU_ENVIRONMENTS:
        skipped = [Check("interpreted", "all", "skipped", "needs a GPU")]
        toy.save(with_evidence(toy.measure("scale", environment), checks=skipped))
    assert elements(render(toy, "::: evidence double"), "summary") == [
        "Evidence for double.py: interpreted: not tested · compiled: not tested · run on a GPU"
    ]


@pytest.mark.parametrize("source", MEASURED)
def test_changing_a_kernel_withholds_its_numbers(toy: Toy, source: str) -> None:
    toy.edit(KERNEL, "1024", "2048")
    shown = read(toy, source)
    assert "scale/double.py changed since it was measured." in shown
    assert not re.search(r"\d", shown)


def test_changing_a_kernel_withholds_its_evidence(toy: Toy) -> None:
    toy.edit(KERNEL, "1024", "2048")
    markup = render(toy, "::: evidence double")
    assert "changed since it was measured" in elements(markup, "summary")[0]
    assert "passed" not in markup
    assert elements(markup, "dt") == ["Method", "Reproduce"]


@pytest.mark.parametrize("source", [*MEASURED, "{= gpu() =}"])
def test_a_kernel_with_no_record_is_not_measured_yet(toy: Toy, source: str) -> None:
    for record in toy.stored_results():
        record.unlink()
    assert "has not been measured yet." in read(toy, source)


def test_a_stale_step_leaves_the_other_contenders(toy: Toy) -> None:
    toy.edit("snippets/scale/spec.py", 'role="step"', 'role="step", timed=[]')
    cases = [
        replace(case, snippets={**case.snippets, "scale/triple.py": timing(777.0)})
        for case in (CASE, *SWEEP)
    ]
    toy.save(replace(toy.measure(), cases=cases))
    source = '::: table double-1m\n::: chart scale "Elements" metric=time'
    assert "777" in read(toy, source)
    toy.edit("snippets/scale/triple.py", "3 * x", "x * 3")
    shown = read(toy, source)
    assert "777" not in shown
    assert "double.py|10.0 µs" in shown
    assert "double.py|40.0|" in shown
    assert "triple.py|changed since it was measured" in shown


def test_comments_and_line_endings_change_no_number(toy: Toy) -> None:
    source = "\n\n".join(entry for entry in MEASURED if "loses" not in entry)
    before = render(toy, source)
    text = (toy.root / KERNEL).read_text(encoding="utf-8")
    toy.write(KERNEL, f"\ufeff# A new comment.\n{text}".replace("\n", "\r\n"))
    assert render(toy, source) == before
    assert "withheld" not in before


def test_markup_in_a_record_stays_text(toy: Toy) -> None:
    markup = '<blink class="x">*a* & {= 1 =}</blink>'
    ours = {"scale/double.py": replace(timing(10.0), config=markup)}
    changes = {"label": markup, "dtype": markup, "snippets": ours, "rivals": {markup: timing(12.0)}}
    toy.save(replace(toy.measure(), cases=[replace(c, **changes) for c in (CASE, *SWEEP)]))
    checks = [Check("compiled", markup, "skipped", markup)]
    toy.save(
        with_evidence(toy.measure("scale", CPU_ENVIRONMENTS[-1]), checks=checks, output=markup)
    )

    assert "<blink" not in render(toy, LESSON)
    for source in ('{= label("double-1m") =}', "::: evidence double", *MEASURED[-4:]):
        assert markup in read(toy, source)
