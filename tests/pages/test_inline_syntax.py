"""Numbers, claims and formulas."""

import re
from dataclasses import replace

import pytest
from rendering import elements, read, render

from toy_project import CASE, COSTLY_LAUNCH, IMPORTS, Toy, timing
from toy_site import with_evidence
from triton_measured.pages.figures import typeset
from triton_measured.records.errors import ProjectError


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ('time("double-1m", "double")', "10.0"),
        ('time("double-1m", "best") : .0f', "12"),
        ('loop("double-1m", "PyTorch")', "25.0"),
        ('gbs("double-1m", "scale/double.py")', "800"),
        ('tflops("double-1m", "double")', "0.100"),
        ('share("double-1m", "double"):.0%', "80%"),
        ('error("double-1m", "double") : .1e', "1.0×10⁻⁸"),
        ('peak("double-1m", "torch.compile")', "4.00"),
        ('speedup("double-1m", "double")', "1.20"),
        ('speedup("double-1m", "double", "PyTorch")', "2.00"),
        ('speedup("double-1m", "double", OVER="PyTorch")', "2.00"),
        ('fastest("double-1m")', "torch.compile"),
        ('label("double-1m")', "1,000,000 × fp32"),
        ('noise("double-1m") : .0%', "2%"),
        ('useful_bytes("double-1m") / copy_gbs("scale") / 1e3', "8.00"),
        ('flops("double-1m")', "1,000,000"),
        ('gemm_tflops("scale")', "500"),
        ('lines("double")', "7"),
        ('lines("double", "double")', "6"),
        ('lines("triple.cu")', "1"),
        ('checks("double")', "1"),
        ("gpu()", "NVIDIA H100"),
        ("max(2 * 3 * 4,\nabs(-5)) - min(30, 2**5)", "−6"),
        ('"a: *b*"', "a: *b*"),
    ],
)
def test_a_number_is_computed_from_the_records(toy: Toy, expression: str, shown: str) -> None:
    assert read(toy, f"({{= {expression} =}})") == f"({shown})"


@pytest.mark.parametrize(
    ("value", "shown"),
    [(3041.7, "3,040"), (999.7, "1,000"), (9.996, "10.0"), (0.0, "0"), (2.5e-5, "2.50×10⁻⁵")],
)
def test_the_default_is_three_significant_digits(value: float, shown: str) -> None:
    assert typeset(value) == shown


@pytest.mark.parametrize(
    ("value", "spec", "shown"),
    [
        (-0.001, ".0%", "0%"),
        (-0.04, ".1f", "0.0"),
        (-0.0, "", "0"),
        (-0.01, ".0%", "−1%"),
        (float("-inf"), ".1f", "−inf"),
    ],
)
def test_a_number_that_rounds_to_zero_has_no_minus(value, spec, shown):
    assert typeset(value, spec) == shown


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ('loop_speedup("double-1m", "double")', "0.500"),
        ('loop_speedup("double-1m", "double", "torch.compile")', "1.20"),
        ('loop("double-1m", "best")', "25.0"),
        ('loop_fastest("double-1m")', "PyTorch"),
        ("loop_margin() - margin() : .0%", "5%"),
        ('speedup("double-1m", "double")', "1.20"),
        ('fastest("double-1m")', "torch.compile"),
    ],
)
def test_the_best_rival_is_the_fastest_by_the_functions_clock(toy: Toy, expression, shown):
    toy.time(COSTLY_LAUNCH)
    assert read(toy, f"{{= {expression} =}}") == shown


@pytest.mark.parametrize(
    ("who", "over", "true"),
    [("double", "best", "loses"), ("double", "torch.compile", "ties"), ("best", "double", "wins")],
)
def test_one_verdict_from_eager_python_holds_and_the_others_give_the_ratio(toy, who, over, true):
    case = replace(COSTLY_LAUNCH, snippets={"scale/double.py": timing(10.0, 55.0)})
    toy.time(case)
    arguments = f"('double-1m', '{who}', '{over}')"
    assert read(toy, f"{{? loop_{true}{arguments} :: so ?}}") == "so"
    for false in {"wins", "ties", "loses"} - {true}:
        with pytest.raises(ProjectError, match=re.escape(f"loop_speedup{arguments} = ")):
            render(toy, f"{{? loop_{false}{arguments} :: so ?}}")


