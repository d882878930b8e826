"""Embedding snippets and their output."""

import html
import re

import pytest
from rendering import elements, read, render

from toy_project import DOUBLE, Toy
from toy_site import KERNEL
from triton_measured.records.errors import ProjectError

NESTED = '''\
"""A docstring."""

# Why it is cached.
@cache
def outer(x):
    # region: loop
    for i in x:
        # region: body
        print(i < 1)
        # endregion
    # endregion
    return x
'''


@pytest.fixture
def nested(toy: Toy) -> Toy:
    toy.write(KERNEL, NESTED)
    return toy


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ("body", "print(i < 1)\n"),
        ("loop", "for i in x:\n    print(i < 1)\n"),
        (
            "outer",
            "# Why it is cached.\n@cache\ndef outer(x):\n"
            "    for i in x:\n        print(i < 1)\n    return x\n",
        ),
    ],
)
def test_an_excerpt_is_dedented_and_has_no_markers(nested: Toy, names: str, shown: str) -> None:
    assert elements(render(nested, f"::: code double {names}"), "code") == [shown]


def test_a_region_is_highlighted(nested: Toy) -> None:
    markup = render(nested, "::: code double loop highlight=body")
    assert elements(markup, "mark") == ["    print(i < 1)\n"]


def test_a_companion_has_regions_too(toy: Toy) -> None:
    markup = render(toy, "::: code triple.cu body")
    assert elements(markup, "code") == ["float triple(float x) { return 3 * x; }\n"]


@pytest.mark.parametrize("directive", ["code double BLOCK", "file double", "diff triple double"])
def test_every_listing_offers_exactly_the_whole_file(toy: Toy, directive: str) -> None:
    markup = render(toy, f"::: {directive}")
    copied = re.findall(r'data-clipboard-text="([^"]*)"', markup)
    assert [html.unescape(text) for text in copied] == [DOUBLE]
    assert 'href="snippets/scale/double.py"' in markup


def test_a_diff_leaves_out_the_docstring(toy: Toy) -> None:
    changed = DOUBLE.replace("Twice x", "Thrice x").replace("return 2", "return 3")
    toy.write("snippets/scale/triple.py", changed.replace("def double", "def triple"))
    for arguments in ("", "double triple"):
        markup = render(toy, f"::: diff double triple {arguments}")
        assert elements(markup, "del") == ["def double(x):\n", "    return 2 * x, label\n"]
        assert elements(markup, "ins") == ["def triple(x):\n", "    return 3 * x, label\n"]


def test_only_a_wrong_file_is_marked_wrong(toy: Toy) -> None:
    assert "Wrong on purpose" in read(toy, "::: file no_mask")
    assert "Wrong on purpose" not in read(toy, "::: file double")
    assert "double.pyThe one to copy" in read(toy, "::: file double")
    assert "A step; the one to copy is double.py" in read(toy, "::: diff double triple")


def test_output_comes_from_the_chosen_environment(toy: Toy) -> None:
    markup = render(toy, "::: output double\n::: output double triton=3.6")
    assert elements(markup, "code") == ["printed on cpu-triton-3.9", "printed on cpu-triton-3.6"]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("!!! note", "</div>"),
        ("??? note", "</details>"),
        ('=== "Tab"', "</div>"),
        ("- item\n", "</ul>"),
    ],
)
def test_a_directive_stays_inside_its_container(toy: Toy, opening: str, closing: str) -> None:
    markup = render(toy, f"{opening}\n    before\n    ::: code double BLOCK\n    after")
    assert markup.index("before") < markup.index("<figure") < markup.index("after")
    assert markup.endswith(closing)
    assert "<p><figure" not in markup


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("code double nothing", "snippets/scale/double.py has no function, assignment or region"),
        ("code double BLOCK highlight=double", "outside this excerpt"),
        ("code double BLOCK colour=red", "unexpected keyword argument 'colour'"),
        ("code double", "missing a required argument"),
        ("code duoble BLOCK", "did you mean scale/double.py"),
        ("diff double double", "no difference"),
        ("output double on=tpu", "on= is cpu or gpu"),
        ("output double on=gpu", "results/h100-triton-3.9/scale.json has no output"),
        ('chart scale "Elements', "No closing quotation"),
        ('chart scale "Rows"', "it has: ['Elements']"),
        ("table double-1m snippets=triple", "is not timed in double-1m"),
        ("tabel double-1m", "no directive 'tabel'"),
    ],
)
def test_a_mistake_names_the_directive(toy: Toy, line: str, message: str) -> None:
    with pytest.raises(ProjectError, match=f"{re.escape(line)}: .*{re.escape(message)}"):
        render(toy, f"::: {line}")


@pytest.mark.parametrize("marker", ["# region: open", "# endregion"])
def test_an_unbalanced_marker_names_its_line(toy: Toy, marker: str) -> None:
    toy.write(KERNEL, f"X = 1\n{marker}\n")
    with pytest.raises(ProjectError, match=r"snippets/scale/double\.py:2"):
        render(toy, "::: code double X")
