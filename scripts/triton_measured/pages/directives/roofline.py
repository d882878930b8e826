"""Kernels under the roofline. Each is held against the ceilings of its own run."""

from collections.abc import Sequence

from markupsafe import Markup

from triton_measured.pages import catalogue
from triton_measured.pages.captions import provenance_of_all
from triton_measured.pages.figures import typeset
from triton_measured.pages.markup import Content, row, table, tag
from triton_measured.pages.measurements import Measured, Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.pages.roofline import Point, Roof, drawings
from triton_measured.pages.scoreboard import arithmetic_ceiling, is_fp8, standing
from triton_measured.records import ratios
from triton_measured.records.errors import ProjectError
from triton_measured.records.schema import Timing

_Timed = tuple[str, Measured, Timing]  # with its label


@directive
def roofline(page: Page, *points: str) -> Markup:
    """With no points, the main cases of the gallery."""
    if points:
        return _figure([_named(page, words) for words in points])
    timed, gaps = [], []
    for entry in catalogue.entries(page.project):
        try:
            main = standing(page.measurements, entry.snippet).main
            timed.append((entry.snippet.file.stem, main.measured, main.ours))
        except Withheld as gap:
            gaps.append([" ", page.withhold(gap, f"Left out: {gap}")])
    return _figure(timed, gaps) if timed else tag("p", gaps, class_="tm-gap")


def _named(page: Page, words: str) -> _Timed:
    if words.count(":") != 2:
        raise ProjectError(f"write a point as LABEL:CASE:WHO, not {words!r}")
    label, name, who = words.split(":")
    return label, *page.measurements.timing(name, who)


def _point(label: str, measured: Measured, timing: Timing) -> Point:
    case = measured.case
    if not case.useful_bytes or (case.bound == "compute" and not case.flops):
        raise ProjectError(f"{case.name} must count its bytes, and its FLOPs if they limit it")
    name = "fp8" if is_fp8(measured) else ""
    roof = Roof(measured.ceilings.copy_gb_s, arithmetic_ceiling(measured), name)
    gb_s = ratios.gb_per_s(case, timing.time_us)
    return Point(label, case.flops / case.useful_bytes, gb_s, roof)


def _figure(timed: Sequence[_Timed], remarks: Content = None) -> Markup:
    points = [_point(*parts) for parts in timed]
    rows = [
        row(
            p.label,
            [
                *(typeset(value) if p.intensity else "–" for value in (p.intensity, p.tflop_s)),
                "memory" if p.is_memory_bound else "arithmetic",
                f"{p.share:.0%}",
            ],
        )
        for p in points
    ]
    headings = ["Kernel", "FLOPs a byte", "TFLOP/s", "Limit", "Of its roof"]
    numbers = table(headings, rows, "Kernels under the roofline")
    caption = [
        "Both axes are logarithmic. Every run measured its own roof; all are drawn, and each"
        " kernel's percentage is of its own. ",
        provenance_of_all([measured.record for _, measured, _ in timed]),
        remarks,
    ]
    parts = (
        drawings(points),
        tag("details", tag("summary", "The numbers"), numbers, class_="tm-fold"),
        tag("figcaption", caption),
    )
    return tag("figure", parts, class_="tm-figure tm-chart tm-roofline", data_search_exclude="")