def test_first_call_and_config(toy: Toy) -> None:
    ours = replace(CASE.snippets["scale/double.py"], config="BLOCK=8")
    record = replace(toy.measure(), cases=[replace(CASE, snippets={"scale/double.py": ours})])
    toy.save(with_evidence(record, first_call_ms=250))
    assert (
        read(toy, '{= first_call("double") =} {= config("double-1m", "double") =}') == "250 BLOCK=8"
    )


def test_a_true_claim_shows_its_words_as_markdown(toy: Toy) -> None:
    claim = """{? ties("double-32768", "double") and loses("double-1024", "double") and 1 < 2 < 3
    :: *level* with `compile` at {= time("double-32768", "double") =} ?}"""
    assert read(toy, claim) == "level with compile at 12.1"
    assert elements(render(toy, claim), "em") == ["level"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{? loses("double-1m", "double") :: slow ?}', "speedup('double-1m', 'double') = 1.2"),
        ('{? 1 < 2 or wins("double-1n", "double") :: x ?}', "no timed case 'double-1n'"),
        ('{? time("double-1m", "double") :: x ?}', "must be true or false"),
        ("{? 1 < 2 ?}", "write a claim as"),
        ("{= 1 < 2 =}", "write it as a claim"),
        ('{= time("double-1m", "Torch") =}', "the rivals are ['PyTorch', 'torch.compile']"),
        ('{= time("double-1m", "triple") =}', "scale/triple.py is not timed in double-1m"),
        ('{= time("double-1m") =}', "missing a required argument: 'who'"),
        ('{= time("double-1m", 3) =}', "takes a name in quotes"),
        ("{= lines(double) =}", "names go in quotes"),
        ('{= open("mkdocs.yml") =}', "no function 'open'"),
        ('{= "a".upper() =}', "not part of the expression language"),
        ("{= 1 / 0 =}", "division by zero"),
        ("{= 1 + =}", "not an expression"),
        ("{= 1.5 : d =}", "cannot format"),
        ("{= 1 + 1 }", "never closed"),
        ("<div>{= 1 =}</div>", "raw HTML"),
        (r"$1 + \nosuch$", "unknown command"),
    ],
)
def test_a_mistake_is_an_error(toy: Toy, source: str, message: str) -> None:
    with pytest.raises(ProjectError, match=re.escape(message)):
        render(toy, source)


def test_one_expression_stays_within_one_topic(toy: Toy) -> None:
    toy.write(
        "snippets/other/spec.py",
        IMPORTS + 'it = Snippet("halve.py", role="copy", timed=[Timed("halve", "Half")])',
    )
    toy.write("snippets/other/halve.py", "HALF = 0.5\n")
    case = replace(CASE, name="halve", snippets={"other/halve.py": CASE.rivals["PyTorch"]})
    toy.save(replace(toy.measure("other"), ceilings=toy.measure().ceilings, cases=[case]))
    assert (
        read(toy, '{= time("halve", "halve") =} {= time("double-1m", "double") =}') == "20.0 10.0"
    )
    with pytest.raises(ProjectError, match="mixes timings of two topics"):
        render(toy, '{= time("halve", "halve") / time("double-1m", "double") =}')


def test_numbers_work_in_headings_tables_and_marked_html(toy: Toy) -> None:
    source = (
        "## In {= 1 + 1 =} {#steps}\n\n| a |\n|---|\n| {= 3 =} |\n\n<div markdown>{= 4 =}</div>"
    )
    assert read(toy, source).split() == ["In", "2", "a|", "3|", "4"]
    assert 'id="steps"' in render(toy, source)


def test_code_is_never_expanded(toy: Toy) -> None:
    syntax = "{= 1 =} {? 1 > 2 :: x ?} $a$"
    toy.edit("snippets/scale/double.py", "elements a program", syntax)
    source = (
        f"`{syntax}`\n\n```\n::: nothing\n{syntax}\n```\n\n    ::: nothing\n\n::: code double BLOCK"
    )
    shown = "".join(elements(render(toy, source), "code"))
    assert (shown.count(syntax), shown.count("::: nothing")) == (3, 2)


def test_formulas_become_mathml_and_prices_do_not(toy: Toy) -> None:
    html = render(toy, "$a_i * b_i * c < d$\n\n$$\n\\frac{1}{2}\n$$")
    assert re.findall(r'<math[^>]* display="(\w+)"', html) == ["inline", "block"]
    assert "<mfrac>" in html
    assert "<em>" not in html
    assert read(toy, r"$5 or $6, and \$x\$") == "$5 or $6, and $x$"
