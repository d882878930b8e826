"""Exercises are checked in the page, by the same rules as in tests/exercises."""

from exercising import OVERVIEW, VECTORS, Exercise
from playwright.sync_api import expect

from exercises.answers import NAMES, WRONG, edited, read
from exercises.marking import ENTRY, mark

MARK_IN_THE_PAGE = """async ([answers, entry]) => {
  const { run } = await import(new URL("assets/runner-python.js", tritonRunner.root));
  const { signal } = new AbortController();
  const options = { signal, onStage() {}, onOutput() {}, onLine() {} };
  const results = [];
  for (const [exercise, code] of answers) {
    results.push(await run(code, { entry, exercise }, options));
  }
  return results;
}"""


def test_from_the_starter_past_a_lucky_answer_to_a_pass(site, new_tab):
    tab = new_tab(site)
    exercise = Exercise(tab.open(VECTORS), "copy")
    assert exercise.code() == read("copy", "starter")
    assert exercise.check() == "Not yet. Case 1 of 5 fails: one whole block."
    expect(exercise.problems).to_contain_text(["Never written"])

    exercise.write(
        edited("copy", "offsets, mask=inside", "offsets")
    )  # every element of out is right
    assert exercise.check() == "Not yet. Case 3 of 5 fails: a ragged last block."
    expect(exercise.problems).to_have_count(1)
    expect(exercise.problems).to_contain_text("Out of bounds, line 10")
    expect(exercise.problems).to_contain_text("Program 1 reads x_ptr at offset 13")
    cases = exercise.element.locator(".tm-exercise__cases > li")
    expect(cases).to_contain_text(["Passed: one whole", "Passed: three", "Failed: a ragged"])
    expect(exercise.element.locator(".tm-trace__panel .tm-trace__stray")).to_be_visible()
    expect(exercise.badge).to_be_hidden()
    assert tab.axe_violations() == []

    exercise.write(read("copy"))
    assert exercise.check() == "Solved. All 5 cases pass."
    expect(exercise.problems).to_have_count(0)
    expect(exercise.badge).to_be_visible()

    tab.page.reload()
    exercise = Exercise(tab.page, "copy")
    assert exercise.code() == read("copy")
    expect(exercise.badge).to_be_visible()
    total = tab.open(OVERVIEW).locator(".tm-progress__total")
    expect(total).to_have_text(f"1 of {len(NAMES)} solved. Next: Leaky ReLU")


def test_the_browser_gives_the_verdicts_of_native_python(site, new_tab):
    """The page's NumPy is another build, with 32-bit addresses."""
    one_of_each_kind = {answer.kind: (answer.exercise, answer.code) for answer in WRONG}
    answers = [(name, read(name, file)) for name in NAMES for file in ("starter", "solution")]
    answers += one_of_each_kind.values()

    def verdicts(results):
        return [(r["summary"], [(f["kind"], f["line"]) for f in r["faults"]]) for r in results]

    in_the_page = new_tab(site).open(VECTORS).evaluate(MARK_IN_THE_PAGE, [answers, ENTRY])
    assert verdicts(in_the_page) == verdicts(mark(answers))
    assert sum(result["passed"] for result in in_the_page) == len(NAMES)


def test_the_task_the_hints_and_the_solution_need_no_javascript(site, new_tab):
    page = new_tab(site, java_script_enabled=False).open(VECTORS)
    exercise = page.locator("[data-exercise=copy]")
    assert exercise.locator("pre code").text_content() == read("copy", "starter")
    expect(exercise).to_contain_text("Checking needs JavaScript.")

    hints = page.locator("details.hint")
    for number in range(3):
        expect(hints.nth(number).locator("p")).to_be_hidden()
        if number < 2:
            expect(hints.nth(number + 1)).to_be_hidden()
        hints.nth(number).locator("summary").click()
        expect(hints.nth(number).locator("p")).to_be_visible()

    solution = page.locator("details.solution").first
    solution.locator("summary").click()
    expect(solution.locator("pre code")).to_be_visible()
    assert solution.locator("pre code").text_content() == read("copy")
