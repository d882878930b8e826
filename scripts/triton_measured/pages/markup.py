"""Building HTML and SVG in which every plain string stays text."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

Content = str | Iterable["Content"] | None


def join(*parts: Content) -> Markup:
    """Plain strings are escaped, `Markup` is kept, lists are flattened and None is dropped."""
    pieces = (escape(p) if isinstance(p, str) else join(*p) for p in parts if p is not None)
    return Markup("").join(pieces)


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Markup:
    """An element. `class_` and `data_x` give `class` and `data-x`; None omits the attribute."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_attribute(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{join(*children)}</{name}>")


def _attribute(value: str | float) -> str:
    return value if isinstance(value, str) else f"{round(value, 1):g}"


def separated(parts: Iterable[Content], separator: str = " · ") -> Markup:
    return escape(separator).join(join(part) for part in parts if part)


def with_code(text: str) -> Markup:
    """Plain text, in which backticks mark code."""
    return join(tag("code", part) if i % 2 else part for i, part in enumerate(text.split("`")))


def table(headings: Sequence[Content], rows: Content, name: str, kind: str = "") -> Markup:
    """A table of `tr` elements, which scrolls by itself when it is wider than the page."""
    head = tag("thead", tag("tr", [tag("th", heading, scope="col") for heading in headings]))
    grid = tag("table", head, tag("tbody", rows), class_=f"tm-table {kind}", aria_label=name)
    return tag("div", grid, class_="tm-scroll")


def row(heading: Content, cells: Iterable[Content]) -> Markup:
    return tag("tr", tag("th", heading, scope="row"), [tag("td", cell) for cell in cells])


def labelled_cells(headings: Iterable[str], cells: Iterable[Content]) -> list[Markup]:
    """On a phone the heading row is hidden, and each cell shows its `data-label`."""
    return [tag("td", cell, data_label=h) for h, cell in zip(headings, cells, strict=True)]


def beneath(text: str, unseen: str = " rival: ") -> Markup:
    """A second, smaller line in a cell. A screen reader hears `unseen` before it."""
    return tag("small", tag("span", unseen, class_="tm-unseen"), text, class_="tm-beneath")


def badge(word: str, look: str = "") -> Markup:
    """A verdict, coloured as the "win", "tie" or "loss" that `look` or the word itself names."""
    return tag("span", word, class_=f"tm-verdict tm-{look or word}")


def svg_text(words: str, x: float, y: float, anchor: str, kind: str | None = None) -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, class_=kind)
