"""A notebook becomes a page of the site, and a download that works away from it."""

import json

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from triton_measured.pages import site
from triton_measured.records.errors import ProjectError

LAB = "practice/labs/lab.ipynb"
TEXT = "# A lab\n\nEach warp reads [the\nlesson](../../lessons/double.md#doubling), or `k[g](x)`."


@pytest.fixture
def build(toy, tmp_path):
    toy.write("docs/reference/glossary.md", "# Glossary\n\nwarp { #warp }\n:   32 threads.\n")
    toy.edit("mkdocs.yml", "last.md]", f"{LAB}, reference/glossary.md, last.md]")

    def with_lab(text=TEXT, raw=None):
        printed = new_output("stream", text="<b>spoiler</b>\n")
        cells = [new_markdown_cell(text), new_code_cell("print('<i>needle')", outputs=[printed])]
        metadata = {"front_matter": {"read_first": ["lessons/double.md"]}}
        toy.write(
            f"docs/{LAB}", raw or nbformat.writes(new_notebook(cells=cells, metadata=metadata))
        )
        return site.build(toy.project, tmp_path / "out") / "practice/labs/lab"

    return with_lab


def test_the_page_is_one_of_ours(build, monkeypatch):
    monkeypatch.delenv("SITE_URL", raising=False)
    folder = build()
    page = BeautifulSoup((folder / "index.html").read_text("utf-8"), "html.parser").article
    assert page.select("script, style, b, i") == []
    assert page.select_one("a.tm-term").text == "warp"
    assert "Read first: Doubling" in page.select_one(".tm-lesson").text
    assert page.find("a", string="the\nlesson")["href"] == "../../../lessons/double/#doubling"
    assert page.select_one(".tm-cell details:not([open]) code").text == "<b>spoiler</b>"

    index = json.loads((folder.parents[2] / "search/search_index.json").read_text("utf-8"))
    found = "".join(entry["text"] for entry in index["docs"] if "labs/lab" in entry["location"])
    assert "needle" in found
    assert "spoiler" not in found

    text, code = nbformat.read(folder / page.select_one("a[download]")["href"], 4).cells
    assert text.source.endswith("reads the\nlesson, or `k[g](x)`.")  # no address to link to
    assert code.outputs == []


def test_the_download_links_to_the_published_site(build, monkeypatch):
    monkeypatch.setenv("SITE_URL", "https://example.org/some/project")
    text, _ = nbformat.read(build() / "lab.ipynb", 4).cells
    assert "lesson](https://example.org/some/project/lessons/double/#doubling)" in text.source


def test_a_broken_link_or_notebook_stops_the_build(build):
    with pytest.raises(ProjectError, match=r"lab\.ipynb: the link to 'gone\.md' leads to no file"):
        build("# A lab\n\n[Gone](gone.md)")
    with pytest.raises(ProjectError, match=r"lab\.ipynb is not a notebook"):
        build(raw="<<<<<<< a merge conflict")
