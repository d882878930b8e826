"""Nothing is cut off unseen, hidden by a line or marked wrongly, and each section is near."""

from collections.abc import Callable

import pytest
from browsing import DESKTOP, PHONE, Site, Tab
from playwright.sync_api import expect

CUT_WITH_NO_CUE = """() => [...document.querySelectorAll("article :is(div, code, pre, table)")]
  .filter(e => e.scrollWidth > e.clientWidth + 2 && e.checkVisibility())
  .filter(e => getComputedStyle(e).overflowX != "visible" && e.clientWidth > 1)
  .filter(e => e.querySelector(".tm-numbers") || !getComputedStyle(e).boxShadow.includes("inset"))
  .map(e => `${e.localName}.${e.className}`)"""

CUE_WITH_NOTHING_CUT = """() => [...document.querySelectorAll("[data-scrolls]:has(table)")]
  .filter(scroller => [...scroller.querySelectorAll("th, td")].every(cell => (
    cell.getBoundingClientRect().right - parseFloat(getComputedStyle(cell).paddingRight)
    <= scroller.getBoundingClientRect().right)))
  .map(scroller => `a needless cue on ${scroller.innerText.slice(0, 30)}`)"""

# Walks along every line but the grid's, and names the labels that it passes through.
CROSSED_LABELS = """drawings => drawings.flatMap(svg => {
  const lines = svg.querySelectorAll(":is(polyline, path, line, circle):not(.tm-chart__grid)");
  const move = ({ a, b, c, d, e, f }) => ({ x, y }) => (
    { x: a * x + c * y + e, y: b * x + d * y + f });
  const points = [...lines].flatMap(line => Array.from(
    { length: line.getTotalLength() / 5 }, (_, i) => line.getPointAtLength(5 * i),
  ).map(move(line.getCTM())));
  return [...svg.querySelectorAll("text")].filter(text => {
    const { x, y, width, height } = text.getBBox();
    return points.map(move(text.getCTM().inverse())).some(
      p => p.x > x && p.x < x + width && p.y > y + 3 && p.y < y + height - 3);
  }).map(text => text.textContent);
})"""


def pages_with(site: Site, *marks: str) -> list[str]:
    texts = {p: (site.folder / p / "index.html").read_text("utf-8") for p in site.page_paths()}
    found = [path for path, html in texts.items() if any(mark in html for mark in marks)]
    assert found
    return found


def test_what_a_phone_cuts_off_has_a_cue(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab, faults = new_tab(site, viewport=PHONE), []
    for path in pages_with(site, "tm-numbers", "tm-experiment", "<table>"):
        page = tab.open(path)
        page.locator("details:has(table)").evaluate_all("all => all.map(d => d.open = true)")
        for _ in range(3):
            page.evaluate("new Promise(requestAnimationFrame)")
        for script in (CUT_WITH_NO_CUE, CUE_WITH_NOTHING_CUT):
            faults += [f"/{path}: {name}" for name in page.evaluate(script)]
    assert faults == []


def test_the_shadow_goes_at_the_end_of_a_table(site: Site, new_tab: Callable[..., Tab]) -> None:
    table = new_tab(site, viewport=PHONE).open("kernels/int4/").locator(".tm-scroll[data-scrolls]")
    hint = table.first.evaluate("table => getComputedStyle(table, '::before').content")
    assert "Scroll sideways" in hint
    table.first.evaluate("table => table.scrollLeft = table.scrollWidth")
    expect(table.first).to_have_css("box-shadow", "none")


def test_no_line_crosses_a_label(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab, faults = new_tab(site, java_script_enabled=False), []
    for path in pages_with(site, "tm-chart", "tm-sketch"):
        drawings = tab.open(path).locator(":is(.tm-chart, .tm-sketch) > svg:visible")
        for viewport in (DESKTOP, PHONE):
            tab.page.set_viewport_size(viewport)
            crossed = drawings.evaluate_all(CROSSED_LABELS)
            faults += [f"/{path} at {viewport['width']}: {label}" for label in crossed]
    assert faults == []


def test_only_the_chosen_tab_is_marked(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab = new_tab(site, viewport=PHONE)
    for path in pages_with(site, "tabbed-labels"):
        for row in tab.open(path).locator(".tabbed-labels:visible").all():
            assert row.evaluate("row => getComputedStyle(row, '::before').content") == "none"
            first, last = row.locator("label").first, row.locator("label").last
            last.click()
            expect(first).to_have_css("border-bottom-color", "rgba(0, 0, 0, 0)")
            expect(last).not_to_have_css("border-bottom-color", "rgba(0, 0, 0, 0)")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_each_section_is_one_click_away(
    site: Site, new_tab: Callable[..., Tab], viewport: dict[str, int]
) -> None:
    page = new_tab(site, viewport=viewport).open("")
    folders = {"Course": "start", "Kernels": "kernels", "Practice": "practice", "Reference": "ref"}
    for name, folder in folders.items():
        page.get_by_role("navigation", name="Tabs").get_by_role("link", name=name).click()
        expect(page.locator(".md-tabs__item--active")).to_have_text(name)
        assert page.url.startswith(site.url + folder)


def test_cards_and_panels_lead_to_the_evidence(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab = new_tab(site, java_script_enabled=False)
    for path, holder in (("kernels/", ".tm-kernel"), ("kernels/softmax/", ".tm-evidence")):
        holders = tab.open(path).locator(f"{holder}:not(:has(.tm-withheld))").all()
        for each in holders:
            assert each.locator('a[href$="how-we-measure/"]').count() == 1
            url = each.locator('a[href*="results/"]').first.evaluate("link => link.href")
            assert tab.page.request.get(url).json()["runs"]
