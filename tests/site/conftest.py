"""The real site, built once and served under a sub-path, and Chromium to read it with."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from browsing import DESKTOP, SUB_PATH, Site, Tab, serving
from playwright.sync_api import Browser, sync_playwright

from triton_measured.pages.site import build
from triton_measured.records.project import Project

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """The workers of one run share a build. Each has a server of its own."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "real-site"
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            unfinished = tmp_path_factory.mktemp("site")
            build(Project.locate(), unfinished / SUB_PATH, release=False)
            unfinished.rename(root)
    with serving(root) as served:
        yield served


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    """The one that CHROMIUM names, or else one on PATH, or else Playwright's own.

    The headless shell is the same engine, and builds no toolbars for each new window.
    """
    names = [os.environ.get("CHROMIUM"), "chromium-headless-shell", "chromium"]
    program = next(filter(None, map(shutil.which, filter(None, names))), None)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def new_tab(browser: Browser) -> Iterator[Callable[..., Tab]]:
    """Takes a site and options for the browser context. A tab with faults fails the test."""
    tabs: list[Tab] = []

    def open_tab(site: Site, **options: Any) -> Tab:
        defaults = {
            "viewport": DESKTOP,
            "permissions": ["clipboard-read", "clipboard-write"],
            "reduced_motion": "reduce",
        }
        tabs.append(Tab(browser.new_context(**defaults | options).new_page(), site))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def tab_with(site: Site, new_tab: Callable[..., Tab]) -> Callable[[dict[str, str]], Tab]:
    """A tab whose localStorage holds these items."""

    def open_tab(stored: dict[str, str]) -> Tab:
        items = [{"name": name, "value": value} for name, value in stored.items()]
        origin = "/".join(site.url.split("/")[:3])
        return new_tab(site, storage_state={"origins": [{"origin": origin, "localStorage": items}]})

    return open_tab
