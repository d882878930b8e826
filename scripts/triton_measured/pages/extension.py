"""The Python-Markdown extension. docs/reference/directives.md describes its syntax."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from markdown import Markdown
from markdown.blockprocessors import BlockProcessor
from markdown.extensions import Extension
from markdown.postprocessors import Postprocessor
from markdown.preprocessors import Preprocessor
from markdown.treeprocessors import Treeprocessor

from triton_measured.pages import inline, registry
from triton_measured.pages.markup import separated, tag
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page, require_no_mistakes
from triton_measured.pages.quiz import Quizzes
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project


class Directives(BlockProcessor):
    LINE = re.compile(r"^ {0,3}:::.*$", re.MULTILINE)

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(md.parser)
        self.page = page

    def test(self, parent: Element, block: str) -> bool:
        return bool(self.LINE.search(block))

    def run(self, parent: Element, blocks: list[str]) -> None:
        block = blocks.pop(0)
        match = self.LINE.search(block)
        assert match is not None
        if before := block[: match.start()].rstrip("\n"):
            self.parser.parseBlocks(parent, [before])
        with self.page.noting_mistakes():
            html = str(registry.expand(self.page, match[0]))
            SubElement(parent, "p").text = self.parser.md.htmlStash.store(html)
        if after := block[match.end() :].lstrip("\n"):
            blocks.insert(0, after)


class RawHtmlGuard(Preprocessor):
    """Markdown does not look into raw HTML, so our syntax there would be published as typed."""

    VERBATIM = re.compile(r"<!--.*?-->|<(code|pre|script)\b.*?</\1>", re.DOTALL)
    SYNTAX = re.compile(r"(\{[=?]|^ *:::).*", re.MULTILINE)

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(md)
        self.page = page

    def run(self, lines: list[str]) -> list[str]:
        for html in self.md.htmlStash.rawHtmlBlocks:
            if isinstance(html, str) and (found := self.SYNTAX.search(self.VERBATIM.sub("", html))):
                with self.page.blame(found[0]):
                    raise ProjectError("is in raw HTML; give its element a `markdown` attribute")
        return lines


class GapNotice(Treeprocessor):
    """Says under the page's title why numbers are missing from it."""

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(md)
        self.page = page

    def run(self, root: Element) -> None:
        if not self.page.gaps:
            return
        words = separated([tag("strong", "Some numbers are withheld."), *self.page.gaps], " ")
        notice = Element("p")
        html = tag("p", words, class_="tm-notice", data_search_exclude="")
        notice.text = self.md.htmlStash.store(str(html))
        root.insert(1 if len(root) and root[0].tag == "h1" else 0, notice)


class Mistakes(Postprocessor):
    """For a page that is rendered alone. The site's hooks wait for all pages."""

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(md)
        self.page = page

    def run(self, text: str) -> str:
        require_no_mistakes([self.page])
        return text


class MeasuredExtension(Extension):
    """`root` holds snippets/ and results/. The site's hooks add `page`, to read them only once."""

    def __init__(self, root: str | os.PathLike[str], page: Page | None = None) -> None:
        super().__init__()
        self.root = root
        self.page = page

    def extendMarkdown(self, md: Markdown) -> None:
        page = self.page or Page(Measurements(Project(Path(self.root))))
        # Priorities: after fences, raw HTML, indented code and code spans have been set aside.
        md.preprocessors.register(RawHtmlGuard(md, page), "tm-raw-html", 19)
        md.parser.blockprocessors.register(Quizzes(md, page), "tm-quizzes", 106)  # before notes
        md.parser.blockprocessors.register(Directives(md, page), "tm-directives", 79)
        md.inlinePatterns.register(inline.Claim(md, page), "tm-claim", 188)
        md.inlinePatterns.register(inline.Number(md, page), "tm-number", 187)
        md.inlinePatterns.register(inline.Formula(md, page), "tm-formula", 186)
        md.inlinePatterns.register(inline.Unclosed(md, page), "tm-unclosed", 185)
        md.treeprocessors.register(GapNotice(md, page), "tm-gap-notice", 15)
        if self.page is None:
            md.postprocessors.register(Mistakes(md, page), "tm-mistakes", 0)
        md.ESCAPED_CHARS = [*md.ESCAPED_CHARS, "$"]


makeExtension = MeasuredExtension  # the name that Python-Markdown looks for
