"""The editor, drafts and shared links. Nothing here starts Python."""

import base64
import random
import zlib

import pytest
from browsing import wait_until_quiet
from playwright.sync_api import expect
from runners import FIRST_LINK, PLAYGROUND, Runner


def fragment(code: bytes) -> str:
    return "#code=1." + base64.urlsafe_b64encode(zlib.compress(code)).decode().rstrip("=")


GOOD = fragment(b"print('from a stranger')")
BAD_LINKS = {
    "cut short": (GOOD[:-3], "damaged"),
    "altered": (GOOD[:20] + GOOD[20:].swapcase(), "damaged"),
    "empty": ("#code=", "damaged"),
    "not base64": ("#code=1.%3Cimg%3E", "damaged"),
    "not text": (fragment(b"\xff\xfe"), "damaged"),
    "a later format": (GOOD.replace("=1.", "=2."), "format that this copy"),
    "small, but huge once unpacked": (fragment(b"#" * 10**7), "more code than"),
    "long": (fragment(random.Random(0).randbytes(20_000)), "more code than"),
}


def ready(page):
    runner = Runner(page.locator(".tm-playground"))
    expect(runner.editor).to_be_visible()
    return runner


@pytest.fixture
def tab(site, new_tab):
    tab = new_tab(site)
    tab.open(PLAYGROUND)
    return tab


def test_each_example_keeps_its_draft_and_reset_can_be_undone(tab):
    page, runner = tab.page, ready(tab.page)
    opening = runner.code()[:400]  # the editor draws only the lines near the window
    runner.write("# my add")
    page.get_by_label("Example").select_option("softmax_row")
    assert "def softmax_kernel" in runner.code()
    runner.write("# my softmax")
    page.reload()
    assert ready(page).code() == "# my softmax"
    page.get_by_label("Example").select_option("add_minimal")
    runner.editor.press("Control+z")  # must not bring the other example's text
    assert runner.code() == "# my add"
    runner.press("Reset")
    expect(runner.editor).to_contain_text("def add(")
    assert runner.code().startswith(opening)
    runner.editor.press("Control+z")
    assert runner.code() == "# my add"


def test_the_editor_lets_tab_out_and_keeps_the_themes_shortcuts_quiet(tab):
    page, runner = tab.page, ready(tab.page)
    runner.editor.press("Control+a")
    page.keyboard.type("n p s f / . ,")
    assert runner.code() == "n p s f / . ,"
    assert page.url.endswith(PLAYGROUND)
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_focused()


def test_a_shared_link_shows_its_code_runs_nothing_and_spares_the_draft(site, new_tab, tab):
    author = ready(tab.page)
    code = "print('<b>π ≈ 3 😀</b>')  # ?&#%"
    author.write(code)
    author.press("Share")
    expect(author.status).to_contain_text("Link copied")
    link = tab.page.evaluate("navigator.clipboard.readText()")

    page, asked = new_tab(site).open(PLAYGROUND), []
    ready(page).write("# my draft")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(link)
    for _ in ("as a change of fragment", "as a fresh page"):
        expect(page.locator(".tm-playground__notice")).to_contain_text("has not been run")
        assert ready(page).code() == code
        page.reload()
    ready(page).write("# an edit of theirs")
    page.get_by_label("Example").select_option("add_minimal")
    assert ready(page).code() == "# my draft"
    wait_until_quiet(page, asked)
    assert page.url.endswith(PLAYGROUND)
    assert not [url for url in asked if "pyodide" in url]


def test_a_link_from_the_first_release_still_opens(tab):
    """Readers keep links. Add one for each new format, and change none."""
    page = tab.open(PLAYGROUND + FIRST_LINK)
    expect(page.locator(".tm-playground__notice")).to_contain_text("link")
    assert ready(tab.page).code() == 'import triton\n\nprint(triton.cdiv(10, 4), "π ≈ 3?")'


def test_a_bad_link_is_explained_and_changes_nothing(tab):
    page, runner = tab.page, ready(tab.page)
    notice = page.locator(".tm-playground__notice")
    for link, words in BAD_LINKS.values():
        tab.open(PLAYGROUND + GOOD)
        expect(notice).to_contain_text("has not been run")
        tab.open(PLAYGROUND + link)
        expect(notice).to_contain_text(words)
        assert runner.code() == "print('from a stranger')"
    page.reload()
    expect(notice).to_contain_text("more code than")
    assert "def add_kernel" in ready(page).code()


def test_code_too_long_for_a_link_is_refused(tab):
    runner = ready(tab.page)
    runner.write("# " + random.Random(0).randbytes(15_000).hex())
    runner.press("Share")
    expect(runner.status).to_contain_text("too long for a link")


def test_a_browser_that_stores_nothing_says_so(site, new_tab):
    tab = new_tab(site)
    tab.page.add_init_script("Storage.prototype.setItem = ((set) => function (key, value) {"
        "if (key.startsWith('triton')) throw new Error('full'); set.call(this, key, value);"
        "})(Storage.prototype.setItem)")  # fmt: skip
    runner = ready(tab.open(PLAYGROUND))
    runner.write("# unsaved")
    expect(runner.warning).to_contain_text("not being saved")
    for example in ("softmax_row", "add_minimal"):
        tab.page.get_by_label("Example").select_option(example)
    assert runner.code() == "# unsaved"
