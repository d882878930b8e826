"""Multiple-choice questions. Each option is a `details`, so a quiz needs no JavaScript."""

import re
import textwrap
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from markdown import Markdown
from markdown.blockprocessors import BlockProcessor

from triton_measured.pages.page import Page
from triton_measured.records.errors import ProjectError

_OPTION = re.compile(r"^- \[([ xX])\] +(.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Option:
    text: str
    reason: str
    is_right: bool


def parse(body: str) -> tuple[str, list[Option]]:
    """Whatever comes before the options, such as a listing, and the options."""
    lead_in, *parts = _OPTION.split(body)
    options = [
        Option(text.strip(), textwrap.dedent(reason).strip("\n"), is_right=mark != " ")
        for mark, text, reason in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    if len(options) < 2:
        raise ProjectError("needs at least two options, each written `- [ ] text` or `- [x] text`")
    for option, reason in zip(options, parts[2::3], strict=True):
        if not option.reason.strip():
            raise ProjectError(f"the option {option.text!r} has no reason indented beneath it")
        if stray := re.search(r"^\S.*", reason, re.MULTILINE):
            raise ProjectError(f"{stray[0]!r} is neither an option nor indented as a reason")
    if not any(option.is_right for option in options):
        raise ProjectError("has no right answer; mark one with `- [x]`")
    return lead_in.strip("\n"), options


class Quizzes(BlockProcessor):
    OPENING = re.compile(r"^!!! ?quiz\b *(.*?) *$", re.MULTILINE)

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(md.parser)
        self.page = page
        self.count = 0

    def test(self, parent: Element, block: str) -> bool:
        return bool(self.OPENING.search(block))

    def run(self, parent: Element, blocks: list[str]) -> None:
        block = blocks.pop(0)
        opening = self.OPENING.search(block)
        assert opening is not None
        if before := block[: opening.start()].rstrip("\n"):
            self.parser.parseBlocks(parent, [before])
        body = self._take_indented(block[opening.end() :], blocks)
        with self.page.blame(opening[0]):
            if not (question := re.fullmatch(r'"(.+)"', opening[1])):
                raise ProjectError("needs its question, in double quotes")
            lead_in, options = parse(body)
        self._build(parent, question[1], lead_in, options)

    def _take_indented(self, text: str, blocks: list[str]) -> str:
        """The quiz runs on over blank lines, up to the first line that is not indented."""
        body, rest = self.detab(text)
        while not rest and blocks and blocks[0].lstrip("\n").startswith(" " * self.tab_length):
            more, rest = self.detab(blocks.pop(0))
            body += f"\n\n{more}"
        if rest:
            blocks.insert(0, rest)
        return body

    def _build(self, parent: Element, question: str, lead_in: str, options: list[Option]) -> None:
        self.count += 1
        label = f"tm-quiz-{self.count}"
        # Out of the search index, where a wrong option would read as a statement.
        attributes = {"role": "group", "aria-labelledby": label, "data-search-exclude": ""}
        quiz = SubElement(parent, "section", {"class": "tm-quiz", **attributes})
        heading = SubElement(quiz, "p", {"class": "tm-quiz__question", "id": label})
        heading.text = question
        if (right := sum(option.is_right for option in options)) > 1:
            SubElement(heading, "small").text = f" ({right} answers are right.)"
        self.parser.parseChunk(quiz, lead_in)
        for option in options:
            verdict = "right" if option.is_right else "wrong"
            kind = f"tm-fold tm-quiz__option tm-quiz__option--{verdict}"
            details = SubElement(quiz, "details", {"class": kind})
            SubElement(details, "summary").text = option.text
            reason = SubElement(details, "div", {"class": "tm-quiz__reason"})
            word = SubElement(reason, "strong", {"class": "tm-quiz__verdict"})
            word.text = f"{verdict.capitalize()}."
            self.parser.parseChunk(reason, option.reason)
