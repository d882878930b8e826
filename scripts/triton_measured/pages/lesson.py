"""The lines under a lesson's title: how long it takes, what it was checked on, where it sits."""

import math
import posixpath
import re

from markupsafe import Markup
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page as SitePage

from triton_measured.pages.markup import separated, tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.page import Page
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, TRITON_VERSIONS

WORDS_A_MINUTE = 200
_NOT_READ = re.compile(
    r"<(svg|script|table|details|figcaption|section)\b.*?</\1>|<[^>]*>", re.DOTALL
)


def header(page: Page, lesson: SitePage, files: Files) -> Markup:
    """Empty for a page that is not a lesson: one with none of the keys, and no code."""
    has_keys = lesson.meta.keys() & {"read_first", "related", "snippets"}
    if lesson.is_homepage or not (has_keys or page.shown):
        return Markup()
    with page.blame("front matter"):
        snippets = [page.project.find_snippet(name) for name in names(lesson, "snippets")]
        following = lesson.next_page
        links = {
            "Read first": [_earlier(name, lesson, files) for name in names(lesson, "read_first")],
            "Next": [following] if following and not following.meta.get("for_contributors") else [],
            "Related": [_find(name, lesson, files) for name in names(lesson, "related")],
        }
    facts = [f"{reading_minutes(lesson.content or '')} min read"]
    if versions := checked_versions(page.measurements, snippets or list(page.shown.values())):
        facts.append(f"Checked on Triton {' and '.join(versions)}")
    paths = [
        tag("span", f"{role}: ", separated([_link(other, lesson) for other in others], ", "))
        for role, others in links.items()
        if others
    ]
    return tag("div", tag("p", separated(facts)), tag("p", paths), class_="tm-lesson")


def reading_minutes(html: str) -> int:
    return max(1, math.ceil(len(_NOT_READ.sub("", html).split()) / WORDS_A_MINUTE))


def checked_versions(measurements: Measurements, snippets: list[SnippetFile]) -> list[str]:
    """The versions on which every one of the snippets, as it is now, has run and passed."""

    def passed(snippet: SnippetFile, environment: str) -> bool:
        try:
            checks = measurements.evidence(snippet, environment).checks
        except Withheld:
            return False
        return any(check.outcome == "passed" and check.level != "compiled" for check in checks)

    return [
        version
        for version, cpu, gpu in zip(
            TRITON_VERSIONS, CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, strict=True
        )
        if snippets and all(passed(snippet, cpu) or passed(snippet, gpu) for snippet in snippets)
    ]


def names(lesson: SitePage, key: str) -> list[str]:
    listed = lesson.meta.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise ProjectError(f"{key} should be a list of names")
    return listed


def _find(name: str, lesson: SitePage, files: Files) -> SitePage:
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(lesson.file.src_uri), name))
    file = files.get_file_from_path(beside) or files.get_file_from_path(name)
    if file is None or file.page is None:
        raise ProjectError(f"no page {name!r}")
    return file.page


def _earlier(name: str, lesson: SitePage, files: Files) -> SitePage:
    wanted, before = _find(name, lesson, files), lesson.previous_page
    while before is not wanted:
        if before is None:
            raise ProjectError(f"read_first names {name}, which does not come before this page")
        before = before.previous_page
    return wanted


def _link(other: SitePage, lesson: SitePage) -> Markup:
    title = Markup(other.title or "").striptags()
    return tag("a", title, href=other.file.url_relative_to(lesson.file))
