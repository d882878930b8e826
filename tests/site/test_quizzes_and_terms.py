"""Quizzes, experiments and glossary terms in the browser, on a toy page."""

from collections.abc import Callable, Iterator

import pytest
from browsing import PHONE, SUB_PATH, Site, Tab, serving
from playwright.sync_api import expect

from toy_project import Toy
from toy_site import add_site, with_evidence
from triton_measured.pages.site import build

NewTab = Callable[..., Tab]

PAGE = """\
# The end

This sentence is long enough to end with a warp. Another warp follows.

!!! quiz "How many threads?"
    - [ ] Sixteen.
        That is half.
    - [x] Thirty-two.
        On NVIDIA cards.

::: experiment double tiles
::: heat-map double tiles rows=Tile columns=Warps value=Rate
"""
DEFINITION = "A group of 32 threads that execute each instruction together, on one multiprocessor."
TILES = [{"Tile": tile, "Warps": n, "Rate": tile * n} for tile in (32, 64) for n in (2, 4, 8)]


@pytest.fixture(scope="module")
def toy_site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    root = tmp_path_factory.mktemp("quiz-site")
    toy = add_site(Toy.create(root / "project"))
    toy.save(with_evidence(toy.measure(), experiments={"tiles": TILES}))
    toy.write("docs/lessons/double.md", "# Doubling\n")
    toy.write("docs/last.md", PAGE)
    toy.write("docs/reference/glossary.md", f"# Glossary\n\nwarp {{ #warp }}\n:   {DEFINITION}\n")
    toy.edit("mkdocs.yml", "last.md]", "last.md, reference/glossary.md]")
    build(toy.project, root / SUB_PATH)
    with serving(root) as served:
        yield served


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])
def test_choosing_an_option_shows_its_verdict_and_no_other(
    toy_site: Site, new_tab: NewTab, scripts: bool
) -> None:
    page = new_tab(toy_site, java_script_enabled=scripts).open("last/")
    shown = page.locator(".tm-quiz__reason:visible")
    expect(shown).to_have_count(0)
    page.get_by_text("Sixteen.").click()
    expect(shown).to_have_text(["Wrong. That is half."], use_inner_text=True)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(shown.last).to_have_text("Right. On NVIDIA cards.", use_inner_text=True)


def test_a_definition_shows_on_hover_and_can_be_pointed_at(toy_site: Site, new_tab: NewTab) -> None:
    tab = new_tab(toy_site)
    tab.page.clock.install()  # first, since it cannot cancel a timer that the real clock began
    page = tab.open("last/")
    tip = page.get_by_role("tooltip")
    page.locator(".tm-term").hover()
    tip.hover()
    page.clock.run_for(1000)
    expect(tip).to_have_text(DEFINITION)
    page.locator("h1").hover()
    page.clock.run_for(1000)
    expect(tip).to_be_hidden()


def test_the_keyboard_shows_dismisses_and_follows_a_term(toy_site: Site, new_tab: NewTab) -> None:
    page = new_tab(toy_site).open("last/")
    term = page.locator(".tm-term")
    term.focus()
    expect(term).to_have_accessible_description(DEFINITION)
    term.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()
    term.press("Enter")
    expect(page.locator("dt:target")).to_have_text("warp")


def test_one_tap_defines_a_term_and_a_second_follows_it(toy_site: Site, new_tab: NewTab) -> None:
    page = new_tab(toy_site, viewport=PHONE, has_touch=True).open("last/")
    term, tip = page.locator(".tm-term"), page.get_by_role("tooltip")
    term.tap()
    box = tip.bounding_box()
    assert box is not None
    assert 0 <= box["x"] <= PHONE["width"] - box["width"]
    page.locator("h1").tap()
    expect(tip).to_be_hidden()
    term.tap()
    expect(tip).to_have_text(DEFINITION)
    term.tap()
    expect(page.locator("dt:target")).to_have_text("warp")


def test_without_scripts_a_term_keeps_its_definition(toy_site: Site, new_tab: NewTab) -> None:
    page = new_tab(toy_site, java_script_enabled=False).open("last/")
    expect(page.locator(".tm-term")).to_have_attribute("title", DEFINITION)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_everything_open_passes_axe_and_fits_a_phone(
    toy_site: Site, new_tab: NewTab, scheme: str
) -> None:
    tab = new_tab(toy_site, color_scheme=scheme, viewport=PHONE)
    tab.open("last/")
    tab.unfold()
    tab.page.locator(".tm-term").focus()
    assert tab.axe_violations() == []
    assert tab.sideways_scroll() == 0
