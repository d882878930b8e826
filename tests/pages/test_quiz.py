import re

import pytest
from rendering import elements, render

from triton_measured.records.errors import ProjectError

QUIZ = """\
!!! quiz "Why is `x` "doubled"?"
    - [ ] For *speed*.
        It takes {= time("double-1m", "double") =} µs
        either way.
    - [x] To show a quiz.
        So it is.

        A second paragraph.
"""


def test_each_option_folds_its_verdict_and_its_reason(toy):
    html = render(toy, QUIZ)
    wrong, right = (" ".join(option.split()) for option in elements(html, "details"))
    assert re.fullmatch(r"For speed\. ?Wrong\. ?It takes 10\.0 µs either way\.", wrong)
    assert re.fullmatch(r"To show a quiz\. ?Right\. ?So it is\. A second paragraph\.", right)
    assert 'Why is <code>x</code> "doubled"?' in html
    assert "<summary>For <em>speed</em>.</summary>" in html


def test_a_quiz_ends_where_the_indentation_does(toy):
    html = render(toy, f"Before.\n{QUIZ}\n{QUIZ}After.\n\n!!! note\n    A note.\n")
    assert [len(elements(quiz, "details")) for quiz in html.split("<section")] == [0, 2, 2]
    assert re.search(r"</section>\s*<p>After\.</p>\s*<div class=\"admonition note\">", html)
    assert re.findall(r'id="(tm-quiz-\d)"', html) == ["tm-quiz-1", "tm-quiz-2"]


def test_a_listing_may_come_before_the_options(toy):
    html = render(toy, QUIZ.replace("    - [ ]", "    ::: code double BLOCK\n\n    - [ ]"))
    assert html.index("<section") < html.index("tm-listing") < html.index("<details")


def test_the_reader_is_told_when_several_answers_are_right(toy):
    assert "answers are right" not in render(toy, QUIZ)
    assert "2 answers are right" in render(toy, QUIZ.replace("[ ]", "[x]"))


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (QUIZ.replace("[x]", "[ ]"), "no right answer"),
        (QUIZ + "    - [ ] Bare.\n", "'Bare.' has no reason"),
        (QUIZ + "    - [?] Odd.\n", "neither an option nor"),
        ('!!! quiz "One?"\n    - [x] Yes.\n        Because.\n', "at least two options"),
        (QUIZ.replace('"Why is `x` "doubled"?"', ""), "needs its question"),
        (QUIZ.replace("So it is.", "{? 1 > 2 :: So it is. ?}"), "claim is false"),
    ],
)
def test_a_faulty_quiz_stops_the_build(toy, source, complaint):
    with pytest.raises(ProjectError, match=complaint):
        render(toy, source)
