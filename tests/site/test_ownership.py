"""The who-owns-what comparison, on the real page."""

import pytest
from browsing import PHONE
from playwright.sync_api import expect

from triton_measured.pages.excerpts import find_source
from triton_measured.records.project import Project

PAGE = "model/why-triton/"


def marked(widget):
    """The marked text of the CUDA file, and of the Triton one."""
    panes = widget.locator(".tm-listing").all()
    return ["".join(pane.locator('[role="mark"]').all_text_contents()) for pane in panes]


def test_every_concern_marks_both_files_and_has_a_note_for_each(site, new_tab):
    widgets = new_tab(site).open(PAGE).locator(".tm-ownership").all()
    assert widgets
    for widget in widgets:
        seen = []
        for choice in widget.get_by_role("radio").all():
            choice.check()
            expect(widget.locator("dd:visible > strong")).to_contain_text(["CUDA:", "Triton:"])
            expect(widget.locator("dd:visible")).to_have_count(2)
            assert all(marked(widget))
            assert marked(widget) not in seen
            seen.append(marked(widget))
        assert len(seen) >= 4


def test_arrow_keys_choose_and_leave_the_other_pair_alone(site, new_tab):
    page = new_tab(site).open(PAGE)
    scale, row_sum = page.locator(".tm-ownership").all()
    scale.get_by_role("radio", name="Indexing").focus()
    page.keyboard.press("ArrowRight")
    expect(scale.get_by_role("radio", name="Masking")).to_be_checked()
    source = find_source(Project.locate(), "scale")
    masking = " ".join(source.lines[number] for number in source.select("masking"))
    assert marked(scale)[1].split() == masking.split()
    cuda, triton = marked(row_sum)
    assert "__syncthreads" in cuda
    assert "tl.sum" in triton


def test_all_notes_and_code_show_without_javascript(site, new_tab):
    page = new_tab(site, java_script_enabled=False).open(PAGE)
    expect(page.locator(".tm-ownership__picker:visible")).to_have_count(0)
    concerns = page.locator(".tm-ownership__picker input").count()
    expect(page.locator(".tm-ownership + dl dt:visible")).to_have_count(concerns)
    expect(page.locator(".tm-ownership .tm-line", has_text="__syncthreads")).to_be_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_marked_code_is_legible_on_a_phone(site, new_tab, scheme):
    tab = new_tab(site, viewport=PHONE, color_scheme=scheme)
    for choice in tab.open(PAGE).get_by_role("radio", name="Coalescing").all():
        choice.check()
    assert tab.sideways_scroll() == 0
    assert tab.axe_violations() == []
