"""The faults in a trace, in plain words. NumPy only, so that it also runs in the browser."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from triton_measured.trace.accesses import Access, Buffer, Launch, Program
from triton_measured.trace.data_races import races

PAGE = "pitfalls/wrong-results/"
_VERBS = {"load": "reads", "store": "writes", "atomic": "atomically updates"}
_ROLES = {
    "value": "reaches a value that is stored",
    "address": "reaches an address that is used",
    "mask": "reaches a mask",
    "branch": "decides a branch or a loop",
}


@dataclass(frozen=True)
class Fault:
    kind: str  # "out-of-bounds", "race", "undefined" or "unwritten"
    file: str
    line: int
    program: Program | None  # None for "unwritten", which no one program is to blame for
    tensor: str  # the kernel's parameter
    element: int  # the offset from that parameter's pointer
    message: str
    page: str  # relative to the root of the site


def faults(
    traced: Launch | Sequence[Launch], outputs: Iterable[str | Buffer] | None = None
) -> list[Fault]:
    """The first fault of each kind on each line, for one launch or for several.

    outputs: the tensors that the launches must fill between them, as parameter names or buffers.
    By default, those that they store to and do not read first.
    """
    launches = [traced] if isinstance(traced, Launch) else traced
    found = [f for launch in launches for find in _FINDERS for f in find(launch)]
    if all(launch.finished for launch in launches):
        found += unwritten(launches, outputs)
    firsts: dict[tuple[str, int, str], Fault] = {}
    for fault in found:
        firsts.setdefault((fault.file, fault.line, fault.kind), fault)
    return [firsts[key] for key in sorted(firsts)]


def _out_of_bounds(launch: Launch) -> Iterator[Fault]:
    seen = set()
    for access in sorted(launch.accesses, key=lambda a: a.kind == "load"):  # A write is worse.
        if access.source == "integer" or (access.file, access.line) in seen:
            continue  # An integer may be the address of a tensor that is not an argument.
        name, buffer = access.tensor, launch.buffers[access.tensor]
        outside = access.stray
        if access.source == "parameter":
            outside = access.mask & ~buffer.owns(access.addresses, access.width)
        if not outside.any():
            continue
        seen.add((access.file, access.line))
        first = access.addresses[outside][:1]
        offset = buffer.offset_of(first[0])
        anchor, where = "out-of-bounds", "before the start of" if offset < 0 else "past the end of"
        if buffer.holds(first, access.width)[0]:
            anchor, where = "ignored-strides", "in a gap between the elements of"
        elif offset < 0 and buffer.span > 2**31:
            anchor = "int32-offsets"
        elif _distinct(buffer) != buffer:
            anchor = "expanded-gradient"
        others = [other for other, b in launch.buffers.items() if b.owns(first, access.width)[0]]
        message = (
            f"Program {launch.program_name(access)} {_VERBS[access.kind]} {name} "
            f"at offset {offset}, {where} that tensor ({_layout(buffer)})"
            + (f", and lands in {others[0]}." if others else ".")
        )
        yield _fault("out-of-bounds", access, offset, message, anchor)


def _races(launch: Launch) -> Iterator[Fault]:
    seen = set()
    for earlier, later, address in races(launch):
        write, other = (earlier, later) if later.kind == "load" else (later, earlier)
        if (write.file, write.line) in seen:
            continue
        seen.add((write.file, write.line))
        offset = launch.buffers[write.tensor].offset_of(address)
        does = "writes a different value" if write.kind == other.kind else _VERBS[other.kind]
        rival, anchor = f"program {launch.program_name(other)}", "race"
        ending = "On a GPU they run in any order, or at once."
        if write.program == other.program:
            rival, anchor = "another of its threads", "barrier"
            ending = "Threads do not wait for each other: put tl.debug_barrier() between the two."
        message = (
            f"Program {launch.program_name(write)} {_VERBS[write.kind]} {write.tensor} at offset "
            f"{offset}, and {rival} {does} there {_place(other.file, other.line, write)}. {ending}"
        )
        yield _fault("race", write, offset, message, anchor)


def _undefined(launch: Launch) -> Iterator[Fault]:
    for use in launch.undefined:
        load = use.load
        offset = launch.buffers[load.tensor].offset_of(use.address)
        message = (
            f"Program {launch.program_name(load)} masks off {load.tensor} at offset {offset} and "
            f"gives no other=, so that element is undefined. It {_ROLES[use.role]} "
            f"{_place(use.file, use.line, load)}."
        )
        yield _fault("undefined", load, offset, message, "no-other")


_FINDERS = _out_of_bounds, _races, _undefined


def touches_in(launches: Sequence[Launch]) -> list[tuple[Buffer, Access]]:
    return [(x.buffers[a.tensor], a) for x in launches for a in x.accesses if a.tensor]


def stored_first(touches: Sequence[tuple[Buffer, Access]]) -> list[Buffer]:
    """The tensors that are stored to before they are read."""
    first_kinds = {buffer: access.kind for buffer, access in reversed(touches)}
    return [buffer for buffer, kind in first_kinds.items() if kind == "store"]


def unwritten(
    launches: Sequence[Launch], outputs: Iterable[str | Buffer] | None = None
) -> Iterator[Fault]:
    """A fault for each output that is not filled, even if several are stored on one line."""
    touches = touches_in(launches)
    wanted = set(stored_first(touches) if outputs is None else outputs)
    passed = {b: (x, n) for x in launches for n, b in x.buffers.items() if {n, b} & wanted}
    writes = [a.addresses[a.mask] for _, a in touches if a.kind != "load"] if passed else []
    written = np.unique(np.concatenate([np.empty(0, np.int64), *writes]))
    for buffer in passed:
        distinct = _distinct(buffer)
        size, filled = math.prod(distinct.shape), written[buffer.owns(written)]
        if distinct.may_overlap:
            offsets = np.unique(distinct.offsets(size))
            size = offsets.size
        else:  # So many of its elements include a missing one, if there is any.
            offsets = distinct.offsets(filled.size + 1)
        widths = [a.width for b, a in touches if b == buffer]
        missing = offsets[~np.isin(buffer.address + offsets * buffer.itemsize, filled)]
        if not missing.size or max(widths, default=0) > buffer.itemsize:
            continue
        launch, name, stores = *passed[buffer], []
        for x in launches:
            if found := [a for a in x.accesses if _writes_to(x, a, buffer)]:
                launch, name, stores = x, found[0].tensor, found
        message = (
            f"No program writes {name} at offset {missing[0]}. That leaves {size - filled.size:,} "
            f"of its {size:,} elements with whatever was there before."
        )
        same = len({a.program for a in stores}) > 1 and all(
            np.array_equal(a.addresses, stores[0].addresses) for a in stores
        )
        file, line = (stores[0].file, stores[0].line) if stores else (launch.file, launch.line)
        page = f"{PAGE}#{'no-program-id' if same else 'floor-grid'}"
        yield Fault("unwritten", file, line, None, name, int(missing[0]), message, page)


def _writes_to(launch: Launch, access: Access, buffer: Buffer) -> bool:
    return access.kind != "load" and launch.buffers.get(access.tensor) == buffer


def _fault(kind: str, access: Access, offset: int, message: str, anchor: str) -> Fault:
    place = access.file, access.line, access.program
    return Fault(kind, *place, access.tensor, offset, message, f"{PAGE}#{anchor}")


def _distinct(buffer: Buffer) -> Buffer:
    """An expanded tensor as it was before."""
    shape = tuple(n if s else min(n, 1) for n, s in zip(buffer.shape, buffer.strides, strict=True))
    return Buffer(buffer.address, buffer.itemsize, shape, buffer.strides)


def _layout(buffer: Buffer) -> str:
    if buffer.strides in ((), (1,)):
        return f"{buffer.span:,} element{'s' * (buffer.span != 1)}"
    return f"shape {list(buffer.shape)}, strides {list(buffer.strides)}"


def _place(file: str, line: int, seen_from: Access) -> str:
    if file != seen_from.file:
        return f"on line {line} of {PurePath(file).name}"
    return "on the same line" if line == seen_from.line else f"on line {line}"
