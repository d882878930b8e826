"""The reference defines all of triton.language, and leads on to the lessons."""

import re

from forks import output
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.tritons import environment

DOCS = Project.locate().root / "docs"
PAGE = (DOCS / "reference/primitives.md").read_text(encoding="utf-8")


def test_every_public_name_has_a_definition_and_no_other_has():
    code = "import triton.language as tl; print(*tl.__all__)"
    lists = [output("-c", code, env=environment(v, interpret=False)) for v in TRITON_VERSIONS]
    public = set(" ".join(lists).split())
    titles = re.findall(r"(?m)^.*\{ ?#.*\}$", PAGE)
    defined = set(re.findall(r"`tl\.(\w+)`", " ".join(titles)))
    assert sorted(public - defined) == [], "add these to docs/reference/primitives.md"
    assert sorted(defined - public) == []


def test_every_primitive_with_an_example_links_to_a_section_of_a_lesson():
    entries = [
        part for part in re.split(r"(?m)^#+ ", PAGE) if re.search("::: (example|code)", part)
    ]
    assert len(entries) > 25
    lesson = re.compile(r"\]\(\.\./(model|kernels)/[\w-]+\.md#")
    assert [entry.splitlines()[0] for entry in entries[1:] if not lesson.search(entry)] == []


def test_the_symptoms_lead_to_every_difference_in_arithmetic():
    section = PAGE.partition("{#arithmetic}")[2].partition("\n## ")[0]
    anchors = re.findall(r"\{ #([\w-]+)", section)
    symptoms = (DOCS / "pitfalls/index.md").read_text(encoding="utf-8")
    assert anchors
    assert [anchor for anchor in anchors if f"primitives.md#{anchor})" not in symptoms] == []
