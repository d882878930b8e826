"""A lesson's front matter is the only thing that places it in the course."""

import re

import pytest
from bs4 import BeautifulSoup
from rendering import elements, render

from toy_site import add_lesson
from triton_measured.pages import course, site
from triton_measured.records.errors import ProjectError

FIRST = "docs/model/z.md"


@pytest.fixture
def toy(toy):
    add_lesson(toy, "kernels/a", "Advanced", 1, "# Third\n")
    add_lesson(toy, "kernels/b", "Basics", 10, "# Second {#two}\n")
    add_lesson(toy, "model/z", "Basics", 9, "# First\n")
    toy.write("docs/kernels/index.md", "# Gallery\n")
    toy.write("docs/index.md", "# Home\n\n::: contents\n")
    toy.edit("mkdocs.yml", "course,", "course, kernels/index.md,")
    return toy


def test_one_new_file_reaches_the_navigation_the_home_page_and_its_neighbours(toy):
    add_lesson(toy, "kernels/new", "Basics", 9.5, "# New\n")
    out = site.build(toy.project, toy.root / "out")

    def found(path, selector):
        page = BeautifulSoup((out / path / "index.html").read_text("utf-8"), "html.parser")
        return [element.get_text(" ", strip=True) for element in page.select(selector)]

    assert found("", ".md-nav__item--nested > nav > ul") == ["First New Second", "Third"]
    assert found("", ".tm-parts > ol > li") == [
        "Basics Where to start. First New Second",
        "Advanced Where to go on. Third The kernel gallery",
    ]
    assert found("", '.tm-parts a[href="kernels/new/"]') == ["New"]
    assert found("kernels/new", ".md-footer__link") == ["Previous First", "Next Second"]


def test_the_parts_may_lie_within_a_section(toy):
    nav = course.navigation(toy.project, [{"Course": ["start.md", "course"]}, {"End": "last.md"}])
    parts = [{"Basics": ["model/z.md", "kernels/b.md"]}, {"Advanced": ["kernels/a.md"]}]
    assert nav == [{"Course": ["start.md", *parts]}, {"End": "last.md"}]


def test_a_part_with_no_lesson_is_left_out(toy):
    (toy.root / "docs/kernels/a.md").unlink()
    assert [part.title for part in course.parts(toy.project)] == ["Basics"]


def test_a_bom_and_crlf_change_nothing(toy):
    before = course.parts(toy.project)
    for file in (toy.root / FIRST, toy.root / "mkdocs.yml"):
        file.write_text(file.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert course.parts(toy.project) == before


def test_titles_and_summaries_stay_text(toy):
    toy.edit(FIRST, "# First", "# `x<y` <script>")
    toy.edit("mkdocs.yml", "Where to start.", "<script>")
    html = render(toy, "::: contents")
    assert "<script" not in html
    assert elements(html, "code") == ["x<y"]


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        (FIRST, "Basics", "Basic", "no part 'Basic' in mkdocs.yml; there are: ['Basics', "),
        (FIRST, "part: Basics\n", "", "front matter with `part:`"),
        (FIRST, "order: 9", "order: last", "`order:`, a number"),
        (FIRST, "order: 9", "order: [9", "valid front matter"),
        (FIRST, "order: 9", "order: 10", "docs/kernels/b.md and docs/model/z.md both have order"),
        (FIRST, "# First", "First", "needs a title"),
        (FIRST, "order: 9", "order: 9\nread_first: [kernels/a.md]", "does not come before"),
        (FIRST, "order: 9", "order: 9\nread_first: [model/z.md]", "does not come before"),
        ("mkdocs.yml", "Where to start.", "[model/z.md]", "give each part's title a summary"),
    ],
)
def test_a_mistake_stops_the_build_and_names_the_file(toy, file, old, new, complaint):
    toy.edit(file, old, new)
    with pytest.raises(ProjectError, match=re.escape(complaint)) as raised:
        site.build(toy.project, toy.root / "out")
    assert file in str(raised.value)
