"""Stepping through traced programs in the browser."""

import json
from collections.abc import Callable

import pytest
from browsing import PHONE, Site, Tab
from playwright.sync_api import expect

NewTab = Callable[..., Tab]


def test_programs_and_variants_by_keyboard(site: Site, new_tab: NewTab) -> None:
    figure = new_tab(site).open("kernels/vector-add/").locator(".tm-trace")
    store = figure.get_by_role("listitem").last
    expect(store).to_contain_text("stores 1 element of out_ptr; 3 masked")

    figure.get_by_role("radio", name="13").press("ArrowRight")
    expect(store.locator("span")).to_have_text("stores 4 elements of out_ptr")
    figure.get_by_role("radio", name="17").check()
    expect(figure.get_by_role("slider")).to_have_attribute("aria-valuetext", "Program 4")
    figure.get_by_role("radio", name="8").check()
    expect(store).to_contain_text("7 masked")

    figure.get_by_role("slider").press("ArrowLeft")
    expect(figure.locator("path.tm-trace__store")).to_have_attribute("d", "M8 0h8v1h-8z")
    figure.get_by_role("button", name="Previous program").press("Enter")
    expect(figure.get_by_role("status")).to_contain_text("Program 0 loads 8 elements of x_ptr")


def test_a_loop_has_steps_and_stores_after_the_last(site: Site, new_tab: NewTab) -> None:
    figure = new_tab(site).open("kernels/matmul/").locator(".tm-trace").first
    figure.get_by_role("button", name="Next step").click()
    expect(figure.get_by_role("listitem").first).to_contain_text("128 masked")
    expect(figure.locator("path.tm-trace__store")).to_have_count(0)
    figure.get_by_role("button", name="Next step").click()
    expect(figure.locator("path.tm-trace__store")).to_have_count(1)


@pytest.mark.parametrize("path", ["model/tensors/", "model/masks/", "kernels/matmul/"])
def test_the_frame_is_the_same_without_javascript(site: Site, new_tab: NewTab, path: str) -> None:
    def frames(tab: Tab) -> list[str]:
        return [frame.inner_html() for frame in tab.open(path).locator(".tm-trace__frame").all()]

    static = frames(new_tab(site, java_script_enabled=False))
    assert static
    assert frames(new_tab(site)) == static


def test_a_picture_drawn_at_run_time_keeps_its_text_as_text(site: Site, new_tab: NewTab) -> None:
    page = new_tab(site).open("kernels/vector-add/")
    picture = json.loads(page.locator(".tm-trace script").text_content() or "")["pictures"][0]
    picture["code"] = dict.fromkeys(picture["code"], "<img src=x>")
    script = "picture => tritonTraces.draw(document.querySelector('article'), picture)"
    page.evaluate(script, picture)
    page.get_by_role("button", name="Next program").click()
    expect(page.locator("path.tm-trace__store")).to_have_attribute("d", "M4 0h4v1h-4z")
    expect(page.locator("article li code")).to_have_text(["<img src=x>"] * 3)

    page.evaluate(script, picture | {"programs": [], "marks": []})
    expect(page.locator("article")).to_contain_text("No loads or stores")


@pytest.mark.parametrize("path", ["model/programs/", "model/tensors/", "kernels/softmax/"])
def test_every_variant_is_readable_on_a_phone(site: Site, new_tab: NewTab, path: str) -> None:
    tab = new_tab(site, viewport=PHONE)
    page = tab.open(path)
    for option in page.locator(".tm-trace [type=radio]").all():
        option.check()
        sizes = page.locator(".tm-trace text").evaluate_all(
            "all => all.map(t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
        )
        assert min(sizes) >= 10
        assert tab.sideways_scroll() == 0
