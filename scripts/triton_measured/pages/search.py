"""Hooks that make each defined term a result of its own, so that its link lands on the term.

The theme's search cuts a page at its headings, so it is shown the terms as headings.
"""

import re
from fnmatch import fnmatch
from typing import Any

from mkdocs.plugins import CombinedEvent, event_priority
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page as SitePage

from triton_measured.records.errors import ProjectError

_TERM = re.compile(r'<dt( [^>]*\bid="[^>]*)>(.*?)</dt>', re.DOTALL)
_WORKER = "assets/javascripts/workers/search.*.min.js"
_EDGE_KEY = "e=e+s+o.id"  # in lunr's TokenSet.prototype.toString


def on_files(files: Files, **_: Any) -> None:
    """Mend the theme's copy of lunr, which can throw on any query that has a number in it.

    It tells the nodes of its word graph apart by a string of each edge's letter and target id. With
    digits for letters, two nodes can share that string, and merging them invents words.
    """
    for worker in (file for file in files if fnmatch(file.src_uri, _WORKER)):
        if worker.content_string.count(_EDGE_KEY) != 1:
            raise ProjectError(
                f"{worker.src_uri} has changed; see if {__name__} must still mend it"
            )
        worker.content_string = worker.content_string.replace(_EDGE_KEY, f'{_EDGE_KEY}+";"')


@event_priority(50)
def _before_indexing(context: dict[str, Any], /, *, page: SitePage, **_: Any) -> None:
    context["real_content"] = page.content
    page.content = _TERM.sub(r"<h6\1>\2</h6>", page.content or "")


@event_priority(-50)
def _after_indexing(context: dict[str, Any], /, *, page: SitePage, **_: Any) -> None:
    page.content = context.pop("real_content")


on_page_context = CombinedEvent(_before_indexing, _after_indexing)
