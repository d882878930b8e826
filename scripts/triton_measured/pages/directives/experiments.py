"""The tables that a snippet's `experiments` measured: as they are, as lines, or as a heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from markupsafe import Markup

from triton_measured.pages import charts, markup
from triton_measured.pages.captions import provenance
from triton_measured.pages.charts import Axis, Chart, Series
from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import Content, separated, tag
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page
from triton_measured.pages.readings import Reading, in_column
from triton_measured.pages.record_links import record_link
from triton_measured.pages.registry import directive, inline_function
from triton_measured.records.errors import ProjectError
from triton_measured.records.schema import Record, Row

_LOG_WORDS = {
    "": "",
    "x": "The horizontal axis is logarithmic.",
    "y": "The vertical axis is logarithmic.",
    "xy": "Both axes are logarithmic.",
}


@dataclass(frozen=True)
class Experiment:
    name: str
    rows: list[Row]
    source: str  # the words that say where it was measured
    record: Record | None = None

    @classmethod
    def find(cls, measurements: Measurements, snippet: str, name: str) -> "Experiment":
        found = measurements.project.find_snippet(snippet)
        rows, run = measurements.experiment(found, name)
        return cls(name, rows, provenance(run), run)

    def caption(self, page: Page, words: str) -> Markup:
        link = record_link(page, self.record) if self.record else None
        return separated([words, self.source, link], " ")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def column(self, name: str) -> str:
        if name not in self.columns:
            raise ProjectError(f"{self.name} has no column {name!r}; it has: {self.columns}")
        return name

    def chosen(self, names: str) -> list[str]:
        """The columns in a comma-separated list. A lone name may hold commas itself."""
        listed = [names] if names in self.columns else names.split(",")
        return [self.column(name.strip()) for name in listed]

    def written(self, row: Row, column: str) -> str:
        return _written(row.get(column), [other.get(column) for other in self.rows])

    def holds_text(self, column: str) -> bool:
        return all(isinstance(row.get(column, ""), str) for row in self.rows)

    def table(self, columns: str = "", bars: str = "", rivals: int = 0) -> Markup:
        first, *others = self.chosen(columns) if columns else self.columns
        kinds = {name: "tm-words" if self.holds_text(name) else None for name in self.columns}
        head = [tag("th", name, scope="col", class_=kinds[name]) for name in (first, *others)]
        rows = [
            tag(
                "tr",
                tag("th", self.written(row, first), bar, scope="row", class_=kinds[first]),
                [tag("td", self.written(row, name), class_=kinds[name]) for name in others],
                class_="tm-rival" if number < rivals else None,
            )
            for number, (row, bar) in enumerate(zip(self.rows, _bars(self, bars), strict=True))
        ]
        parts = (tag("thead", tag("tr", head)), tag("tbody", rows))
        table = tag("table", parts, class_="tm-table tm-experiment", aria_label=self.name)
        return tag("div", table, class_="tm-scroll")


@inline_function
def cell(
    measurements: Measurements,
    snippet: str,
    name: str,
    column: str,
    *keys: float | str,
    measures: str = "",
    clock: str = "",
) -> Reading | float | str:
    """`column` of the one row whose leading columns equal the keys."""
    found = Experiment.find(measurements, snippet, name)
    found.column(column)
    leads = [tuple(row.values())[: len(keys)] for row in found.rows]
    if leads.count(keys) != 1:
        raise ProjectError(f"{leads.count(keys)} rows of {name} start with {keys}: {leads}")
    row = found.rows[leads.index(keys)]
    if column not in row:
        raise ProjectError(f"the row {keys} of {name} has no {column!r}")
    value = row[column]
    return value if isinstance(value, str) else in_column(value, column, measures, clock)


@directive
def experiment(
    page: Page, snippet: str, name: str, *, columns: str = "", bars: str = "", rivals: str = "0"
) -> Markup:
    if not rivals.isdecimal():
        raise ProjectError(f"rivals= is how many of the first rows are rivals', not {rivals!r}")
    found = Experiment.find(page.measurements, snippet, name)
    caption = found.caption(page, f"The bars show “{bars}”." if bars else "")
    return _figure(found.table(columns, bars, int(rivals)), caption)


def _bars(found: Experiment, column: str) -> list[Markup | None]:
    """A bar for each row that has a positive number in the column. The largest fills its cell."""
    if not column:
        return [None] * len(found.rows)
    values = [row.get(found.column(column), "") for row in found.rows]
    lengths = [0 if isinstance(value, str) else max(value, 0) for value in values]
    if not any(lengths):
        raise ProjectError(f"{column} holds no positive numbers")
    return [
        tag("span", class_="tm-bar", style=f"--length:{n / max(lengths):.1%}") if n else None
        for n in lengths
    ]


@directive
def plot(
    page: Page, snippet: str, name: str, *, x: str, y: str, log: str = "", title: str = ""
) -> Markup:
    if log not in _LOG_WORDS:
        raise ProjectError(f"log= is x, y or xy, not {log!r}")
    found = Experiment.find(page.measurements, snippet, name)
    across = Axis(found.column(x), is_log="x" in log)
    columns = found.chosen(y)
    up = Axis(title or ", ".join(columns), is_log="y" in log)
    series = [
        Series(column, _points(found, across, Axis(column, up.is_log)), style)
        for style, column in enumerate(columns)
    ]
    return charts.figure(Chart(across, up, series), found.caption(page, _LOG_WORDS[log]))


def _points(found: Experiment, x: Axis, y: Axis) -> dict[float, float]:
    """Words in place of a value, such as "does not fit", leave a gap in the line."""
    points: dict[float, float] = {}
    for row in found.rows:
        place, value = row.get(x.title, ""), row.get(y.title, "")
        if isinstance(place, str) or place in points:
            raise ProjectError(f"{x.title} must hold a different number in each row, not {place!r}")
        if isinstance(value, str):
            continue
        for axis, number in ((x, place), (y, value)):
            if axis.is_log and number <= 0:
                raise ProjectError(f"{axis.title} holds {number}, which a log axis cannot show")
        points[place] = value
    if not points:
        raise ProjectError(f"{y.title} holds no numbers")
    return points


@directive
def heat_map(
    page: Page, snippet: str, name: str, *, rows: str, columns: str, value: str, best: str = "high"
) -> Markup:
    if best not in ("high", "low"):
        raise ProjectError(f"best= is high or low, not {best!r}")
    found = Experiment.find(page.measurements, snippet, name)
    for column in (rows, columns, value):
        found.column(column)
    cells = {(row.get(rows), row.get(columns)): row.get(value) for row in found.rows}
    if len(cells) < len(found.rows):
        raise ProjectError(f"several rows of {name} have the same {rows} and {columns}")
    numbers = [number for number in cells.values() if isinstance(number, int | float)]
    if not numbers:
        raise ProjectError(f"{value} holds no numbers")

    scale = sorted(numbers, reverse=best == "low")
    downs, acrosses = (list(dict.fromkeys(places)) for places in zip(*cells, strict=True))
    body = [
        tag(
            "tr",
            tag("th", _written(down), scope="row"),
            [_heat_cell(cells.get((down, across)), scale) for across in acrosses],
        )
        for down in downs
    ]
    title = f"{value}, by {rows} (down) and {columns} (across)"
    table = markup.table([rows, *map(_written, acrosses)], body, title, "tm-heat-map")
    words = found.caption(page, f"Stronger color is {best}er, and the {best}est is outlined.")
    return _figure([tag("p", title, class_="tm-figure__title"), table], words)


def _heat_cell(value: float | str | None, scale: Sequence[float]) -> Markup:
    """`scale` runs from the worst number to the best."""
    if value is None or isinstance(value, str):
        return tag("td", _written(value), class_="tm-heat-map__blank")
    worst, best = scale[0], scale[-1]
    heat = (value - worst) / (best - worst) if best != worst else 1
    kind = "tm-heat-map__best" if value == best else None
    return tag("td", _written(value, scale), class_=kind, style=f"--heat:{abs(heat):.2f}")


def _written(value: float | str | None, column: Sequence[float | str | None] = ()) -> str:
    """The experiment chose how to round. Its column shows which trailing zeros were dropped."""
    if value is None or isinstance(value, str):
        return value or "–"
    if value and abs(value) < 1e-3:
        return typeset(value, ".1e")
    if isinstance(value, int) or not value or abs(value) >= 1000:
        return typeset(value, ",.0f")
    plain = [v for v in (value, *column) if isinstance(v, float) and 1e-3 <= abs(v) < 1000]
    numbers = [Decimal(f"{v:.4g}") for v in plain]
    digits = max(len(number.normalize().as_tuple().digits) for number in numbers)
    decimals = max(len(str(number).partition(".")[2]) for number in numbers)
    return typeset(value, f",.{max(0, min(decimals, digits - 1 - numbers[0].adjusted()))}f")


def _figure(content: Content, caption: Content) -> Markup:
    parts = (content, tag("figcaption", caption))
    return tag("figure", parts, class_="tm-figure", data_search_exclude="")
