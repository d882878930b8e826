"""The compiler explorer, the thread map and the heat map, on the real lessons."""

import json
from collections.abc import Callable

import pytest
from browsing import PHONE, Site, Tab
from playwright.sync_api import expect

LESSON = "model/compiler/"
LIT = "[data-panel]:not([hidden]) .tm-lit"
CLIPPED = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"


def test_choosing_a_line_lights_what_it_became(site: Site, new_tab: Callable[..., Tab]) -> None:
    explorer = new_tab(site).open(LESSON).locator(".tm-explorer").first
    explorer.get_by_role("button", name="+ alpha").click()
    expect(explorer.locator(f"{LIT} b")).to_have_text(["tt.splat", "arith.mulf", "arith.addf"])
    explorer.get_by_role("button", name="PTX").click()
    expect(explorer.locator(f"{LIT} b")).to_have_text(["fma.rn.f32"] * 4)
    expect(explorer.get_by_role("status")).to_contain_text("became 4 lines of PTX")

    explorer.get_by_text("st.global").click()
    expect(explorer.locator("button.tm-lit")).to_contain_text("tl.store")


def test_the_keyboard_brings_lit_lines_into_view_on_a_phone(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    tab = new_tab(site, viewport=PHONE)
    explorer = tab.open(LESSON).locator(".tm-explorer").last
    explorer.get_by_role("button", name="PTX").press("Enter")
    explorer.get_by_role("button", name="tl.max").press("ArrowDown")
    expect(explorer.get_by_role("button", name="tl.exp")).to_be_focused()
    explorer.get_by_role("status").scroll_into_view_if_needed()
    expect(explorer.locator(LIT, has_text="ex2.approx").last).to_be_in_viewport()
    assert tab.sideways_scroll() == 0


def test_the_map_follows_the_number_of_warps(site: Site, new_tab: Callable[..., Tab]) -> None:
    threads = new_tab(site).open(LESSON).locator(".tm-threads")
    first_row = threads.locator("[data-panel]:not([hidden]) tbody tr").first.locator("td + td")
    expect(first_row).to_have_count(8)
    threads.get_by_role("button", name="1 warp").press("Space")
    expect(first_row).to_have_text(["0", "1", "2", "3"])
    threads.get_by_role("button", name="16 warps").click()
    expect(first_row.first).to_have_text("0 256")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_panel_is_legible_on_a_phone(
    site: Site, new_tab: Callable[..., Tab], scheme: str
) -> None:
    tab = new_tab(site, viewport=PHONE, color_scheme=scheme)
    page = tab.open(LESSON)
    page.evaluate("document.querySelectorAll('[data-panel]').forEach(p => p.hidden = false)")
    assert tab.axe_violations() == []
    assert tab.sideways_scroll() == 0
    assert page.locator(".tm-threads :is(th, td)").evaluate_all(CLIPPED) == []


def test_a_heat_map_fits_a_phone(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site, viewport=PHONE).open("model/autotuning/")
    maps = page.locator(".tm-scroll:has(.tm-heat-map)")
    expect(maps.first).to_be_visible()
    assert maps.evaluate_all(CLIPPED) == []


def test_every_panel_shows_without_javascript(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site, java_script_enabled=False).open(LESSON)
    expect(page.locator(".tm-explorer").first.locator("[data-panel]:visible")).to_have_count(3)
    expect(page.locator(".tm-threads table:visible")).to_have_count(5)


def test_search_holds_the_prose_but_not_the_listings(site: Site) -> None:
    index = json.loads((site.folder / "search/search_index.json").read_text(encoding="utf-8"))
    indexed = "".join(doc["text"] for doc in index["docs"] if doc["location"].startswith(LESSON))
    assert "PTX" in indexed
    assert "_param_0" in (site.folder / LESSON / "index.html").read_text(encoding="utf-8")
    assert "_param_0" not in indexed
