"""What a reader does on the real site: search, copy a kernel and run it, download one."""

import os
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import pytest
from browsing import Site, Tab
from playwright.sync_api import expect

from triton_measured.records.project import Project

LESSON = "kernels/vector-add/"


def test_search_finds_a_lesson(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site).open("")
    page.get_by_role("textbox", name="Search").press_sequentially("softmax")
    page.locator('.md-search-result__link[href*="kernels/softmax/"]:visible').first.click()
    expect(page.locator(".md-content h1")).to_contain_text("softmax", ignore_case=True)
    assert page.url.startswith(f"{site.url}kernels/softmax/")


@pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
def test_a_copied_file_runs_in_an_empty_folder(
    site: Site, new_tab: Callable[..., Tab], tmp_path: Path
) -> None:
    page = new_tab(site).open(LESSON)
    page.get_by_role("button", name="Copy whole file vector_add.py").first.click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == Project.locate().find_snippet("vector_add/vector_add.py").text

    (tmp_path / "pasted.py").write_text(copied, encoding="utf-8")
    run = subprocess.run(
        [sys.executable, "pasted.py"],
        cwd=tmp_path,
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.strip()


def test_a_download_needs_no_javascript(site: Site, new_tab: Callable[..., Tab]) -> None:
    page = new_tab(site, java_script_enabled=False).open(LESSON)
    expect(page.get_by_role("button", name="Copy whole file")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download vector_add.py").first.click()
    snippet = Project.locate().find_snippet("vector_add/vector_add.py")
    assert download.value.suggested_filename == "vector_add.py"
    assert download.value.path().read_bytes() == snippet.file.read_bytes()
