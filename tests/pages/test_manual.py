"""The page for authors describes everything that a page can use."""

import inspect
import re

import pytest

from triton_measured.pages.expressions import function_names
from triton_measured.pages.registry import all_directives
from triton_measured.records.project import Project

MANUAL = (Project.locate().root / "docs/reference/directives.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", sorted(all_directives()))
def test_a_directive_is_shown_with_all_its_options(name: str) -> None:
    syntax = re.search(rf"(?m)^::: {name}( .*)?$", MANUAL)
    assert syntax, f"add `::: {name}` to docs/reference/directives.md"
    parameters = inspect.signature(all_directives()[name]).parameters.values()
    options = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    assert set(re.findall(r"(\w+)=", syntax[0])) == options


@pytest.mark.parametrize("name", function_names())
def test_a_function_is_listed(name: str) -> None:
    assert f"`{name}(" in MANUAL
