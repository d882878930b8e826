"""Pasting an error message into the search box finds its entry in the error index."""

import html
import json
import re
from collections.abc import Callable, Iterator

import pytest
from browsing import PHONE, Site, Tab
from playwright.sync_api import Page, expect

from triton_measured.records.project import Project
from triton_measured.records.results import Results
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
HITS = ".tm-hits a"
FIND_ALL = "async ([url, texts]) => Promise.all(texts.map((await import(url)).errorsFor))"
OTHER_RESULTS = ".md-search-result__list:last-child > li"


def anchor(file_stem: str) -> str:
    return file_stem.replace("_", "-")


def recorded_messages() -> Iterator[tuple[str, str]]:
    results = Results(PROJECT)
    for environment in {name for name, _ in results.runs}:
        for snippet in TOPIC.snippets:
            evidence = results.evidence(snippet, environment)
            for check in evidence.checks if evidence else []:
                if check.detail.startswith(CAUGHT):
                    yield anchor(snippet.file.stem), check.detail.removeprefix(CAUGHT)


def phrases(site: Site) -> dict[str, list[str]]:
    text = (site.folder / INDEX / "index.html").read_text(encoding="utf-8")
    entries = [
        re.match(r'(?s)(.+?)".*?data-phrases="(.+?)"', e) for e in text.split('<h3 id="')[1:]
    ]
    return {entry[1]: json.loads(html.unescape(entry[2])) for entry in entries}


def paste(page: Page, text: str) -> None:
    page.get_by_role("textbox", name="Search").fill("")
    expect(page.locator(HITS)).to_have_count(0)
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.keyboard.press("ControlOrMeta+V")


def test_every_file_has_an_entry_named_after_it(site: Site) -> None:
    assert {anchor(snippet.file.stem) for snippet in TOPIC.snippets} <= set(phrases(site))


def test_every_phrase_finds_its_entry_and_no_other(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site).open("")
    pairs = [(entry, phrase) for entry, own in phrases(site).items() for phrase in own]
    messages = [FRAMES + phrase.replace("…", "x") for _, phrase in pairs]
    answers = page.evaluate(FIND_ALL, [f"{site.url}assets/search-errors.js", messages])
    for (entry, phrase), found in zip(pairs, answers, strict=True):
        assert f"{site.url}{INDEX}#{entry}" in [hit["href"] for hit in found], phrase
        assert len(found) == 1 + ("outside of the scope" in phrase), phrase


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
    expect(page.locator(HITS)).to_be_visible()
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


@pytest.mark.parametrize("width", [390, 820, 1366])
def test_a_result_on_this_page_comes_into_view(
    site: Site, new_tab: Callable[..., Tab], width: int
) -> None:
    page = new_tab(site, viewport={"width": width, "height": 800}).open(f"{INDEX}#no-grid")
    shared_memory = ("out of resource: shared memory", "out-of-shared-memory")
    for message, entry in [
        shared_memory,
        shared_memory,
        ("Loop-carried variable", "loop-changes-type"),
    ]:
        page.evaluate("scrollBy(0, 2000)")
        if width < 960:
            page.locator('.md-header__button[for="__search"]').click()
            expect(page.locator("body")).to_have_attribute("data-md-scrolllock", "")
        paste(page, message)
        page.locator(HITS).click()
        page.wait_for_timeout(600)  # the theme scrolls back after a delay
        expect(page.locator(f"#{entry}")).to_be_in_viewport()
        expect(page.locator("#__search")).not_to_be_checked()


def test_an_unknown_error_is_told_so_and_shown_nothing_else(
    site: Site, new_tab: Callable[..., Tab]
) -> None:
    page = new_tab(site).open("")
    paste(page, FRAMES + 'OddError: "softmax" -> ^ ~\n')
    expect(page.locator(HITS)).to_contain_text("no entry")
    expect(page.locator(OTHER_RESULTS).first).to_be_attached(timeout=30_000)
    expect(page.locator(OTHER_RESULTS).first).to_be_hidden()
    page.keyboard.press("Enter")
    page.wait_for_url(f"{site.url}practice/check/")


def test_a_number_in_a_query_loses_no_results(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site).open("")
    for digit in range(10):
        page.get_by_role("textbox", name="Search").fill("")
        expect(page.locator(OTHER_RESULTS)).to_have_count(0)
        page.get_by_role("textbox", name="Search").fill(f"softmax {digit}")
        expect(page.locator(OTHER_RESULTS).first).to_be_visible(timeout=30_000)


def test_a_pasted_sentence_still_finds_pages(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site).open("")
    paste(page, "softmax: rows that do not fit")
    expect(page.locator(HITS)).to_contain_text("no entry")
    expect(page.locator(OTHER_RESULTS).first).to_be_visible(timeout=30_000)
    expect(page.locator(OTHER_RESULTS).first).to_contain_text("softmax", ignore_case=True)
