"""The words that compare speeds, and the doubt about a claim that holds by less than the drift."""

import random
from dataclasses import replace

import pytest

from toy_project import CASE, timing
from toy_site import with_evidence
from triton_measured.pages import readings
from triton_measured.pages.expressions import Evaluation
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.readings import Reading
from triton_measured.records.errors import ProjectError

COLUMNS = ("µs", "Step, ms", "GB/s", "Tokens a second", "From Python, µs", "Flushed", "Items")
ROWS = [{"Row": n} | dict.fromkeys(COLUMNS, n) for n in (100, 103, 108, 120)]
MODEL = replace(
    CASE,
    name="model",
    snippets={"scale/double.py": timing(100, 100)},
    rivals={"A": timing(108, 108)},
)


@pytest.fixture
def evaluate(toy):
    record = replace(toy.measure(), cases=[CASE, MODEL])
    toy.save(with_evidence(record, experiments={"table": ROWS}))
    measurements = Measurements(toy.project)
    return lambda text: Evaluation(measurements, text)


def cell(column, row, options=""):
    return f'cell("double", "table", "{column}", {row}, {options})'


@pytest.mark.parametrize(
    ("first", "second", "true"),
    [
        (cell("µs", 100), cell("µs", 103), "level about"),
        (cell("µs", 100), cell("µs", 108), "faster about"),
        (cell("Step, ms", 120), cell("Step, ms", 100), "slower"),
        (cell("GB/s", 120), cell("GB/s", 100), "faster"),
        (cell("Tokens a second", 100), "108", "slower about"),
        (cell("µs", 100), cell("From Python, µs", 108), "level about"),
        (cell("µs", 100, 'clock="loop"'), "120", "faster about"),
        (cell("Flushed", 120, 'measures="rate"'), "100", "faster"),
        ("2 * 60", cell("Flushed", 100, 'measures="time"'), "slower"),
        ('time("double-1m", "double")', 'time("double-1m", "best")', "faster"),
        ('share("double-1m", "double")', "1", "slower"),
        ('loop_speedup("double-1m", "double")', "1.05", "level about"),
        ('time("model", "double")', 'time("model", "A")', "level about"),
    ],
)
def test_the_words_know_a_time_from_a_rate_and_one_clock_from_the_other(
    evaluate, first, second, true
):
    words = ("faster", "slower", "level", "about")
    assert [w for w in words if evaluate(f"{w}({first}, {second})").value] == true.split()


def test_a_whole_model_has_the_verdict_of_its_table(evaluate):
    assert evaluate('ties("model", "double")').value


@pytest.mark.parametrize("seed", range(5))
def test_times_and_their_rates_agree(seed):
    draw = random.Random(seed).uniform
    for _ in range(200):
        times = draw(90, 110), draw(90, 110)
        rates = (Reading(1 / time, is_rate=True) for time in times)
        assert readings.verdict(*map(Reading, times)) == readings.verdict(*rates)


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        (f"faster({cell('Items', 100)}, 3)", "needs measures="),
        (f"faster({cell('µs', 100)}, {cell('GB/s', 100)})", "a time with a rate"),
        (f"level({cell('µs', 100)}, 0)", "above zero"),
        (cell("µs", 100, 'measures="µs"'), '"time" or "rate"'),
        (cell("Flushed", 100, 'clock="loop"'), "names no unit"),
        ('drift("p90")', "run triton-measured drift"),
    ],
)
def test_a_mistake_is_an_error(evaluate, expression, complaint):
    with pytest.raises(ProjectError, match=complaint):
        evaluate(expression)


@pytest.mark.parametrize(
    ("claim", "is_doubted"),
    [
        (f"{cell('µs', 100)} < {cell('µs', 103)}", True),
        (f"{cell('µs', 100)} < {cell('µs', 108)}", False),
        (f"{cell('From Python, µs', 100)} < 108", True),
        (f"max({cell('GB/s', 103)}, 1) > 100", True),
        (f"abs({cell('µs', 100)} / {cell('µs', 103)} - 1) < 0.04", True),
        (f"{cell('Items', 100)} < {cell('Items', 103)}", False),
        (f"faster({cell('µs', 100)}, {cell('µs', 108)})", False),
        (f"about({cell('µs', 100)}, {cell('µs', 103)})", False),
        (f"about({cell('µs', 100)}, {cell('µs', 108)})", True),
        ('wins("double-1m", "double") and share("double-1m", "double") > 0.79', True),
        ('peak("double-1m", "double") < 4.01 and error("double-1m", "double") < 1.01e-8', False),
    ],
)
def test_only_times_and_rates_near_a_bound_are_doubted(evaluate, claim, is_doubted):
    evaluation = evaluate(claim)
    assert evaluation.value is True
    assert bool(evaluation.doubt()) == is_doubted
