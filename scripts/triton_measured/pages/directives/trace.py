"""Which program touches which element: one frame of a recorded picture, and the data for the rest.

trace/pictures.py describes the data. docs/assets/traces.js draws the same markup from it.
"""

import itertools
import json
import re
from typing import Any

from markupsafe import Markup

from triton_measured.pages.markup import tag
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive
from triton_measured.records.errors import ProjectError

Data = dict[str, Any]

_UNIT = 24  # labels are set in finer units than cells, as browsers round tiny font sizes
_LEGEND = {
    "load": "loaded",
    "store": "stored",
    "atomic": "updated atomically",
    "masked": "masked",
    "stray": "outside the tensor",
    "later": "other steps",
    "touched": "other programs",
    "body": "untouched",
}


@directive
def trace(
    page: Page,
    snippet: str,
    recording: str,
    *,
    choose: str = "",
    program: str = "0",
    step: str = "0",
    layout: str = "",
    caption: str = "",
) -> Markup:
    if layout not in ("", "product"):
        raise ProjectError(f"layout= can only be product, not {layout!r}")
    found = page.show(page.project.find_snippet(snippet))
    data = page.measurements.recording(found, recording)
    if not isinstance(data, dict) or data.keys() != {"choices", "pictures"}:
        raise ProjectError(f"the recording {recording!r} was not made by pictures.variants")
    combinations = list(itertools.product(*data["choices"].values()))
    chosen = tuple(choose.split("|")) if choose else combinations[0]
    if chosen not in combinations:
        raise ProjectError(f"choose= is one of: {', '.join(map('|'.join, combinations))}")
    picture = data["pictures"][combinations.index(chosen)]
    if layout and len(picture["panels"]) != 3:
        raise ProjectError("layout=product needs three tensors")
    at = _index("program", program, len(picture["programs"]))
    turn = _index("step", step, len({m["step"] for m in picture["marks"] if m["program"] == at}))

    start = {"chosen": chosen, "program": at, "step": turn, "layout": layout}
    payload = json.dumps(data | start, ensure_ascii=False, separators=(",", ":"))
    settings = [f"{name}: {value}" for name, value in zip(data["choices"], chosen, strict=True)]
    source = f"Traced from {found.file.name} in Triton’s interpreter."
    if any("labels" in panel for panel in picture["panels"]):
        source = f"Cells show their offsets. {source}"
    return tag(
        "figure",
        tag("p", " · ".join([*settings, picture["programs"][at]]), class_="tm-trace__controls"),
        _frame(picture, at, turn, layout),
        tag("figcaption", f"{caption} {source}".strip()),
        tag("script", Markup(payload.replace("<", "\\u003c")), type="application/json"),
        class_="tm-figure tm-trace",
        data_search_exclude="",
    )


def _index(option: str, text: str, count: int) -> int:
    if text == "last":
        return count - 1
    if text not in map(str, range(count)):
        raise ProjectError(f"{option}= is 0 to {count - 1}, or last")
    return int(text)


def _frame(picture: Data, program: int, step: int, layout: str) -> Markup:
    own = [mark for mark in picture["marks"] if mark["program"] == program]
    widths = [int(panel["box"].split()[2]) for panel in picture["panels"]]
    across = widths[0] + max(widths[1:]) if layout else max(widths)
    down = 1 + sum(int(p["box"].split()[3]) for p in picture["panels"] if not p.get("labels"))
    style = f"--across:{across};--down:{down}"
    panels = [
        _panel(panel, [mark for mark in own if mark["panel"] == index], step)
        for index, panel in enumerate(picture["panels"])
    ]
    accesses = [
        tag("li", tag("span", mark["says"]), tag("code", picture["code"][str(mark["line"])]))
        for mark in own
        if mark["step"] == step and "says" in mark
    ]
    return tag(
        "div",
        tag("div", panels, class_="tm-trace__panels", data_layout=layout, style=style),
        _legend(picture),
        tag("ol", accesses, class_="tm-trace__accesses"),
        class_="tm-trace__frame",
    )


def _panel(panel: Data, marks: list[Data], step: int) -> Markup:
    left, top, width, height = map(int, panel["box"].split())
    now = [mark for mark in marks if mark["step"] == step]
    grid = [f"M{left + x} {top}v{height}" for x in range(1, width)]
    grid += [f"M{left} {top + y}h{width}" for y in range(1, height)]
    layers = [
        ("body", panel["body"]),
        ("touched", panel["touched"]),
        ("later", "".join(mark.get("on", "") for mark in marks if mark["step"] != step)),
        ("masked", "".join(mark.get("masked", "") for mark in now)),
        *((mark["kind"], mark.get("on", "")) for mark in now),
        ("stray", "".join(mark.get("stray", "") for mark in now)),
        ("grid", "".join(grid)),
        ("edges", panel["touched"]),
        ("border", panel["body"]),
    ]
    shown = _cells("".join(d for kind, d in layers if kind in ("body", "masked", "stray")))
    is_long = bool(re.search(r"\d{3}", panel.get("labels", "")))  # such labels are set smaller
    labels = [
        tag("text", label, x=(left + x + 0.5) * _UNIT, y=(top + y + 0.5) * _UNIT)
        for y, row in enumerate(panel.get("labels", "").split("\n"))
        for x, label in enumerate(row.split(","))
        if label and (left + x, top + y) in shown
    ]
    drawing = tag(
        "svg",
        [tag("path", d=d, class_=f"tm-trace__{kind}") for kind, d in layers if d],
        tag("g", labels, transform=f"scale({1 / _UNIT:.6f})", data_long=str(is_long).lower()),
        viewBox=panel["box"],
        style=f"--columns:{width}",
        aria_hidden="true",  # the list of accesses says it in words
    )
    title = tag("p", tag("code", panel["name"]), " ", tag("span", panel["note"]))
    return tag("div", title, drawing, class_="tm-trace__panel")


def _cells(path: str) -> set[tuple[int, int]]:
    rectangles = (map(int, found) for found in re.findall(r"M(\S+) (\S+?)h(\d+)v(\d+)", path))
    return {(x + i, y + j) for x, y, w, h in rectangles for i in range(w) for j in range(h)}


def _legend(picture: Data) -> Markup:
    marks = picture["marks"]
    used = {"body", *(mark["kind"] for mark in marks)}
    used |= {state for state in ("masked", "stray") if any(state in mark for mark in marks)}
    used |= {"later" for mark in marks if mark["step"]}
    used |= {"touched" for mark in marks if mark["program"]}
    keys = [
        tag("span", words, class_=f"tm-trace__key tm-trace__{kind}")
        for kind, words in _LEGEND.items()
        if kind in used
    ]
    return tag("p", keys, class_="tm-trace__legend", aria_hidden="true")
