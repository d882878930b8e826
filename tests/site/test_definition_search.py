"""A term or a name in Triton finds its definition first, in either spelling."""

import json
import re

import pytest
from playwright.sync_api import expect

from triton_measured.pages import glossary
from triton_measured.records.project import Project

DOCS = Project.locate().root / "docs"
TERMS = glossary.Glossary((DOCS / glossary.PAGE).read_text(encoding="utf-8")).terms
REFERENCE = (DOCS / "reference/primitives.md").read_text(encoding="utf-8")
FIND_ALL = "async ([url, names]) => Promise.all(names.map((await import(url)).definitionsFor))"
RESULTS = ".md-search-result__link"


def search(page, query):
    page.get_by_role("textbox", name="Search").fill(query)


def test_every_term_and_name_finds_its_definition_in_the_first_three(site, new_tab):
    wanted = {name: f"glossary/#{term.anchor}" for term in TERMS for name in term.spellings}
    for title, anchor in re.findall(r"(?m)^(.*)\{ ?#([\w-]+).*\}$", REFERENCE):
        names = re.findall(r"`((?:tl|triton)\.[\w.]+)`", title)
        wanted |= dict.fromkeys(names, f"primitives/#{anchor}")
    page = new_tab(site).open("")
    answers = page.evaluate(FIND_ALL, [f"{site.url}assets/search-definitions.js", list(wanted)])
    for (name, place), found in zip(wanted.items(), answers, strict=True):
        assert f"{site.url}reference/{place}" in [hit["href"] for hit in found[:3]], name


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("SM", "glossary/#multiprocessor"),
        ("occupancy", "glossary/#occupancy"),
        ("Tensor cores", "glossary/#tensor-core"),
        ("constexpr", "glossary/#constexpr"),
        ("tl.constexpr", "primitives/#constexpr"),
        ("tl.where(x > 0, x, 0)", "primitives/#where"),
        ("num_warps", "primitives/#num-warps"),
        ("cache modifier", "primitives/#cache-modifier"),
        ("%", "primitives/#remainder"),
    ],
)
def test_enter_lands_on_the_definition(site, new_tab, query, place):
    page = new_tab(site).open("")
    search(page, query)
    expect(page.locator(RESULTS).first).to_have_attribute("href", f"{site.url}reference/{place}")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{site.url}reference/{place}")
    expect(page.locator(":target")).to_be_in_viewport()


def test_the_themes_own_results_lead_to_the_term_too(site):
    index = json.loads((site.folder / "search/search_index.json").read_bytes())
    texts = {entry["location"]: entry["text"] for entry in index["docs"]}
    assert all(texts[f"reference/glossary/#{term.anchor}"] for term in TERMS)
    assert "<h6" not in (site.folder / "reference/glossary/index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("word", ["quanti?ation", "speciali?ation", "synchroni?e"])
def test_both_spellings_find_the_same(site, new_tab, word):
    found = []
    for letter in "sz":
        page = new_tab(site).open("")
        search(page, word.replace("?", letter))
        expect(page.locator(".md-search-result__list:last-child > li").first).to_be_visible(
            timeout=30_000
        )
        links = page.locator(RESULTS).evaluate_all("links => links.map(link => link.pathname)")
        found.append(links[:3])
    assert found[0] == found[1]
