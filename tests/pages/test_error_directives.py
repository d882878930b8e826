"""Entries of the error index, and examples with their printed line."""

from dataclasses import replace

import pytest
from rendering import elements, read, render

from toy_project import Toy
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS
from triton_measured.records.schema import CAUGHT, Check

FILE = "pitfalls/masks/no_mask.py"
CODE = """\
def broken_kernel(x):
    y = x / 2
    return y


def broken(x):
    return broken_kernel[(1,)](x)


def fixed_kernel(x):
    y = x // 2
    return y


def fixed(x):
    return fixed_kernel[(1,)](x)
"""
CAUSE = "\n\nThe above exception was the direct cause of the following exception:\n\n"


def record(toy: Toy, environment: str, output: str | None = None, **messages: str) -> None:
    made = toy.measure("pitfalls-masks", environment)
    caught = [Check(level, "a", "passed", CAUGHT + text) for level, text in messages.items()]
    evidence = made.snippets[FILE]
    evidence = replace(evidence, checks=evidence.checks + caught, output=output)
    toy.save(replace(made, snippets={FILE: evidence}))


def test_equal_messages_share_a_listing(toy: Toy) -> None:
    for cpu, gpu in zip(CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, strict=True):
        record(toy, cpu, compiled=f"Inner: bad <size>{CAUSE}Outer: bad <size>")
        record(toy, gpu, gpu="Outer: bad <size>")
    page = render(toy, '::: error-message no_mask "bad <size>"')
    assert elements(page, "figure") == [
        "Triton 3.6 and 3.9, with no GPU and on an H100Outer: bad <size>\n"
    ]
    assert "The interpreter raises no error." in page


def test_versions_that_differ_are_shown_apart(toy: Toy) -> None:
    record(toy, CPU_ENVIRONMENTS[0], compiled=f"bad size{CAUSE}Outer")
    record(toy, CPU_ENVIRONMENTS[1], compiled="bad size!", interpreted="odd")
    page = render(toy, '::: error-message no_mask "bad size" odd')
    assert elements(page, "code") == ["bad size!\n", f"bad size{CAUSE}Outer\n", "odd\n"]
    assert elements(page, "summary") == [
        "The wording varies",
        "It fails in the interpreter too, on Triton 3.9",
    ]


def test_a_message_that_the_search_could_not_find_stops_the_build(toy: Toy) -> None:
    with pytest.raises(ProjectError, match="no recorded error"):
        render(toy, "::: error-message no_mask bad")
    record(toy, CPU_ENVIRONMENTS[1], compiled="bad size", interpreted="reworded")
    with pytest.raises(ProjectError, match="none of the phrases"):
        render(toy, "::: error-message no_mask bad")


def test_a_stale_message_is_withheld(toy: Toy) -> None:
    record(toy, CPU_ENVIRONMENTS[1], compiled="bad size")
    toy.write(f"snippets/{FILE}", CODE)
    shown = read(toy, "::: error-message no_mask bad")
    assert "Withheld" in shown
    assert "bad size" not in shown


def test_quoted_words_stay_text_and_name_their_report(toy: Toy) -> None:
    page = render(toy, '::: error-words "bad <size>" reported=https://github.com/a/b/issues/1')
    assert elements(page, "code") == ["bad <size>\n"]
    assert elements(page, "a") == ["a/b#1"]
    with pytest.raises(ProjectError, match="address of an issue"):
        render(toy, "::: error-words bad reported=somewhere")


def test_a_fix_shows_only_the_function_that_changes(toy: Toy) -> None:
    toy.write(f"snippets/{FILE}", CODE)
    page = render(toy, "::: error-fix no_mask")
    assert elements(page, "code") == [
        "def broken_kernel(x):\n    y = x / 2\n    y = x // 2\n    return y\n"
    ]
    assert elements(page, "ins") == ["    y = x // 2\n"]


def test_an_example_shows_its_own_line_of_the_output(toy: Toy) -> None:
    toy.write(f"snippets/{FILE}", CODE)
    record(toy, CPU_ENVIRONMENTS[1], "fixed_kernel[(1,)]: [1]\nfixed[(2,)]: [2]\n")
    assert elements(render(toy, "::: example no_mask fixed"), "samp") == ["[2]"]
    with pytest.raises(ProjectError, match="must print one line"):
        render(toy, "::: example no_mask broken")


@pytest.mark.parametrize(
    ("messages", "counts"),
    [
        ({}, "0 0"),
        ({"compiled": "bad"}, "1 1"),
        ({"compiled": "bad", "interpreted": "odd"}, "1 0"),
        ({"interpreted": "odd"}, "0 0"),
    ],
)
def test_refusals_are_counted_by_level(toy: Toy, messages: dict[str, str], counts: str) -> None:
    record(toy, CPU_ENVIRONMENTS[-1], **messages)
    call = 'refused("pitfalls-masks", "compiled"'
    page = render(toy, f'{{= {call}) =}} {{= {call}, "interpreted") =}}')
    assert elements(page, "p") == [counts]


def test_a_count_at_an_unknown_level_is_an_error(toy: Toy) -> None:
    with pytest.raises(ProjectError, match="interpreted or compiled, not 'run'"):
        render(toy, '{= refused("pitfalls-masks", "run") =}')
