"""The phrase book names only what Triton has."""

import re

import triton.language as tl

from triton_measured.records.project import Project


def test_every_primitive_exists():
    page = Project.locate().root / "docs/reference/cuda-phrase-book.md"
    names = set(re.findall(r"`tl\.(\w+)", page.read_text(encoding="utf-8")))
    assert len(names) > 20
    assert {name for name in names if not hasattr(tl, name)} == set()
