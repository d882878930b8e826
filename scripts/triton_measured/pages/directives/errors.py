"""An entry of the error index: the recorded messages of a wrong file, and its fix."""

import json
import re
from difflib import SequenceMatcher

from markupsafe import Markup

from triton_measured.pages.excerpts import Source, find_source
from triton_measured.pages.listings import code_block, highlighted, line, listing
from triton_measured.pages.markup import Content, tag
from triton_measured.pages.measurements import Measurements, Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS, TRITON_VERSIONS
from triton_measured.records.schema import CAUGHT, Level

Messages = dict[str, str]  # Triton version → its message; a version that raised none is absent

_BETWEEN_CAUSES = re.compile(r"\n\n(?:The above exception was|During handling of) .*\n\n")
_QUOTED_CODE = (" ", "def ", "^")
_THREAD = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)")


@directive
def error_message(
    page: Page, snippet: str, phrase: str, *more: str, interpreter: str = "show"
) -> Markup:
    """Every message must hold one of the phrases, by which the search knows a pasted one."""
    if interpreter not in ("show", "hide"):
        raise ProjectError(f"interpreter= is show or hide, not {interpreter!r}")
    found, phrases = page.show(page.project.find_snippet(snippet)), [phrase, *more]
    offline = _messages(page, found, "compiled")
    body: list[Content] = []
    try:
        on_gpu = _messages(page, found, "gpu")
    except Withheld as gap:
        on_gpu = {}
        if not offline:
            body.append(page.withhold_figure(gap))

    listings = _listings({"with no GPU": offline, "on an H100": on_gpu}, phrases)
    body += listings[:1]
    if others := listings[1:]:
        body.append(tag("details", tag("summary", "The wording varies"), others, class_="tm-fold"))
    if not body:
        raise ProjectError(f"{found.path} has no recorded error")
    if interpreter == "show":
        body.append(_in_the_interpreter(_messages(page, found, "interpreted"), phrases))
    return tag("div", body, class_="tm-error", data_phrases=json.dumps(phrases))


@directive
def error_words(page: Page, phrase: str, *more: str, reported: str = "") -> Markup:
    """Words of a message that has no file. A test raises each, unless a report is named."""
    phrases = [phrase, *more]
    caption: Content = "Part of the message, raised with no GPU"
    if reported:
        if not (thread := _THREAD.fullmatch(reported)):
            raise ProjectError("reported= is the address of an issue or a pull request on GitHub")
        caption = ["Part of the message, from ", tag("a", "#".join(thread.groups()), href=reported)]
    figure = tag(
        "figure",
        tag("figcaption", tag("span", caption), data_search_exclude=""),
        code_block([_message_line(one, phrases) for one in phrases]),
        class_="tm-listing tm-message",
    )
    return tag("div", figure, class_="tm-error", data_phrases=json.dumps(phrases))


@directive
def error_fix(page: Page, snippet: str, *context: str) -> Markup:
    """What to change in `broken_kernel` and `broken`, under any other definitions named."""
    source = find_source(page.project, snippet)
    parts = [[line(text) for text in highlighted(source, _lines(source, n))] for n in context]
    suffixes = ["_kernel", ""] if "def broken_kernel(" in source.text else [""]
    changes = [part for suffix in suffixes if (part := _change(source, suffix))]
    if not changes:
        raise ProjectError("there is no difference")
    lines = [text for part in parts + changes for text in [line(""), *part]][1:]
    body = tag("div", code_block(lines), class_="tm-diff", data_search_exclude="")
    return listing(page, source, body)


@inline_function
def refused(measurements: Measurements, topic: str, level: str, but_not: str = "") -> int:
    """How many of the topic's files raise at one level of checks, on the newest Triton."""
    for name in filter(None, (level, but_not)):
        if name not in ("interpreted", "compiled"):
            raise ProjectError(f"the level is interpreted or compiled, not {name!r}")
    (found,) = measurements.project.select_topics([topic])
    count = 0
    for snippet in found.snippets:
        checks = measurements.evidence(snippet, CPU_ENVIRONMENTS[-1]).checks
        levels = {check.level for check in checks if check.detail.startswith(CAUGHT)}
        count += level in levels and but_not not in levels
    return count


