"""What goes inside a sentence: numbers, claims and formulas."""

import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert
from markdown import Markdown
from markdown.inlinepatterns import InlineProcessor
from markupsafe import Markup

from triton_measured.pages.expressions import Evaluation
from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import tag
from triton_measured.pages.measurements import Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.version_changes import flag
from triton_measured.records.errors import ProjectError


class Inline(InlineProcessor):
    PATTERN: str

    def __init__(self, md: Markdown, page: Page) -> None:
        super().__init__(r"(?<!\\)" + self.PATTERN, md)
        self.page = page

    def handleMatch(  # type: ignore[override]
        self, m: re.Match[str], data: str
    ) -> tuple[Element | str, int, int]:
        result: Element | Markup = Markup()
        with self.page.noting_mistakes(), self.page.blame(self.unescape(m[0])):
            try:
                result = self.render(m)
            except Withheld as gap:
                result = self.page.withhold(gap, "withheld")
        node = self.md.htmlStash.store(str(result)) if isinstance(result, Markup) else result
        return node, m.start(), m.end()

    def render(self, match: re.Match[str]) -> Element | Markup:
        raise NotImplementedError


class Claim(Inline):
    PATTERN = r"\{\?(.+?)\?\}"
    PARTS = re.compile(r"""((?:"[^"]*"|'[^']*'|[^"'])*?)::\s*(\S.*)""", re.DOTALL)

    def render(self, match: re.Match[str]) -> Element:
        if not (parts := self.PARTS.fullmatch(match[1])):
            raise ProjectError("write a claim as {? EXPR :: words ?}")
        expression, words = parts.groups()
        evaluation = Evaluation(self.page.measurements, expression)
        if not isinstance(evaluation.value, bool):
            raise ProjectError(f"a claim must be true or false, but this is {evaluation.value!r}")
        if not evaluation.value:
            values = "".join(f"\n  {call} = {value!r}" for call, value in evaluation.calls.items())
            raise ProjectError(f"this claim is false{values}")
        if doubt := evaluation.doubt():
            claim = " ".join(self.unescape(match[0]).split())
            self.page.doubts.append(f"{self.page.name}: {claim}: {doubt}")
        span = Element("span", {"class": "tm-claim"})
        span.text = words.strip()  # still Markdown, and may hold numbers
        if evaluation.reversals and "speedup(" not in words:  # such a number has its own flag
            span.text += self.md.htmlStash.store(str(_flag(evaluation)))
        return span


class Number(Inline):
    PATTERN = r"""\{=(.+?)(?::([^:"'()]*?))?=\}"""

    def render(self, match: re.Match[str]) -> Markup:
        evaluation = Evaluation(self.page.measurements, match[1])
        value = evaluation.value
        if isinstance(value, bool):
            raise ProjectError("this is true or false; write it as a claim, {? EXPR :: words ?}")
        kind = "tm-text" if isinstance(value, str) else "tm-number"
        return tag("span", typeset(value, (match[2] or "").strip()), class_=kind) + _flag(
            evaluation
        )


def _flag(evaluation: Evaluation) -> Markup:
    return flag(evaluation.reversals and f"({evaluation.reversals})")


class Unclosed(Inline):
    PATTERN = r"\{[=?].{0,60}"

    def render(self, match: re.Match[str]) -> Markup:
        raise ProjectError("is never closed")


class Formula(Inline):
    # As in Pandoc, "$5 or $6" is no formula: a closing $ follows no space and precedes no digit.
    PATTERN = r"(?:\$\$(?P<block>[^$\x02]+?)\$\$|\$(?P<inline>[^\s$][^$\x02]*?)(?<![\s\\])\$(?!\d))"

    def render(self, match: re.Match[str]) -> Markup:
        display = "block" if match["block"] else "inline"
        try:
            mathml = convert(match[display].strip(), display=display)
        except Exception as error:  # the converter's errors share no base class
            raise ProjectError(f"not a formula: {type(error).__name__}") from error
        if unknown := re.search(r"<mi[^>]*>(\\[A-Za-z]+)</mi>", mathml):
            raise ProjectError(f"not a formula: unknown command {unknown[1]}")
        return tag("span", Markup(mathml), class_=f"tm-formula tm-formula--{display}")
