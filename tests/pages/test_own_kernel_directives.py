"""A lesson's own files, what was recorded of them, and the table of catches."""

import pytest
from rendering import read, render

from triton_measured.records import own_kernels
from triton_measured.records.errors import ProjectError


@pytest.fixture
def lesson(toy):
    toy.write("docs/lesson/draft.py", '"""WRONG ON PURPOSE: it is."""\n\nx = 1\n')
    toy.write("docs/lesson/final.py", "x = 2\n")
    toy.write("docs/pitfalls/wrong-results.md", "\n## A {#a}\n::: code no_mask f highlight=fault\n")
    catches = {"no_mask": {"assert_matches": "x <all> negative"}}
    own_kernels.save(toy.project, own_kernels.OwnKernels("3.9", {"python a.py": "1 < 2"}, catches))
    return toy


def test_a_file_under_docs_is_listed_labelled_and_offered(lesson):
    draft = render(lesson, "::: code docs/lesson/draft.py x")
    assert "Wrong on purpose" in draft
    assert 'lesson/draft.py" download' in draft
    assert "snippets/" not in draft
    assert "Wrong" not in render(lesson, "::: diff docs/lesson/draft.py docs/lesson/final.py x")


def test_recorded_text_stays_text(lesson):
    assert "1 &lt; 2" in render(lesson, '::: printed "python a.py"')
    table = render(lesson, "::: catches")
    assert "pitfalls/wrong-results/#a" in table
    assert (table.count("Misses"), table.count("x &lt;all&gt; negative")) == (2, 1)
    counts = '{= files_caught() =} {= files_caught("assert_matches") =}'
    assert read(lesson, counts + ' {= files_caught("check, harmless") =}') == "1 1 0"


@pytest.mark.parametrize(
    ("markdown", "says"),
    [
        ("::: file docs/lesson/none.py", "there is no docs/lesson/none.py"),
        ("::: code docs/lesson/final.py y", "docs/lesson/final.py has no function"),
        ('::: printed "python b.py"', "no such command"),
        ('{= files_caught("check") =}', "no column 'check'"),
    ],
)
def test_a_mistake_is_named(lesson, markdown, says):
    with pytest.raises(ProjectError, match=says):
        render(lesson, markdown)
