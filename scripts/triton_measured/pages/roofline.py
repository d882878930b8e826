"""The roofline as inline SVG. Knows nothing of records; docs/assets/charts.css colours it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import svg_text, tag

_LAYOUTS = {"wide": (680, 320), "narrow": (340, 300)}  # the width, and the height of the axes
_LINE = 16  # from one label to the next
_LETTER = 7  # about the width of one


@dataclass(frozen=True)
class Roof:
    gb_s: float
    tflop_s: float
    name: str = ""  # of a roof that is not the usual one: "fp8"

    @property
    def ridge(self) -> float:
        return self.tflop_s * 1e3 / self.gb_s

    def at(self, intensity: float) -> float:
        return min(self.tflop_s, self.gb_s * intensity / 1e3)


@dataclass(frozen=True)
class Point:
    """With no count of FLOPs its intensity is 0, and its bandwidth places it on a line."""

    label: str
    intensity: float  # FLOPs for each useful byte
    gb_s: float
    roof: Roof

    @property
    def tflop_s(self) -> float:
        return self.gb_s * self.intensity / 1e3

    @property
    def is_memory_bound(self) -> bool:
        return self.intensity < self.roof.ridge

    @property
    def share(self) -> float:
        if self.is_memory_bound:
            return self.gb_s / self.roof.gb_s
        return self.tflop_s / self.roof.tflop_s


class _Place(NamedTuple):
    """Where the text of a point's label starts."""

    point: Point
    x: float
    y: float


@dataclass(frozen=True)
class _Axes:
    xs: Sequence[float]  # from end to end
    ys: Sequence[float]
    left: float
    right: float
    top: float
    bottom: float

    def x(self, value: float) -> float:
        along = math.log(value / self.xs[0], self.xs[-1] / self.xs[0])
        return self.left + (self.right - self.left) * along

    def y(self, value: float) -> float:
        along = math.log(value / self.ys[0], self.ys[-1] / self.ys[0])
        return self.bottom - (self.bottom - self.top) * along

    def line(self, corners: Iterable[tuple[float, float]], kind: str) -> Markup:
        places = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in corners)
        return tag("polyline", points=places, class_=kind)


def drawings(points: Sequence[Point]) -> list[Markup]:
    """A wide layout and a narrow one, then a key to any points that are drawn as lines."""
    uncounted = [p for p in points if not p.intensity]
    return [_drawing(points, layout) for layout in _LAYOUTS] + [_key(uncounted)] * bool(uncounted)


def _drawing(points: Sequence[Point], layout: str) -> Markup:
    width, height = _LAYOUTS[layout]
    roofs = list(dict.fromkeys(p.roof for p in points))
    dots = [p for p in points if p.intensity]
    uncounted = [p for p in points if not p.intensity]
    on_the_flat = [p for p in dots if not p.is_memory_bound]

    xs = _decades([1, *(p.intensity for p in dots), *(roof.ridge for roof in roofs)])
    rates = [
        *(p.tflop_s for p in dots),
        *(p.gb_s * xs[0] / 1e3 for p in uncounted),
        *(roof.at(x) for roof in roofs for x in (xs[0], xs[-1])),
    ]
    highest = 1.3 * max(rates)
    ys = [*_decades([*rates, highest])[:-1], highest]
    top = 12 + _LINE * max(len(on_the_flat), 1)  # their labels stand above the roof
    axes = _Axes(xs, ys, 42, width - 28, top, top + height)

    beside = _places_beside(axes, [p for p in dots if p.is_memory_bound], uncounted)
    parts = [
        _frame(axes, every=1 if layout == "wide" or len(xs) < 6 else 2),
        [_line(axes, p) for p in uncounted],
        _roofs(axes, roofs),
        _arithmetic_note(axes, roofs, beside),
        [part for place in beside for part in _label_beside(axes, *place)],
        _labels_above(axes, on_the_flat),
        [_dot(axes, p) for p in dots],
    ]
    return tag(
        "svg",
        parts,
        viewBox=f"0 0 {width} {axes.bottom + 46}",
        class_=f"tm-chart__{layout}",
        role="img",
        aria_label="The roofline: TFLOP/s against FLOPs for each byte. A table follows.",
    )


def _decades(values: Sequence[float]) -> list[float]:
    low, high = math.log10(min(values)), math.log10(max(values))
    return [10.0**power for power in range(math.floor(low), math.floor(high) + 2)]


def _frame(axes: _Axes, every: int) -> list[Markup]:
    middle, below = (axes.left + axes.right) / 2, axes.bottom + 40
    parts = [
        svg_text("TFLOP/s", 0, axes.top - 12, "start", "tm-chart__title"),
        svg_text("FLOPs for each byte moved", middle, below, "middle", "tm-chart__title"),
    ]
    for y in axes.ys[:-1]:
        parts.append(axes.line([(axes.xs[0], y), (axes.xs[-1], y)], "tm-chart__grid"))
        parts.append(svg_text(typeset(y, ",g"), axes.left - 7, axes.y(y) + 4, "end"))
    for x in axes.xs:
        parts.append(axes.line([(x, axes.ys[0]), (x, axes.ys[-1])], "tm-chart__grid"))
    for x in axes.xs[::every]:
        parts.append(svg_text(typeset(x, ",g"), axes.x(x), axes.bottom + 19, "middle"))
    return parts


