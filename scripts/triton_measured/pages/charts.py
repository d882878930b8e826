"""Line charts as inline SVG. Knows nothing of records; docs/assets/charts.css colours it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from markupsafe import Markup

from triton_measured.pages.figures import superscript, typeset
from triton_measured.pages.markup import Content, labelled_cells, svg_text, table, tag

# Outlines around the origin. A series differs from the others by shape as well as by colour.
_MARKERS = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0Z",
    "M-3.4-3.4h6.8v6.8h-6.8Z",
    "M0-4.6 4.4 3.4h-8.8Z",
    "M0-4.8 4.8 0 0 4.8-4.8 0Z",
    "M0 4.6 4.4-3.4h-8.8Z",
    "M-1.5-4.4h3v2.9h2.9v3h-2.9v2.9h-3v-2.9h-2.9v-3h2.9Z",
)
_CHARACTER_WIDTH = 6.8  # of tick labels, for keeping them apart


@dataclass(frozen=True)
class Series:
    name: str
    points: dict[float, float]  # x → y
    style: int = 0  # picks the colour and the marker; 0 is the subject of the chart, drawn boldest
    is_rival: bool = False  # dashed, with hollow markers, in a quieter set of colours


@dataclass(frozen=True)
class Axis:
    title: str
    is_log: bool = False

    @property
    def quantity(self) -> str:
        """The title without its advice, such as "(higher is faster)"."""
        return self.title.partition(" (")[0]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: Sequence[Series]
    limit: tuple[str, float] | None = None  # a horizontal line, which the legend names

    @property
    def xs(self) -> list[float]:
        return sorted({x for series in self.series for x in series.points})

    @property
    def x_labels(self) -> dict[float, str]:
        return dict(zip(self.xs, _x_labels(self.xs), strict=True))


@dataclass(frozen=True)
class _Layout:
    name: str
    width: int
    height: int
    marker_scale: float


_LAYOUTS = (_Layout("wide", 680, 350, 1.0), _Layout("narrow", 340, 300, 0.8))


def figure(chart: Chart, caption: Content, summary: Content = None) -> Markup:
    """The chart in a wide and a narrow layout, with its legend and its data as a folded table."""
    limit = _limit_entry(chart.limit[0]) if chart.limit else None
    legend = tag("ul", map(_legend_entry, chart.series), limit, class_="tm-legend")
    drawings = [_drawing(chart, layout) for layout in _LAYOUTS]
    data = tag("details", tag("summary", "The numbers"), _data(chart), class_="tm-fold")
    parts = (drawings, legend, summary, data, tag("figcaption", caption))
    return tag("figure", parts, class_="tm-figure tm-chart", data_search_exclude="")


def _drawing(chart: Chart, layout: _Layout) -> Markup:
    values = [y for series in chart.series for y in series.points.values()]
    values += [chart.limit[1]] if chart.limit else []
    y_ticks = _log_ticks(values) if chart.y.is_log else _linear_ticks(values)
    left = 10 + _CHARACTER_WIDTH * max(len(_tick_label(tick)) for tick in y_ticks)
    right, top, bottom = layout.width - 2, 30, layout.height - 46
    highest = max(y_ticks[-1], *values)
    to_x = _scale(chart.xs[0], chart.xs[-1], left + 12, right - 20, chart.x.is_log)
    to_y = _scale(y_ticks[0], highest, bottom, top, chart.y.is_log)

    parts = [
        tag("text", chart.y.title, x=0, y=13, class_="tm-chart__title"),
        svg_text(chart.x.title, (left + right) / 2, layout.height - 6, "middle", "tm-chart__title"),
    ]
    for tick in y_ticks:
        kind = "tm-chart__axis" if tick == y_ticks[0] else "tm-chart__grid"
        parts.append(tag("path", d=f"M{left:.1f} {to_y(tick):.1f}H{right}", class_=kind))
        parts.append(svg_text(_tick_label(tick), left - 7, to_y(tick) + 4, "end"))
    parts += _x_ticks(chart.xs, to_x, bottom)
    if chart.limit:
        line = f"M{left:.1f} {to_y(chart.limit[1]):.1f}H{right}"
        parts.append(tag("path", d=line, class_="tm-chart__limit"))
    # Rivals lie at the back, and the subject on top.
    for series in sorted(chart.series, key=lambda s: (not s.is_rival, s.style == 0)):
        parts.append(_line(chart, series, to_x, to_y, layout.marker_scale))
    return tag(
        "svg",
        parts,
        viewBox=f"0 0 {layout.width} {layout.height}",
        class_=f"tm-chart__{layout.name}",
        role="img",
        aria_label=f"Line chart of {chart.y.title} against {chart.x.title}. A table follows.",
    )


def _scale(
    low: float, high: float, start: float, end: float, is_log: bool
) -> Callable[[float], float]:
    if low == high:
        return lambda _: (start + end) / 2
    warp: Callable[[float], float] = math.log if is_log else float
    return lambda v: start + (end - start) * (warp(v) - warp(low)) / (warp(high) - warp(low))


def _linear_ticks(values: list[float]) -> list[float]:
    """Round steps from zero. The last may lie a little under the largest value."""
    low, high = min(0, *values), max(0, *values)
    span = (high - low) or 1
    decade = 10.0 ** math.floor(math.log10(span / 7))
    step = next(m * decade for m in (1, 2, 5, 10) if span / (m * decade) <= 7)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step - 0.4) + 1)]


def _log_ticks(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    multiples = (1, 2, 5) if high / low < 300 else (1,)
    decades = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    ticks = [m * 10.0**decade for decade in decades for m in multiples]
    first = max(tick for tick in ticks if tick < low)
    last = min(tick for tick in ticks if tick >= high)
    return [tick for tick in ticks if first <= tick <= last]


def _tick_label(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e6:
        return typeset(value, ".1e").replace(".0×", "×").removeprefix("1×")
    return typeset(value, ",g")


def _x_labels(xs: list[float]) -> list[str]:
    """Long runs of powers of two read best as powers."""
    if xs[0] >= 1 and xs[-1] >= 2**20 and all(math.log2(x).is_integer() for x in xs):
        return [f"2{superscript(int(math.log2(x)))}" for x in xs]
    return [f"{x:,.0f}" if float(x).is_integer() else _tick_label(x) for x in xs]


def _x_ticks(xs: list[float], to_x: Callable[[float], float], y: float) -> list[Markup]:
    """A mark at every point, and labels as often as they fit, counting from the largest."""
    labels = list(zip(map(to_x, xs), _x_labels(xs), strict=True))[::-1]
    kept = labels if _fit(labels) else labels[::2]
    if not _fit(kept):  # many or uneven points
        kept = []
        for label in labels:
            kept += [label] if _fit([*kept, label]) else []
    marks = [tag("path", d=f"M{x:.1f} {y}v5", class_="tm-chart__axis") for x, _ in labels]
    return marks + [svg_text(words, x, y + 19, "middle") for x, words in kept]


def _fit(labels: list[tuple[float, str]]) -> bool:
    """Whether these labels, from right to left, keep clear of each other."""
    return all(
        right - left >= len(first + second) * _CHARACTER_WIDTH / 2 + 6
        for (right, first), (left, second) in pairwise(labels)
    )


def _line(
    chart: Chart,
    series: Series,
    to_x: Callable[[float], float],
    to_y: Callable[[float], float],
    scale: float,
) -> Markup:
    points, labels = sorted(series.points.items()), chart.x_labels
    line = tag("polyline", points=" ".join(f"{to_x(x):.1f},{to_y(y):.1f}" for x, y in points))
    markers = []
    for x, y in points:
        words = f"{chart.x.quantity}: {labels[x]}\n{chart.y.quantity}: {typeset(float(y))}"
        markers.append(
            _marker(series, to_x(x), to_y(y), scale, tag("title", f"{series.name}\n{words}"))
        )
    return tag("g", line, markers, class_=_classes(series), data_series=series.name)


def _marker(series: Series, x: float, y: float, scale: float, title: Content = None) -> Markup:
    shape = _MARKERS[series.style % len(_MARKERS)]
    return tag("path", title, d=shape, transform=f"translate({x:.1f} {y:.1f}) scale({scale})")


def _classes(series: Series) -> str:
    family = "rival" if series.is_rival else "ours"
    return f"tm-series tm-series--{family} tm-series--{family}-{series.style % len(_MARKERS)}"


def _legend_entry(series: Series) -> Markup:
    sample = tag(
        "svg",
        tag("polyline", points="1,7 33,7"),
        _marker(series, 17, 7, 1.0),
        viewBox="0 0 34 14",
        class_=_classes(series),
        aria_hidden="true",
    )
    return tag("li", tag("span", sample, series.name, data_series=series.name))


def _limit_entry(name: str) -> Markup:
    line = tag("path", d="M1 7H33", class_="tm-chart__limit")
    return tag("li", tag("span", tag("svg", line, viewBox="0 0 34 14", aria_hidden="true"), name))


def _data(chart: Chart) -> Content:
    """A row a series: there are seldom many points, and names are longer than numbers."""
    labels, rows = chart.x_labels.values(), []
    for series in chart.series:
        cells = [typeset(float(series.points[x])) if x in series.points else "–" for x in chart.xs]
        rows.append(tag("tr", tag("th", series.name, scope="row"), labelled_cells(labels, cells)))
    title = f"{chart.y.title}, by “{chart.x.title}”"
    grid = table([chart.x.title, *labels], rows, chart.y.title, "tm-numbers")
    return [tag("p", title, class_="tm-figure__title"), grid]
