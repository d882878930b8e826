"""Running code in the page. Python takes seconds to start, so most tests share one tab."""

import json
import subprocess
import sys

import numpy as np
import pytest
from both_interpreters import ROUNDED, SCRIPTS
from browsing import DESKTOP, PHONE, Tab, wait_until_quiet
from playwright.sync_api import expect
from runners import PATIENCE_MS, PLAYGROUND, Runner

from triton_measured.pages import drivers
from triton_measured.records.project import Project
from triton_measured.runtime.local import run_requests
from triton_measured.tritons import environment

PROJECT = Project.locate()
ENDLESS = "print('started')\nwhile True: pass"
EVERY_CALL = """
import torch, zlib
for call in CALLS:
    words = []
    for trial in range(6):
        answer, names = outcome(torch, call, f"{call}{trial}")
        # What integer a NaN becomes is up to the processor.
        if all(names[name].isfinite().all() for name in names.tensors if name in names):
            words.append("refused" if isinstance(answer, Exception) else repr(answer))
    print(call[:24], zlib.crc32(repr(words).encode()))
"""


@pytest.fixture(scope="module")
def tab(site, browser):
    with browser.new_context(viewport=DESKTOP, reduced_motion="reduce") as context:
        tab = Tab(context.new_page(), site)
        tab.open(PLAYGROUND)
        yield tab


@pytest.fixture
def runner(tab):
    tab.faults.clear()
    yield Runner(tab.page.locator(".tm-runner"))
    assert tab.faults == []


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    """What each script prints on real Triton and torch."""
    folder = tmp_path_factory.mktemp("native")
    for name, script in SCRIPTS.items():
        (folder / f"run_{name}.py").write_text(script)
    command = [sys.executable, "-c", "".join(f"import run_{n}; print('#');" for n in SCRIPTS)]
    variables = environment("3.9", interpret=True)
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(zip(SCRIPTS, done.stdout.split("#\n"), strict=False))


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_page_computes_what_the_native_interpreter_does(runner, native, name):
    printed = runner.run(SCRIPTS[name])
    assert "error" not in runner.wait(), runner.problems.all_inner_texts()
    if name in ROUNDED:
        ours, theirs = np.array(json.loads(printed)), np.array(json.loads(native[name]))
        assert np.abs(ours - theirs).max() <= 8 * np.finfo(np.float32).eps * np.abs(theirs).max()
    else:
        assert printed == native[name] != ""


def test_every_runner_on_the_site_does_what_was_recorded(site, new_tab, runner):
    visitor, codes = new_tab(site), {}
    for path in site.page_paths():
        if (
            path != PLAYGROUND
            and "tm-run__recorded" in (site.folder / path / "index.html").read_text()
        ):
            for listing in visitor.open(path).locator(".tm-run__recorded").all():
                codes[listing.get_attribute("data-name")] = listing.locator(
                    "textarea"
                ).input_value()
    assert codes == {name: drivers.program(PROJECT, name).code for name in drivers.names(PROJECT)}

    for name, recorded in drivers.recorded(PROJECT).items():
        printed = runner.run(codes[name])
        problems = filter(None, [recorded["error"], *recorded["faults"]])
        messages = runner.problems.locator("span").all_text_contents()
        assert messages == [problem["message"] for problem in problems], name
        assert printed == recorded["output"], name


@pytest.mark.parametrize("name", ["vector_add", "softmax", "matmul", "layer_norm"])
def test_a_script_for_a_gpu_runs_as_pasted(runner, name):
    code = (PROJECT.root / f"tests/runner/gpu_scripts/{name}.py").read_text()
    [expected] = run_requests(PROJECT, [(code, {})])
    assert runner.run(code) == expected["output"]
    assert runner.wait() == "Finished. The tracer saw no fault."
    expect(runner.element.locator(".tm-runner__note")).to_contain_text("stand-in")


def test_the_stand_in_for_torch_answers_in_the_page_as_it_does_here(runner):
    """It is compared with PyTorch here, and the page has another NumPy, with 32-bit indices."""
    code = (PROJECT.root / "tests/runner/torch_calls.py").read_text() + EVERY_CALL
    [expected] = run_requests(PROJECT, [(code, {})])
    assert expected["error"] is None
    assert runner.run(code).splitlines() == expected["output"].splitlines()


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("grid_not_a_tuple", "kernel[grid]", "A grid is a tuple"),
        ("if_on_a_block", "if x", "tl.where"),
    ],
)
def test_a_common_slip_gets_its_cause(runner, name, line, cause):
    runner.run(drivers.program(PROJECT, name).code)
    expect(runner.problems).to_contain_text(cause)
    expect(runner.element.locator(".tm-runner__marked")).to_contain_text(line)


