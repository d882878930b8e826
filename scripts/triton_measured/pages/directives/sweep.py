"""A chart of the cases that sweep one size."""

from collections.abc import Callable

from markupsafe import Markup

from triton_measured.pages import charts
from triton_measured.pages.captions import provenance_of_all
from triton_measured.pages.charts import Axis, Chart, Series
from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import separated, tag
from triton_measured.pages.measurements import Measured, Withheld
from triton_measured.pages.own_cards import also_on_own_cards
from triton_measured.pages.page import Page
from triton_measured.pages.record_links import record_link
from triton_measured.pages.registry import directive
from triton_measured.pages.scoreboard import Score
from triton_measured.pages.verdicts import ratio_and_verdict
from triton_measured.records.clocks import GPU, LOOP, Clock
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import SnippetFile
from triton_measured.records.schema import Timing

Metric = Callable[[Measured, Timing], float]

# Name → how to read it from a timing, and the title of its axis.
_METRICS: dict[str, tuple[Metric, str]] = {
    "rate": (Measured.rate, "{unit} (higher is faster)"),
    "time": (lambda _, timing: timing.time_us, "µs on the GPU (lower is faster)"),
    "loop": (lambda _, timing: timing.loop_us, "µs from eager Python (lower is faster)"),
}
_USUAL_RIVALS = (
    "PyTorch",
    "torch.compile",
    "PyTorch, composed",
    "Liger",
)  # styled alike on all pages


@directive
@also_on_own_cards
def chart(
    page: Page, topic: str, sweep: str, *, metric: str = "rate", snippets: str = ""
) -> Markup:
    if metric not in _METRICS:
        raise ProjectError(f"metric= is one of {', '.join(_METRICS)}, not {metric!r}")
    read, title = _METRICS[metric]
    named = [page.project.find_snippet(name) for name in snippets.split(",") if name]
    cases = _cases(page, topic, sweep)
    ours, notes = _snippet_series(page, cases, named, read)

    first = cases[max(cases)]
    limit = None
    if metric == "rate":
        rate = f"{typeset(float(first.ceiling))} {first.unit}"
        limit = (f"Ceiling: {first.ceiling_name}, {rate}", first.ceiling)
    y = Axis(title.format(unit=first.unit), is_log=metric != "rate")
    drawn = Chart(Axis(sweep, is_log=True), y, [*ours, *_rival_series(cases, read)], limit)
    if not drawn.series:
        return Markup("<p>{}</p>").format(separated(notes, " "))

    dtypes = ", ".join(dict.fromkeys(measured.case.dtype for measured in cases.values()))
    scales = "Both axes are" if y.is_log else "The horizontal axis is"
    words = f"Solid lines are Triton and dashed ones its rivals, in {dtypes}. {scales} logarithmic."
    source = [provenance_of_all(m.record for m in cases.values()), record_link(page, first.record)]
    subject = min(ours, key=lambda series: series.style).name if ours else ""
    verdicts = _verdicts(drawn, cases, subject, LOOP if metric == "loop" else GPU)
    return charts.figure(drawn, separated([words, *source, *notes], " "), verdicts)


def _verdicts(drawn: Chart, cases: dict[float, Measured], name: str, clock: Clock) -> Markup | None:
    """One file's speed-up at each size. The chart's axis can hide a loss at the smallest."""
    items = [
        tag(
            "li",
            tag("small", drawn.x_labels[size]),
            " ",
            ratio_and_verdict(Score(measured, timing, clock)),
        )
        for size, measured in sorted(cases.items())
        for path, timing in measured.case.snippets.items()
        if path.endswith(f"/{name}") and measured.case.rivals
    ]
    title = tag("p", tag("code", name), f" over its fastest rival at each size, {clock.name}")
    return tag("div", title, tag("ul", items), class_="tm-speedups") if items else None


def _cases(page: Page, topic: str, sweep: str) -> dict[float, Measured]:
    """Size → case."""
    recorded = page.measurements.cases(topic)
    matching = [measured.case for measured in recorded if measured.case.sweep == sweep]
    if not matching:
        if gaps := page.measurements.gaps(list(page.project.topics[topic].snippets)):
            raise gaps[0]
        sweeps = sorted({measured.case.sweep for measured in recorded if measured.case.sweep})
        raise page.measurements.missing(sweep, f"{topic} has no sweep {sweep!r}; it has: {sweeps}")
    cases: dict[float, Measured] = {}
    for case in matching:
        if case.size is None or case.size <= 0 or case.size in cases:
            raise ProjectError(f"{case.name} needs a size above zero, and unique in its sweep")
        cases[case.size] = page.measurements.case(case.name)
    if len({case.bound for case in matching}) > 1:
        raise ProjectError("the sweep mixes memory-bound and compute-bound cases")
    return cases


def _snippet_series(
    page: Page, cases: dict[float, Measured], named: list[SnippetFile], read: Metric
) -> tuple[list[Series], list[Markup]]:
    """The lines, and a note for each one that is withheld."""
    in_topic = page.project.topics[cases[max(cases)].record.topic].snippets
    charted = {s.path for s in in_topic if any(c.sweep for c in s.declaration.cases.values())}
    # A snippet has the same look in every chart, but the boldest goes to the first one named,
    # or else to the one to copy.
    by_style = sorted(
        in_topic, key=lambda s: (s not in named[:1], s.path not in charted, s.role != "copy")
    )
    timed = [s for s in in_topic if any(s.path in m.case.snippets for m in cases.values())]
    series, notes = [], []
    for snippet in named or timed:
        try:
            page.measurements.require_timed(snippet)
        except Withheld as gap:
            notes.append(page.withhold(gap, f"Withheld: {gap}"))
            continue
        if snippet not in timed:
            raise page.measurements.missing(
                snippet.path, f"{snippet.path} is not timed in this sweep"
            )
        points = {
            size: read(measured, measured.case.snippets[snippet.path])
            for size, measured in cases.items()
            if snippet.path in measured.case.snippets
        }
        series.append(Series(snippet.file.name, points, by_style.index(snippet)))
    return series, notes


def _rival_series(cases: dict[float, Measured], read: Metric) -> list[Series]:
    points: dict[str, dict[float, float]] = {}
    for size, measured in cases.items():
        for name, timing in measured.case.rivals.items():
            points.setdefault(name, {})[size] = read(measured, timing)
    # The others take the styles of any usual rivals that are absent, so that styles last longer.
    others = (name for name in points if name not in _USUAL_RIVALS)
    order = [name if name in points else next(others, "") for name in _USUAL_RIVALS] + [*others]
    return [Series(n, points[n], style, is_rival=True) for style, n in enumerate(order) if n]
