"""The playground and the search in Firefox and WebKit.

Playwright drives only its own builds of these, so this uses WebDriver and the system's packages.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
from runners import FIRST_LINK, PATIENCE_MS, PLAYGROUND
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from selenium.webdriver.webkitgtk.service import Service as WebKitService

from triton_measured.pages import drivers
from triton_measured.records.project import Project


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox", "firefox-esr")
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)  # it would look for updates
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield driver


@contextmanager
def webkit():
    """It has no headless mode, so it gets a screen in memory."""
    executable = program("WebKitWebDriver")
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            display = {"DISPLAY": f":{screen.stdout.readline().strip()}", "GDK_BACKEND": "x11"}
            service = WebKitService(executable, env=os.environ | display)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as driver:
                yield driver
        finally:
            screen.terminate()


class Reader:
    def __init__(self, driver, site):
        self.driver, self.site = driver, site

    def open(self, path, width=1366):
        self.driver.set_window_size(width, 900)
        self.driver.get("about:blank")  # or a new fragment would not load the page again
        self.driver.get(self.site.url + path)

    def until(self, condition, what, seconds=30):
        return WebDriverWait(self.driver, seconds, 0.2).until(lambda _: condition(), what)

    def find(self, selector, text="", seconds=30):
        script = """return [...document.querySelectorAll(arguments[0])]
            .find(e => e.checkVisibility() && e.textContent.includes(arguments[1]))"""
        first = partial(self.driver.execute_script, script, selector, text)
        return self.until(first, f"no {selector} with {text!r}", seconds)

    def click(self, selector, text=""):
        element = self.find(selector, text)
        self.driver.execute_script("arguments[0].scrollIntoView({ block: 'center' })", element)
        element.click()

    def write(self, code):
        self.click(".cm-line")
        keys = ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL)
        keys.send_keys(code).perform()

    def run(self, printing):
        self.click(".tm-runner__button", "Run")
        self.find(".tm-runner__output", printing, PATIENCE_MS / 1000)

    def is_at_the_top(self, selector):
        script = "return document.querySelector(arguments[0])?.getBoundingClientRect().top ?? -1"
        return 0 <= self.driver.execute_script(script, selector) < 200


@pytest.fixture(scope="module", params=[firefox, webkit])
def driver(request):
    with request.param() as launched:
        yield launched


@pytest.fixture
def reader(driver, site):
    yield Reader(driver, site)
    driver.execute_script("localStorage.clear()")


def test_the_playground_runs_a_kernel_and_stops_a_loop(reader):
    reader.open(PLAYGROUND)
    reader.run(drivers.recorded(Project.locate())["add_minimal"]["output"].strip())
    reader.find(".tm-runner__status", "Finished. The tracer saw no fault.")
    reader.find(".tm-runner .tm-trace")
    reader.write(f"print('started'){Keys.ENTER}while True: pass")
    reader.run("started")
    reader.click(".tm-runner__button", "Stop")
    reader.write("import js; print('origin', js.origin)")
    reader.run("origin null")


def test_a_draft_and_its_earlier_version_outlast_a_reload(reader):
    reader.open(PLAYGROUND)
    reader.write("first = 1")
    reader.click(".tm-runner__button", "Reset")
    reader.write("second = 2")
    reader.open(PLAYGROUND)
    reader.find(".cm-content", "second = 2")
    reader.click("summary", "Earlier versions (1)")
    reader.click(".tm-runner__button", "Restore")
    reader.find(".cm-content", "first = 1")


def test_a_link_opens_and_a_new_one_can_be_made(reader):
    reader.open(PLAYGROUND + FIRST_LINK)
    reader.find(".cm-content", "π ≈ 3?")
    reader.write("shared = 1")
    reader.click(".tm-runner__button", "Share")
    link = reader.find(".tm-runner__bar input").get_property("value")
    reader.open(link.removeprefix(reader.site.url))
    reader.find(".tm-playground__notice", "came with the link")
    reader.find(".cm-content", "shared = 1")


def test_the_search_finds_a_lesson(reader):
    reader.open("")
    reader.find(".md-search__input").send_keys("softmax")
    reader.click('.md-search-result__link[href*="kernels/softmax/"]')
    reader.until(lambda: "kernels/softmax/" in reader.driver.current_url, "the lesson did not open")


def test_a_message_leads_to_its_entry_in_a_narrow_window(reader):
    reader.open("", width=600)
    reader.click('.md-header__button[for="__search"]')
    reader.find(".md-search__input").send_keys("unsupported AST node type: Continue")
    reader.click('.md-search-result__link[href$="errors/#break-in-a-loop"]')
    reader.until(lambda: reader.is_at_the_top("#break-in-a-loop"), "the entry is not in view")