def test_an_error_is_marked_at_the_readers_line(runner):
    runner.run(drivers.program(PROJECT, "exp_of_fp16").code)
    marked = runner.element.locator(".tm-runner__marked")
    expect(marked).to_contain_text("tl.exp(")
    line = marked.text_content()
    runner.problems.get_by_role("button", name="line").click()
    runner.element.page.keyboard.type("  # here")
    assert f"{line}  # here" in runner.code()
    runner.run("print(1)")
    expect(marked).to_have_count(0)


@pytest.mark.parametrize(("theme", "viewport"), [("default", DESKTOP), ("slate", PHONE)])
def test_a_result_with_faults_is_accessible(tab, runner, theme, viewport):
    tab.page.set_viewport_size(viewport)
    tab.page.evaluate("theme => document.body.dataset.mdColorScheme = theme", theme)
    runner.run(drivers.program(PROJECT, "missing_mask").code)
    expect(runner.element.locator("path.tm-trace__stray").first).to_be_visible()
    assert tab.axe_violations() == []
    assert tab.sideways_scroll() == 0
    tab.page.set_viewport_size(DESKTOP)


def test_a_picture_of_tall_tensors_fits_the_window(runner):
    runner.run(drivers.program(PROJECT, "matmul_tiles").code)
    assert runner.element.locator(".tm-trace__panels").bounding_box()["height"] < DESKTOP["height"]


def test_output_and_messages_stay_text(runner):
    markup = "<img src=x onerror=alert(1)>"
    assert runner.run(f"print({markup!r})\nraise ValueError({markup!r})") == f"{markup}\n"
    expect(runner.problems).to_contain_text(markup)
    expect(runner.element.locator("img")).to_have_count(0)


@pytest.fixture
def shower(tab):
    """A runner whose code is an expression, and whose result is its value."""
    tab.page.evaluate("""() => tritonRunner.mount(
        document.querySelector("article").appendChild(tritonRunner.html("div", { id: "shower" })),
        { code: "", request: { entry: "builtins:eval" } })""")
    element = tab.page.locator("#shower")
    element.scroll_into_view_if_needed()
    yield Runner(element)
    element.evaluate("element => element.remove()")


def test_a_result_cannot_link_off_the_site(shower):
    pages = ["javascript:alert(1)", "//example.com/", "/elsewhere/", "../../", "model/masks/"]
    shower.run(repr({"faults": [{"kind": "race", "message": "", "page": page} for page in pages]}))
    expect(shower.problems).to_have_count(5)
    assert shower.problems.locator("a").get_attribute("href").endswith("/some/project/model/masks/")


def test_a_result_may_title_a_fault_and_say_where_its_picture_opens(shower):
    [result] = run_requests(PROJECT, [(drivers.program(PROJECT, "missing_mask").code, {})])
    shower.run(repr(result))
    expect(shower.problems.first).to_contain_text("Out of bounds")
    expect(shower.element.locator(".tm-trace__stepper").first).to_contain_text("Program 1")
    result["faults"][0]["title"] = "Too far"
    result["pictures"][0]["start"] = {"program": 0}
    shower.run(repr(result))
    expect(shower.problems.first).to_contain_text("Too far")
    expect(shower.element.locator(".tm-trace__stepper").first).to_contain_text("Program 0")


def test_the_code_can_reach_neither_the_network_nor_storage(tab, runner):
    printed = runner.run(f"""\
import js
def request():
    made = js.XMLHttpRequest.new()
    made.open("GET", "{tab.site.url}index.html", False)
    made.send()
print(js.origin)
for reach in (request, lambda: js.indexedDB.open("x"), lambda: js.caches, lambda: js.localStorage):
    try:
        print("reached", reach())
    except Exception:
        print("shut")
js.eval('import("{tab.site.url}assets/runner.js?sent").catch(() => {{}})')
""")
    assert printed.split() == ["null"] + ["shut"] * 4
    assert runner.run("print('next')") == "next\n"
    assert not [path for path in tab.site.requested if path.endswith("?sent")]
    tab.faults[:] = [fault for fault in tab.faults if "Content Security Policy" not in fault]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("while True: print('again')", "20,000 characters"),
        ("import numpy as np\nnp.ones(10**12)", "more memory"),
        ("import numpy as np\nnp.ones(2 * 10**8)", "more memory"),
        ("def f(): f()\nf()", "RecursionError"),
        ("input()", "EOFError"),
        ("import torch\ntorch.ones(10**12)", "more memory"),
    ],
)
def test_the_page_outlives_excess(runner, code, words):
    runner.run(code)
    expect(runner.problems).to_contain_text(words)
    assert runner.run("print(6 * 7)") == "42\n"


