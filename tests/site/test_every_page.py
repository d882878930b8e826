"""What holds for every page of the real site. `new_tab` also catches requests and errors."""

import re
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin

import pytest
from browsing import PHONE, Site, Tab

from triton_measured.records.project import Project

DOCS = Project.locate().root / "docs"
SOURCES = sorted(
    file.relative_to(DOCS).as_posix()
    for kind in ("md", "ipynb")
    for file in DOCS.rglob(f"*.{kind}")
)


def path_of(source: str) -> str:
    return f"{source.rpartition('.')[0]}/".removesuffix("index/")


def test_no_page_lacks_the_two_tests_below(site: Site) -> None:
    assert sorted(map(path_of, SOURCES)) == sorted(site.page_paths())


@pytest.mark.parametrize("source", SOURCES)
def test_a_page_passes_axe_in_the_light_theme(
    site: Site, new_tab: Callable[..., Tab], source: str
) -> None:
    tab = new_tab(site, color_scheme="light")
    tab.open(path_of(source))
    assert tab.axe_violations() == []


@pytest.mark.parametrize("source", SOURCES)
def test_a_page_fits_a_phone_and_passes_axe_in_the_dark_theme(
    site: Site, new_tab: Callable[..., Tab], source: str
) -> None:
    tab = new_tab(site, color_scheme="dark", viewport=PHONE)
    assert tab.open(path_of(source)).get_attribute("body", "data-md-color-scheme") == "slate"
    assert tab.axe_violations() == []
    tab.unfold()
    assert tab.sideways_scroll() == 0


def test_one_faint_word_among_many_is_noticed(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab = new_tab(site)
    word = tab.open("kernels/vector-add/").locator("article > p > code", has_text="contiguous").last
    word.evaluate("word => word.style.color = '#ccc'")
    assert [found.partition(":")[0] for found in tab.axe_violations()] == ["color-contrast"]


def test_folded_files_come_back_whole_after_axe(site: Site, new_tab: Callable[..., Tab]) -> None:
    tab = new_tab(site)
    words = tab.open("kernels/vector-add/").locator("details:not([open]) pre > code span")
    before = words.all_text_contents()
    assert tab.axe_violations() == []
    assert words.all_text_contents() == before != []


def test_no_two_lines_of_a_chart_look_alike(site: Site) -> None:
    lines = 0
    for path in site.page_paths():
        for drawing in (site.folder / path / "index.html").read_text("utf-8").split("<svg"):
            looks = re.findall(r'<g class="(tm-series [^"]*)" data-series', drawing)
            assert len(looks) == len(set(looks)), path
            lines += len(looks)
    assert lines > 0


class Links(HTMLParser):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.anchors: set[str] = set()
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += [value for name, value in attrs if name in ("href", "src") and value]
        self.anchors |= {value for name, value in attrs if name == "id" and value}


def test_no_link_or_anchor_is_broken(site: Site) -> None:
    pages = {
        site.url + path: Links(site.folder / path / "index.html") for path in site.page_paths()
    }

    def exists(link: str) -> bool:
        url, anchor = urldefrag(link)
        if url in pages:
            return not anchor or unquote(anchor) in pages[url].anchors
        file = site.folder / unquote(url.removeprefix(site.url))
        return url.startswith(site.url) and file.is_file()

    links = {(url, urljoin(url, target)) for url, page in pages.items() for target in page.targets}
    internal = {(url, link) for url, link in links if link.startswith(urljoin(site.url, "/"))}
    assert len(internal) > len(pages)
    assert sorted((url, link) for url, link in internal if not exists(link)) == []
