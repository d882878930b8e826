"""Linking the first use of each term on a page to the glossary, with its definition for a tooltip.

The glossary page is the only source. An entry is a definition list item with an id, and its first
paragraph is the tooltip:

    Warp { #warp data-also="wavefront" data-not="warp speed" }
    :   A group of 32 threads.
"""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from triton_measured.pages.markup import tag
from triton_measured.records.errors import ProjectError

PAGE = "reference/glossary.md"

_ENTRY = re.compile(r"^(?P<name>\S.*?)(?: \{(?P<options>.*)\})?\n: +(?P<text>(?:.+\n?)+)", re.M)
_TOKEN = re.compile(r"""(<!--.*?-->|<[/a-zA-Z](?:"[^"]*"|'[^']*'|[^'">])*>)""", re.DOTALL)
_VOID = {"br", "hr", "img", "input", "wbr"}
# Terms are marked only where every enclosing element is one of these, and is no widget of ours.
_PROSE = {"p", "ul", "ol", "li", "dl", "dd", "blockquote", "div", "span", "em", "strong"}
_NOT_PROSE = re.compile(r'class="[^"]*(tm-(?!claim)|admonition-title|highlight|tabbed)')


@dataclass(frozen=True)
class Term:
    anchor: str
    definition: str  # plain text
    spellings: Sequence[str]  # the first is its name
    false_friends: Sequence[str]  # phrases that hold a spelling and mean something else


class Glossary:
    def __init__(self, markdown: str) -> None:
        self.terms = [_term(entry) for entry in _ENTRY.finditer(markdown)]
        self._by_phrase: dict[str, Term | None] = {}
        for term in self.terms:
            for spelling in term.spellings:
                if self._by_phrase.setdefault(spelling, term) is not term:
                    raise ProjectError(f"docs/{PAGE}: {spelling!r} is in two entries")
        for term in self.terms:
            for phrase in term.false_friends:
                self._by_phrase.setdefault(phrase, None)
        # Longest first, so that "thread block" is neither a thread nor a block.
        self._phrases = sorted(self._by_phrase, key=len, reverse=True)
        choices = "|".join(f"({_pattern(phrase)})" for phrase in self._phrases) or "(?!)"
        self._pattern = re.compile(rf"(?<![\w&#.-])(?:{choices})s?(?![\w-]|\.\w)")

    def mark(self, page_html: str, url: str, plain_words: Iterable[str] = ()) -> str:
        """`url` leads to the glossary. `plain_words` are terms that this page uses otherwise."""
        done = {self._named(word).anchor for word in plain_words}

        def link(match: re.Match[str]) -> str:
            assert match.lastindex is not None
            term = self._by_phrase[self._phrases[match.lastindex - 1]]
            if term is None or term.anchor in done:
                return match[0]
            done.add(term.anchor)
            href = f"{url}#{term.anchor}"
            return tag("a", Markup(match[0]), class_="tm-term", href=href, title=term.definition)

        pieces = _TOKEN.split(page_html)
        is_prose: list[bool] = []  # for each open element
        for index, piece in enumerate(pieces):
            if index % 2:
                _track(piece, is_prose)
            elif all(is_prose):
                pieces[index] = self._pattern.sub(link, piece)
        return "".join(pieces)

    def _named(self, word: str) -> Term:
        if (term := self._by_phrase.get(word)) is None:
            raise ProjectError(f"the glossary has no term {word!r}")
        return term


def _term(entry: re.Match[str]) -> Term:
    name, options = entry["name"], entry["options"] or ""
    if not (anchor := re.search(r"#([\w-]+)", options)):
        raise ProjectError(f"docs/{PAGE}: {name!r} needs an id, as in `{name} {{ #id }}`")
    definition = " ".join(entry["text"].split())
    if re.search(r"\]\(|\{[=?]|\$", definition):
        raise ProjectError(
            f"docs/{PAGE}: the first paragraph of {name!r} is its tooltip;"
            " put links, formulas and measurements in a second"
        )

    def listed(option: str) -> list[str]:
        found = re.search(rf'data-{option}="([^"]*)"', options)
        return [phrase.strip() for phrase in found[1].split(",")] if found else []

    plain = html.unescape(definition).replace("`", "")
    return Term(anchor[1], plain, [name, *listed("also")], listed("not"))


def _pattern(phrase: str) -> str:
    """A phrase may start a sentence, and may be broken across lines."""
    rest = r"\s+".join(map(re.escape, phrase[1:].split(" ")))
    return f"[{phrase[0]}{phrase[0].upper()}]{rest}"


def _track(markup: str, is_prose: list[bool]) -> None:
    found = re.match(r"<(/?)([\w-]+)", markup)
    if not found or found[2] in _VOID or markup.endswith("/>"):
        return
    if not found[1]:
        is_prose.append(found[2] in _PROSE and not _NOT_PROSE.search(markup))
    elif is_prose:
        is_prose.pop()