def test_stop_ends_an_endless_loop_and_keeps_its_output(runner):
    runner.start(ENDLESS)
    expect(runner.output).to_have_text("started", timeout=PATIENCE_MS)
    runner.press("Stop")
    assert runner.wait() == "Stopped on line 2."
    expect(runner.element.locator(".tm-runner__marked")).to_have_text("while True: pass")
    expect(runner.output).to_have_text("started")
    assert runner.run("print(6 * 7)") == "42\n"
    expect(runner.element.page.locator("iframe")).to_have_count(1)


def test_stop_names_the_line_of_a_kernel(runner):
    code = drivers.program(PROJECT, "missing_mask").code
    slow = "    print('started')\n    sum(range(10**12))\n    tl.store("
    runner.start(code.replace("    tl.store(", slow))
    expect(runner.output).to_have_text("started", timeout=PATIENCE_MS)
    runner.element.page.wait_for_timeout(200)  # for the next line's report
    runner.press("Stop")
    assert runner.wait() == f"Stopped on line {code[: code.index('tl.store(')].count(chr(10)) + 2}."
    expect(runner.element.locator(".tm-runner__marked")).to_contain_text("sum(range(")


def test_a_loop_that_nobody_stops_is_ended(site, new_tab):
    tab = new_tab(site)
    tab.page.clock.install()
    runner = Runner(tab.open(PLAYGROUND).locator(".tm-runner"))
    runner.start(ENDLESS)
    expect(runner.output).to_have_text("started", timeout=PATIENCE_MS)
    tab.page.clock.fast_forward("01:01")
    assert runner.wait().startswith("Stopped after 60 seconds, on line 2.")


def test_a_lesson_fetches_nothing_heavy_until_asked_and_survives_a_failed_fetch(site, new_tab):
    tab, asked = new_tab(site), []
    tab.page.on("request", lambda request: asked.append(request.url))
    page = tab.open("model/masks/")
    folds = page.locator("details.tm-run")
    first, second = (Runner(fold.locator(".tm-runner")) for fold in folds.all()[:2])
    folds.first.scroll_into_view_if_needed()
    wait_until_quiet(page, asked)
    assert not [url for url in asked if "/runner/" in url]

    for fold in folds.all()[:2]:
        fold.locator("> summary").click()
        expect(fold.locator(".cm-content")).to_be_visible()
    assert all("/runner/editor/" in url for url in asked if "/runner/" in url)

    held = []
    page.route("**/numpy.zip*", lambda route: held.append(route), times=1)
    first.start()
    page.wait_for_function("0 < document.querySelector('.tm-runner progress').value")
    assert first.element.get_by_role("progressbar").evaluate("bar => bar.value") < 1
    while not held:
        page.wait_for_timeout(10)
    held[0].fulfill(body="cut short")
    assert first.wait().startswith("Python could not be fetched")

    first.start(ENDLESS)
    second.start()  # There is one Python for the page, so this ends the other run.
    assert first.wait().startswith("Stopped, to run the other code")
    assert second.wait() == "Finished. The tracer saw no fault."
    assert second.output.text_content() == drivers.recorded(PROJECT)["row_statistics"]["output"]
    assert sum("pyodide.asm.wasm" in url for url in asked) == 1


def test_without_javascript_a_lesson_shows_the_code_and_its_recorded_run(site, new_tab):
    page = new_tab(site, java_script_enabled=False).open("pitfalls/wrong-results/")
    fold = page.locator("details.tm-run:has([data-name=missing_mask])")
    fold.locator("summary").click()
    assert (
        fold.locator("pre code").first.text_content()
        == drivers.program(PROJECT, "missing_mask").code
    )
    assert drivers.recorded(PROJECT)["missing_mask"]["faults"][0]["message"] in fold.inner_text()
