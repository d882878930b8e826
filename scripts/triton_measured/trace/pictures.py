"""A traced launch as JSON data, for `::: trace` and docs/assets/traces.js to draw. No torch.

All geometry is settled here, as SVG path data at one unit a cell. A picture has:

    kernel    its name
    programs  a name for each program, or for each group of programs that is shown together
    code      line number → the text of that line
    panels    one for each tensor: name, note, box (left, top, width, height), body, touched (by
              any program), and labels (each cell's offset, a line for each row) if they fit
    marks     one for each load, store or atomic: program, step, panel, kind, line, says (in
              words), and the cells that are on, masked and stray. Its twin on a panel of memory
              says nothing
"""

import itertools
import linecache
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from triton_measured.trace.panels import Cell, Panel, outline
from triton_measured.trace.tracer import Access, Launch, trace

Data = dict[str, Any]
Site = tuple[int, str, str]  # line, kind, tensor

STATES = ("on", "masked", "stray")
MOST_LABELS = 16  # along one side of a panel
_VERBS = {"load": "loads", "store": "stores", "atomic": "updates"}


def variants(
    run: Callable[..., object], choices: Mapping[str, Sequence[object]] | None = None, **style: Any
) -> Callable[[ModuleType], Data]:
    """The `make` of a Recording: a picture for each combination of the reader's choices.

    `run` takes the snippet's module and one value for each choice, and launches one kernel.
    `style` is passed to `picture`.
    """
    choices = choices or {}

    def make(module: ModuleType) -> Data:
        pictures = []
        for values in itertools.product(*choices.values()):
            with trace() as launches:
                run(module, *values)
            if len(launches) != 1:
                raise ValueError(f"a picture shows one launch, and {values} made {len(launches)}")
            pictures.append(picture(launches[0], **style))
        labels = {name: [str(value) for value in values] for name, values in choices.items()}
        return {"choices": labels, "pictures": pictures}

    return make


def picture(
    launch: Launch,
    memory: Sequence[str] = (),
    tile: int = 1,
    together: int = 1,
    only: Sequence[str] = (),
) -> Data:
    """Draw a launch.

    memory: parameters to draw a second time, in the order of their addresses.
    tile: the least number of elements along each side of a matrix's cell.
    together: show this many consecutive programs at once, with all steps of their loops.
    only: the parameters to draw, if not all.
    """
    panels = [
        (name, panel)
        for name, buffer in launch.buffers.items()
        if name in only or not only
        for panel in [Panel.of(buffer, tile), *[Panel.of_memory(buffer)] * (name in memory)]
    ]
    by_program: dict[tuple[int, ...], list[Access]] = defaultdict(list)
    for access in launch.accesses:
        by_program[access.program].append(access)
    ids = list(by_program)

    marks: dict[tuple[int, int, Site, int], _Mark] = defaultdict(_Mark)
    for position, accesses in enumerate(by_program.values()):
        for step, access in _in_steps(accesses):
            when = position // together, step if together == 1 else 0
            for index, (name, panel) in enumerate(panels):
                if name == access.tensor:
                    marks[(*when, _site(access), index)].add(access, panel)

    written = []
    for (program, step, (line, kind, name), index), mark in marks.items():
        entry: Data = {"program": program, "step": step, "panel": index, "kind": kind, "line": line}
        if index == 0 or panels[index - 1][0] != name:
            entry["says"] = mark.words(kind, name, panels[index][1], together > 1)
        written.append(entry | {s: outline(mark.cells[s]) for s in STATES if mark.cells[s]})
    lines = sorted({a.line for a in launch.accesses if a.tensor in only or not only})
    return {
        "kernel": launch.kernel,
        "programs": _names(ids, together),
        "code": {str(line): linecache.getline(launch.file, line).strip() for line in lines},
        "panels": [
            _describe(name, panel, [mark for key, mark in marks.items() if key[-1] == index])
            for index, (name, panel) in enumerate(panels)
        ],
        "marks": written,
    }


@dataclass
class _Mark:
    """The elements of one access on one panel. A stray one is on, and outside its own tensor."""

    cells: dict[str, set[Cell]] = field(default_factory=lambda: {s: set() for s in STATES})
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))

    def add(self, access: Access, panel: Panel) -> None:
        places, hits = panel.locate(access)
        for state, chosen in zip(STATES, (hits, ~access.mask, access.mask & ~hits), strict=True):
            if count := int(chosen.sum()):
                self.cells[state] |= panel.cells(places[chosen])
                self.counts[state] += count

    def words(self, kind: str, name: str, panel: Panel, is_group: bool) -> str:
        on, masked, stray = self.counts.values()
        if is_group:
            unit = "elements" if panel.scale == (1, 1) else "tiles"
            verb = _VERBS[kind].removesuffix("s")
            done = f"{verb} {len(self.cells['on']):,} of the {len(panel.body()):,} {unit} of {name}"
        else:
            done = f"{_VERBS[kind]} {_count(on, 'element')} of {name}"
        notes = [f"{masked:,} masked"] * bool(masked)
        notes += [f"{stray:,} outside the tensor"] * bool(stray)
        return "; ".join([done, *notes])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _site(access: Access) -> Site:
    return access.line, access.kind, access.tensor


def _in_steps(accesses: list[Access]) -> Iterator[tuple[int, Access]]:
    """Number one program's accesses by the turn of a loop. What follows a loop is a new step."""
    step = 0
    earlier: set[Site] = set()
    current: set[Site] = set()
    for access in accesses:
        site = _site(access)
        if site in current or (site not in earlier and current & earlier):
            step, earlier, current = step + 1, earlier | current, set()
        current.add(site)
        yield step, access


def _names(ids: list[tuple[int, ...]], together: int) -> list[str]:
    axes = max((axis + 1 for id_ in ids for axis, value in enumerate(id_) if value), default=1)
    names = [str(id_[0] if axes == 1 else id_[:axes]) for id_ in ids]
    groups = (names[start : start + together] for start in range(0, len(names), together))
    return [f"Programs {g[0]} to {g[-1]}" if len(g) > 1 else f"Program {g[0]}" for g in groups]


def _describe(name: str, panel: Panel, marks: list[_Mark]) -> Data:
    body = panel.body()
    drawn = body.union(*(cells for mark in marks for cells in mark.cells.values()))
    rows, columns = (range(min(v), max(v) + 1) for v in zip(*drawn or {(0, 0)}, strict=True))
    described = {
        "name": name,
        "note": _note(panel),
        "box": f"{columns.start} {rows.start} {len(columns)} {len(rows)}",
        "body": outline(body),
        "touched": "".join(dict.fromkeys(outline(mark.cells["on"]) for mark in marks)),
    }
    fits = max(len(rows), len(columns)) <= MOST_LABELS and panel.scale == (1, 1)
    if fits and all(-100 < panel.offset(cell) < 1000 for cell in drawn):
        described["labels"] = "\n".join(
            ",".join(str(panel.offset((r, c))) if (r, c) in drawn else "" for c in columns)
            for r in rows
        )
    return described


def _note(panel: Panel) -> str:
    rows, columns = panel.shape
    if panel.is_memory:
        parts = ["in memory"]
    elif panel.fold:
        parts = [_count(columns, "element")]
    else:
        parts = [f"{rows:,} × {columns:,}"]
        parts += [f"strides {panel.strides}"] * (panel.strides != (columns, 1))
    if panel.scale != (1, 1):
        high, wide = panel.scale
        parts.append(f"{wide:,} to a cell" if panel.fold else f"{high:,} × {wide:,} to a cell")
    return ", ".join(parts)
