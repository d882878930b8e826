"""A reader's work on the exercises is never lost, nor written over unread."""

import json
from pathlib import Path

from exercising import OVERVIEW, VECTORS, Exercise
from playwright.sync_api import expect
from runners import FILL_STORAGE

from exercises.answers import read

KEY = "triton-measured:exercise:copy"
# What a browser held after the first release. Never edit it: every later release must open it.
FORMAT_1 = json.loads(Path(__file__).with_name("exercises-format-1.json").read_text("utf-8"))
NEWER = '{"format":2,"files":{"kernel.py":"mine"}}'
DAMAGED = [
    '{"format":1,"code":"<b>cut off',
    "",
    "null",
    "[]",
    '{"code":"no format","solved":false,"earlier":[]}',
    '{"format":1,"code":7,"solved":false,"earlier":[]}',
    '{"format":1,"code":"","solved":"yes","earlier":[]}',
    '{"format":1,"code":"","solved":false,"earlier":[null]}',
]


def test_format_1_opens(tab_with):
    tab = tab_with(FORMAT_1)
    copy = Exercise(tab.open(VECTORS), "copy")
    assert copy.code() == "# größer → </code><b>\nx = 1\n"
    assert copy.earlier.all_text_contents() == ["second = 2\n", "first = 1\n"]
    expect(copy.badge).to_be_visible()
    expect(copy.warning).to_be_empty()
    reverse = Exercise(tab.page, "reverse")
    assert reverse.code() == "half = 0.5"
    expect(reverse.badge).to_be_hidden()

    rows = tab.open(OVERVIEW).locator(".tm-progress li:has(.tm-progress__state:not(:empty))")
    assert rows.locator("> a").all_text_contents() == ["Copy", "Reverse", "Attention"]
    expect(rows.locator(".tm-progress__state")).to_have_text(["Solved", "Started", "Solved"])


def test_code_survives_a_reload_and_a_reset(tab_with):
    tab = tab_with({})
    exercise = Exercise(tab.open(VECTORS), "copy")
    assert exercise.stored() is None
    exercise.write("mine = 1")
    tab.page.reload()
    exercise = Exercise(tab.page, "copy")
    assert exercise.code() == "mine = 1"

    exercise.press("Reset")
    tab.page.reload()
    exercise = Exercise(tab.page, "copy")
    assert exercise.code() == read("copy", "starter")
    exercise.write("other = 2")
    exercise.element.get_by_text("Earlier versions (1)").click()
    exercise.press("Restore")
    assert exercise.code() == json.loads(exercise.stored())["code"] == "mine = 1"
    assert exercise.earlier.all_text_contents() == ["other = 2", "mine = 1"]
    assert tab.axe_violations() == []


def test_two_tabs_keep_both_versions(tab_with):
    tab = tab_with({})
    first = Exercise(tab.open(VECTORS), "copy")
    other_page = tab.page.context.new_page()
    other_page.goto(tab.page.url)
    second = Exercise(other_page, "copy")
    first.write("first = 1")
    other_page.wait_for_function("key => localStorage.getItem(key)", arg=KEY)
    second.write("second = 2")
    expect(second.warning).to_contain_text("Another tab had changed this code.")
    stored = json.loads(second.stored())
    assert (stored["code"], stored["earlier"][0]["code"]) == ("second = 2", "first = 1")


def test_newer_data_is_named_and_left_alone(tab_with):
    tab = tab_with({KEY: NEWER})
    exercise = Exercise(tab.open(VECTORS), "copy")
    exercise.write("mine = 1")
    expect(exercise.warning).to_contain_text("A newer version of this site saved this code")
    assert exercise.stored() == NEWER
    expect(tab.open(OVERVIEW).locator(".tm-progress__state").first).to_have_text("Unreadable")


def test_every_kind_of_damage_is_noticed_and_left_alone(tab_with):
    page = tab_with({}).open(OVERVIEW)
    script = """([key, raw]) => {
      localStorage.setItem(key, raw);
      const saved = Object.assign(new Draft("exercise", "copy"), { code: "mine = 1" });
      saved.save();
      return [saved.problem, localStorage.getItem(key)];
    }"""
    for raw in DAMAGED:
        assert page.evaluate(script, [KEY, raw]) == ["damaged", raw]


def test_damaged_data_is_shown_and_can_be_set_aside(tab_with):
    tab = tab_with({KEY: DAMAGED[0]})
    exercise = Exercise(tab.open(VECTORS), "copy")
    exercise.write("mine = 1")
    expect(exercise.warning).to_contain_text("cannot be read, and has been left as it is")
    expect(exercise.element.get_by_label("What was saved")).to_have_text(DAMAGED[0])
    assert exercise.stored() == DAMAGED[0]

    exercise.press("Set it aside, and save again")
    expect(exercise.warning).to_be_empty()
    assert json.loads(exercise.stored())["code"] == "mine = 1"
    assert DAMAGED[0] in tab.page.evaluate("Object.values(localStorage)")


def test_a_full_store_is_named_until_there_is_room(tab_with):
    tab = tab_with({})
    exercise = Exercise(tab.open(VECTORS), "copy")
    tab.page.evaluate(FILL_STORAGE)
    exercise.write("mine = 1")
    expect(exercise.warning).to_contain_text("storage is full. Your work is not being saved")
    tab.page.evaluate("localStorage.removeItem('filler')")
    exercise.write("mine = 2")
    expect(exercise.warning).to_be_empty()
    assert json.loads(exercise.stored())["code"] == "mine = 2"


def test_a_browser_that_forbids_storage_can_still_edit(tab_with):
    tab = tab_with({})
    stacks = []
    tab.page.on("pageerror", lambda error: stacks.append(error.stack))
    tab.page.add_init_script("""Object.defineProperty(window, "localStorage", {
      get() { throw new Error("Access is denied."); },
    })""")
    exercise = Exercise(tab.open(VECTORS), "copy")
    expect(exercise.warning).to_contain_text("does not let the site store anything")
    exercise.write("mine = 1")
    assert exercise.code() == "mine = 1"
    expect(tab.open(OVERVIEW).locator(".tm-progress")).to_contain_text("store your progress")
    # The theme's own scripts do raise, when they look for the reader's colour scheme.
    assert [stack for stack in stacks if "__md_get" not in stack] == []
    tab.faults[:] = [fault for fault in tab.faults if not fault.endswith("Access is denied.")]
