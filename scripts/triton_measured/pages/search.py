"""Hooks that make each defined term a result of its own, so that its link lands on the term.

The theme's search cuts a page at its headings, so it is shown the terms as headings.
"""

import re
from typing import Any

from mkdocs.plugins import CombinedEvent, event_priority
from mkdocs.structure.pages import Page as SitePage

_TERM = re.compile(r'<dt( [^>]*\bid="[^>]*)>(.*?)</dt>', re.DOTALL)


@event_priority(50)
def _before_indexing(context: dict[str, Any], /, *, page: SitePage, **_: Any) -> None:
    context["real_content"] = page.content
    page.content = _TERM.sub(r"<h6\1>\2</h6>", page.content or "")


@event_priority(-50)
def _after_indexing(context: dict[str, Any], /, *, page: SitePage, **_: Any) -> None:
    page.content = context.pop("real_content")


on_page_context = CombinedEvent(_before_indexing, _after_indexing)
