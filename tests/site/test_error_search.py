"""Pasting an error message into the search box finds its entry in the error index."""

import re
from collections.abc import Callable, Iterator

from browsing import PHONE, Site, Tab
from playwright.sync_api import Page, expect

from triton_measured.records.project import Project
from triton_measured.records.results import Results, is_fresh
from triton_measured.records.schema import CAUGHT

PROJECT = Project.locate()
TOPIC = PROJECT.topics["pitfalls-errors"]
INDEX = "pitfalls/errors/"
FRAMES = """\
Traceback (most recent call last):
  File "train.py", line 31, in <module>
    y = my_kernel[grid](x, *rest, n - 1, BLOCK=2**10)
        ^^^^^^^^^^^^^^~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
"""
HITS = '[aria-label="Matches in the error index"] a'
OTHER_RESULTS = ".md-search-result__list:last-child > li"


def anchor(file_stem: str) -> str:
    return file_stem.replace("_", "-")


def recorded_messages() -> Iterator[tuple[str, str]]:
    results = Results(PROJECT)
    for environment in {name for name, _ in results.runs}:
        for snippet in TOPIC.snippets:
            evidence = results.evidence(snippet, environment)
            for check in evidence.checks if evidence and is_fresh(snippet, evidence) else []:
                if check.detail.startswith(CAUGHT):
                    yield anchor(snippet.file.stem), check.detail.removeprefix(CAUGHT)


def paste(page: Page, text: str) -> None:
    page.get_by_role("textbox", name="Search").fill("")
    expect(page.locator(HITS)).to_have_count(0)
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("ControlOrMeta+V")


def test_every_file_has_an_entry_named_after_it(site: Site) -> None:
    html = (site.folder / INDEX / "index.html").read_text(encoding="utf-8")
    anchors = re.findall(r'<h3 id="([^"]+)"', html)
    assert sorted(anchors) == sorted(anchor(snippet.file.stem) for snippet in TOPIC.snippets)


def test_every_recorded_message_finds_its_entry(site: Site, new_tab: Callable[..., Tab]) -> None:
    messages = sorted(set(recorded_messages()))
    assert len(messages) > len(TOPIC.snippets)
    page = new_tab(site).open("kernels/softmax/")
    for entry, message in messages:
        paste(page, FRAMES + message)
        expect(page.locator(f'{HITS}[href="{site.url}{INDEX}#{entry}"]'), message).to_be_visible()
        shares_its_message = "outside of the scope of a kernel" in message
        assert page.locator(HITS).count() == (2 if shares_its_message else 1), message


def test_the_message_of_our_own_files_finds_an_entry(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    source = PROJECT.find_snippet("vector_add").file.read_text(encoding="utf-8")
    [message] = re.findall(r'SystemExit\("(.+)"\)', source)
    page = new_tab(site).open("")
    paste(page, message)
    expect(page.locator(HITS)).to_have_attribute("href", f"{site.url}{INDEX}#no-active-driver")


def test_enter_opens_the_entry_of_a_wrapped_message(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    page = new_tab(site).open("")
    paste(page, "ValueError: numel (4194304) exceeds triton maxi\nmum tensor numel (1048576)")
    expect(page.locator(OTHER_RESULTS).first).to_be_visible()
    page.keyboard.press("Enter")
    page.wait_for_url(f"{site.url}{INDEX}#block-too-large")


def test_a_message_entered_with_no_key_press_is_found_on_a_phone(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    tab = new_tab(site, viewport=PHONE)
    page = tab.open("")
    page.locator('.md-header__button[for="__search"]').click()
    page.get_by_role("textbox", name="Search").fill("unsupported AST node type: Continue")
    page.locator(HITS).click()
    page.wait_for_url(f"{site.url}{INDEX}#break-in-a-loop")


def test_an_unknown_traceback_is_searched_by_its_last_line(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    page = new_tab(site).open("")
    paste(page, FRAMES + 'OddError: "softmax" -> ^ ~\n')
    expect(page.get_by_role("textbox", name="Search")).to_have_value("OddError softmax")
    expect(page.locator(OTHER_RESULTS).first).to_contain_text("softmax", ignore_case=True)
    expect(page.locator(HITS)).to_have_count(0)
