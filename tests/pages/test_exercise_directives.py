import pytest
from rendering import elements, read, render

from triton_measured.records.errors import ProjectError


@pytest.fixture
def toy(toy):
    toy.write("docs/practice/exercises/less/cases.py", 'PYTORCH = "x<y"\n')
    toy.write(
        "docs/practice/exercises/less/starter.py", "a = 1  # fmt: skip\r\n# <b>Your turn</b>\r\n"
    )
    toy.write("docs/practice/exercises/less/solution.py", "a = 1  # fmt: skip\n\nb = 2\n")
    return toy


def test_an_exercise_shows_its_goal_and_its_starter_as_text(toy):
    markup = render(toy, "::: exercise less")
    assert elements(markup, "code") == ["out", "x<y", "a = 1\n# <b>Your turn</b>\n"]


def test_a_site_that_cannot_run_python_says_so(toy):
    assert "built without the files that run Python" in read(toy, "::: exercise less")


def test_a_solution_marks_only_its_new_lines(toy):
    assert elements(render(toy, "::: solution less"), "mark") == ["b = 2\n"]


def test_an_unknown_exercise_stops_the_build(toy):
    with pytest.raises(ProjectError, match="no exercise 'more'; there are: less"):
        render(toy, "::: exercise more")


def test_a_missing_file_is_named(toy):
    (toy.root / "docs/practice/exercises/less/solution.py").unlink()
    with pytest.raises(ProjectError, match=r"no docs/practice/exercises/less/solution\.py"):
        render(toy, "::: solution less")


def test_a_missing_goal_is_named(toy):
    toy.write("docs/practice/exercises/less/cases.py", "PYTORCH = None\n")
    with pytest.raises(ProjectError, match=r"less/cases\.py must set PYTORCH to a string"):
        render(toy, "::: exercise less")
