"""Nothing typed in the playground or a lesson is lost. The exercises' tests cover damaged data."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect
from runners import FILL_STORAGE, FIRST_LINK, PLAYGROUND, Runner

LESSON = "model/masks/"
LINK_EDIT = "# my edit of the link"
EXAMPLES = {
    "add_minimal": "# größer → </code><b>\nx = 1\n",
    "copy_tiles": "",
    "matmul_tiles": '{"format":2}',
    FIRST_LINK: LINK_EDIT,
}


def sample(name):
    """What a browser held after a release. Never edit one: every later release must open it."""
    return json.loads(Path(__file__).with_name(name).read_text("utf-8"))


PLAIN_TEXT, FORMAT_1 = sample("playground-plain-text.json"), sample("drafts-format-1.json")


def playground(page):
    runner = Runner(page.locator(".tm-playground"))
    expect(runner.editor).to_be_visible()
    return runner


def lesson(page):
    fold = page.locator("details.tm-run:has([data-name=copy_blocks])")
    if fold.get_attribute("open") is None:
        fold.locator("> summary").click()
    runner = Runner(fold)
    expect(runner.editor).to_be_visible()
    return runner


def code_of(page, example):
    page.get_by_label("Example").select_option(example)
    return playground(page).code()


in_both = pytest.mark.parametrize(("path", "find"), [(PLAYGROUND, playground), (LESSON, lesson)])


def test_plain_text_drafts_are_migrated(tab_with):
    page = tab_with(PLAIN_TEXT).open(PLAYGROUND)
    assert playground(page).code() == "# my softmax"
    for _ in ("as they were", "once migrated"):
        assert {name: code_of(page, name) for name in EXAMPLES} == EXAMPLES
        assert code_of(page, "softmax_row") == "# my softmax"
        expect(playground(page).warning).to_be_empty()
        page.reload()
    left = PLAIN_TEXT.keys() & page.evaluate("Object.keys(localStorage)")
    assert left == {"triton-measured:playground:1:#example"}


def test_a_plain_text_draft_stays_while_there_is_no_room_to_migrate_it(tab_with):
    tab = tab_with(PLAIN_TEXT)
    tab.open("").evaluate(FILL_STORAGE)
    for _ in range(2):
        runner = playground(tab.open(PLAYGROUND))
        assert runner.code() == "# my softmax"
        expect(runner.warning).to_contain_text("storage is full")


def test_what_a_tab_of_the_first_release_writes_later_is_kept_too(tab_with):
    stored = FORMAT_1 | {"triton-measured:playground:1:softmax_row": "# late"}
    runner = playground(tab_with(stored).open(PLAYGROUND))
    assert runner.code() == "# my second softmax"
    assert runner.earlier.all_text_contents() == ["# late", "# my softmax"]


def test_format_1_opens(tab_with):
    tab = tab_with(FORMAT_1)
    runner = playground(tab.open(PLAYGROUND))
    assert runner.code() == "# my second softmax"
    assert runner.earlier.all_text_contents() == ["# my softmax"]
    assert {name: code_of(tab.page, name) for name in EXAMPLES} == EXAMPLES
    assert lesson(tab.open(LESSON)).code() == "# my masks"


@in_both
def test_two_tabs_keep_both_versions(tab_with, path, find):
    page = tab_with({}).open(path)
    other_page = page.context.new_page()
    other_page.goto(page.url)
    first, second = find(page), find(other_page)
    first.write("first = 1")
    other_page.wait_for_function("Object.values(localStorage).join().includes('first = 1')")
    second.editor.press("Space")
    expect(second.warning).to_contain_text("Another tab had changed this code.")
    expect(first.earlier).to_have_text(["first = 1"])
    page.reload()
    assert find(page).earlier.all_text_contents() == ["first = 1"]


@in_both
def test_a_reset_keeps_even_one_letter_over_a_reload(tab_with, path, find):
    tab = tab_with({})
    runner = find(tab.open(path))
    runner.editor.press("Control+Home")
    runner.editor.press("$")
    runner.press("Reset")
    tab.page.reload()
    runner = find(tab.page)
    assert "$" not in runner.code()
    runner.element.get_by_text("Earlier versions (1)").click()
    runner.press("Restore")
    expect(runner.editor).to_contain_text("$")
    assert tab.axe_violations() == []


def test_each_example_has_its_own_earlier_versions(tab_with):
    page = tab_with({}).open(PLAYGROUND)
    runner = playground(page)
    runner.write("mine = 1")
    runner.press("Reset")
    code_of(page, "softmax_row")
    expect(runner.earlier).to_have_count(0)
    code_of(page, "add_minimal")
    expect(runner.earlier).to_have_text(["mine = 1"])


def test_a_lessons_edit_outlasts_a_reload_and_stays_in_that_lesson(tab_with):
    tab = tab_with({})
    lesson(tab.open(LESSON)).write("mine = 1")
    for path in (LESSON, LESSON + "index.html"):
        runner = lesson(tab.open(path))
        assert runner.code() == "mine = 1"
        expect(runner.status).to_contain_text("This is your edit")
    assert "mine" not in lesson(tab.open("model/kernel-and-launcher/")).code()


def test_a_key_on_a_runners_button_does_not_turn_the_page(tab_with):
    page = tab_with({}).open(LESSON)
    runner = lesson(page)
    page.evaluate("navigation.onnavigate = event => { event.preventDefault(); turns++ }; turns = 0")
    for key in "np.,":
        runner.element.get_by_role("button", name="Reset").press(key)
    assert page.evaluate("turns") == 0
    page.locator("h1").click()
    page.keyboard.press("n")
    assert page.evaluate("turns") == 1


def test_an_edited_link_says_so_and_can_be_seen_as_it_was_sent(tab_with):
    tab = tab_with({})
    runner = playground(tab.open(PLAYGROUND + FIRST_LINK))
    notice, sent = tab.page.locator(".tm-playground__notice"), runner.code()
    runner.write(LINK_EDIT)
    tab.open("")
    assert playground(tab.open(PLAYGROUND + FIRST_LINK)).code() == LINK_EDIT
    expect(notice).to_contain_text("You have edited this link’s code")
    runner.press("Reset")
    expect(notice).to_contain_text("This code came with the link")
    assert runner.code() == sent
    expect(runner.earlier).to_have_text([LINK_EDIT])