def _roofs(axes: _Axes, roofs: Sequence[Roof]) -> list[Markup]:
    parts = []
    for roof in roofs:
        corners = [(x, roof.at(x)) for x in (axes.xs[0], roof.ridge, axes.xs[-1])]
        parts.append(
            axes.line(corners, "tm-roofline__roof" + " tm-roofline__other" * bool(roof.name))
        )
    for name, rate in {roof.name: roof.tflop_s for roof in roofs if roof.name}.items():
        parts.append(svg_text(name, axes.right + 3, axes.y(rate) + 4, "start"))

    low = min(roofs, key=lambda roof: roof.tflop_s)
    (x0, y0), (x1, y1) = ((axes.x(x), axes.y(low.at(x))) for x in (axes.xs[0], low.ridge))
    angle = math.degrees(math.atan2(y1 - y0, x1 - x0))
    slope = f"translate({(x0 + x1) / 2:.1f} {(y0 + y1) / 2:.1f}) rotate({angle:.1f})"
    parts.append(tag("g", svg_text("limited by memory", 0, -14, "middle"), transform=slope))
    return parts


def _arithmetic_note(axes: _Axes, roofs: Sequence[Roof], beside: Sequence[_Place]) -> list[Markup]:
    """Under the flat roof, in the first gap between the labels that reach that far."""
    lines = "limited by", "arithmetic"  # one line would reach the slope
    left, y = axes.right - _LETTER * len(lines[1]), axes.y(min(r.tflop_s for r in roofs)) + 44
    for p, label_x, label_y in beside:
        end = label_x + _LETTER * len(f"{p.label} {p.share:.0%}")
        if end > left and -_LINE < label_y - y < 2 * _LINE:
            y = label_y + _LINE
    return [
        svg_text(words, axes.right, y + _LINE * n, "end", "tm-roofline__note")
        for n, words in enumerate(lines)
    ]


def _line(axes: _Axes, p: Point) -> Markup:
    """Equal bandwidth is a line parallel to the slope."""
    ends = [(x, p.gb_s * x / 1e3) for x in (axes.xs[0], p.roof.ridge)]
    return axes.line(ends, "tm-roofline__line")


def _key(points: Sequence[Point]) -> Markup:
    title = tag("li", "Somewhere on a band, with no count of FLOPs:")
    names = [tag("li", p.label, " ", tag("span", f"{p.share:.0%}")) for p in points]
    return tag("ul", title, names, class_="tm-roofline__key")


def _places_beside(axes: _Axes, points: Sequence[Point], lines: Sequence[Point]) -> list[_Place]:
    """To the right of each dot, and pushed down where a line or the label before is in the way."""
    places, lowest = [], -math.inf
    for p in sorted(points, key=lambda p: -p.tflop_s):
        below_lines = (axes.y(line.gb_s * p.intensity / 1e3) + 8 for line in lines)
        lowest = max(axes.y(p.tflop_s) + 4, lowest + _LINE, *below_lines)
        places.append(_Place(p, axes.x(p.intensity) + 13, lowest + 4))
    return places


def _label_beside(axes: _Axes, p: Point, x: float, y: float) -> list[Markup]:
    path = f"M{axes.x(p.intensity):.1f} {axes.y(p.tflop_s):.1f}L{x - 2:.1f} {y - 4:.1f}"
    return [_leader(path), _label(p, x, y, "start")]


def _labels_above(axes: _Axes, points: Sequence[Point]) -> list[Markup]:
    """A staircase that rises to the right, so that no leader crosses a label."""
    parts = []
    for step, p in enumerate(sorted(points, key=lambda p: (p.intensity, p.tflop_s))):
        x, y = axes.x(p.intensity), axes.top - 12 - _LINE * step
        parts.append(_leader(f"M{x:.1f} {axes.y(p.tflop_s):.1f}V{y}h-5"))
        parts.append(_label(p, x - 8, y + 4, "end"))
    return parts


def _dot(axes: _Axes, p: Point) -> Markup:
    x, y = axes.x(p.intensity), axes.y(p.tflop_s)
    title = tag("title", f"{p.label}: {typeset(p.tflop_s)} TFLOP/s")
    return tag("circle", title, cx=x, cy=y, r=4.5, class_="tm-roofline__point")


def _leader(path: str) -> Markup:
    return tag("path", d=path, class_="tm-roofline__leader")


def _label(p: Point, x: float, y: float, anchor: str) -> Markup:
    share = tag("tspan", f"{p.share:.0%}")
    return tag(
        "text", p.label, " ", share, x=x, y=y, text_anchor=anchor, class_="tm-roofline__label"
    )