def _messages(page: Page, snippet: SnippetFile, level: Level) -> Messages:
    environments = GPU_ENVIRONMENTS if level == "gpu" else CPU_ENVIRONMENTS
    return {
        version: check.detail.removeprefix(CAUGHT)
        for version, environment in zip(TRITON_VERSIONS, environments, strict=True)
        for check in page.measurements.evidence(snippet, environment).checks
        if check.level == level and check.detail.startswith(CAUGHT)
    }


def _listings(places: dict[str, Messages], phrases: list[str]) -> list[Markup]:
    """One listing for each different message, the newest Triton's first."""
    seen: dict[str, dict[str, list[str]]] = {}
    for version in reversed(TRITON_VERSIONS):
        for place, messages in places.items():
            if version in messages:
                text = _ending(messages[version], phrases)
                seen.setdefault(text, {}).setdefault(place, []).insert(0, version)
    return [
        tag(
            "figure",
            tag("figcaption", _caption(sightings), data_search_exclude=""),
            code_block([_message_line(one, phrases) for one in text.split("\n")]),
            class_="tm-listing tm-message",
        )
        for text, sightings in seen.items()
    ]


def _ending(message: str, phrases: list[str]) -> str:
    """The message from the last error that holds a phrase. Its causes say nothing more."""
    starts = [0, *(between.end() for between in _BETWEEN_CAUSES.finditer(message))]
    for start in reversed(starts):
        if any(phrase in message[start:] for phrase in phrases):
            return message[start:]
    raise ProjectError(f"none of the phrases is in this recorded message:\n{message}")


def _caption(sightings: dict[str, list[str]]) -> str:
    places: dict[str, list[str]] = {}
    for place, versions in sightings.items():
        places.setdefault(" and ".join(versions), []).append(place)
    return "; ".join(f"Triton {name}, {' and '.join(where)}" for name, where in places.items())


def _message_line(text: str, phrases: list[str]) -> Markup:
    """Sentences may wrap. Quoted code may not, or the caret would point at the wrong place."""
    if text.startswith(_QUOTED_CODE):
        return line(text)
    pieces = re.split(f"({'|'.join(map(re.escape, phrases))})", text)
    marked = [tag("strong", piece) if i % 2 else piece for i, piece in enumerate(pieces)]
    return tag("span", marked, "\n", class_="tm-line tm-message__words")


def _in_the_interpreter(messages: Messages, phrases: list[str]) -> Markup:
    if not messages:
        return tag("p", "The interpreter raises no error.", class_="tm-error__accepted")
    only = "" if len(messages) == len(TRITON_VERSIONS) else f", on Triton {', '.join(messages)}"
    summary = tag("summary", f"It fails in the interpreter too{only}")
    listings = _listings({"in the interpreter": messages}, phrases)
    return tag("details", summary, listings, class_="tm-fold")


def _lines(source: Source, name: str) -> list[str]:
    return [source.lines[number] for number in source.select(name)]


def _change(source: Source, suffix: str) -> list[Markup]:
    """The fixed function against the broken one, whose name it takes so that only the fix shows."""
    old = _lines(source, f"broken{suffix}")
    new = [
        re.sub(r"\bfixed(?=(_kernel)?[(\[])", "broken", text)
        for text in _lines(source, f"fixed{suffix}")
    ]
    if old == new:
        return []
    old_html, new_html = highlighted(source, old), highlighted(source, new)
    lines: list[Markup] = []
    for change, *ends in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        before, after = old_html[ends[0] : ends[1]], new_html[ends[2] : ends[3]]
        if change == "equal":
            lines += map(line, before)
        else:
            lines += [line(text, "del") for text in before] + [line(text, "ins") for text in after]
    return lines
