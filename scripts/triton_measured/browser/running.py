"""A plain run: the reader's script under the tracer, with its faults and its pictures."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_measured.browser import memory, notes, source
from triton_measured.browser.isolation import names_restored
from triton_measured.trace.faults import Fault, faults, stored_first, touches_in
from triton_measured.trace.pictures import picture
from triton_measured.trace.tracer import Budget, Buffer, Launch, trace

Data = dict[str, Any]

BUDGET = Budget(elements=2**22, operations=200_000)
MOST_PICTURES = 4
MOST_DRAWN = 1000  # loads and stores in one picture

_STRAY = (
    "Addresses outside every tensor were skipped here, as if masked. "
    "A GPU would read or overwrite whatever lies there."
)
_FROM_INTEGER = (
    "The page cannot follow a pointer that is made from an integer, so those loads and stores were "
    "skipped and the results are wrong. The command triton-measured check can."
)


def run(code: str, request: Data) -> Data:
    error = None
    notes.take()  # left by a run that was graded
    if re.search(r"^\s*(import|from) torch\b", code, re.MULTILINE):
        notes.add(notes.STAND_IN)
    with trace(BUDGET) as launches:
        try:
            with names_restored():  # before the trace is searched, which needs them
                source.load(code)
        except BaseException as raised:
            if not (isinstance(raised, SystemExit) and raised.code in (None, 0)):
                error = source.describe(raised)
    found = faults(launches, _outputs(launches) | (set() if error else _forgotten(launches)))
    drawn = pictures(launches)
    for access in (a for launch in launches for a in launch.accesses if a.stray.any()):
        notes.add(_FROM_INTEGER if access.source == "integer" else _STRAY)
    drawn["note"] = " ".join([*notes.take(), drawn["note"]]).strip()
    drawn["touched"] = any(launch.accesses for launch in launches)
    return {"error": error, "faults": [describe_fault(fault) for fault in found], **drawn}


def describe_fault(fault: Fault) -> Data:
    line = fault.line if source.is_the_readers(fault.file) else None
    return {"kind": fault.kind, "line": line, "message": fault.message, "page": fault.page}


def pictures(launches: Sequence[Launch]) -> Data:
    """The result's `pictures`, and its `note` on any launches that are not drawn."""
    busy = [(n, x) for n, x in enumerate(launches, 1) if x.accesses and x.buffers]
    drawn = [(n, x) for n, x in busy if len(x.accesses) <= MOST_DRAWN][:MOST_PICTURES]
    note = (
        f"Launches not drawn: {len(busy) - len(drawn):,}. The page draws the first "
        f"{MOST_PICTURES} that make at most {MOST_DRAWN:,} loads and stores."
    )
    return {
        "pictures": [picture(x) | {"launch": n} for n, x in drawn],
        "note": note if len(drawn) < len(busy) else "",
    }


def _outputs(launches: Sequence[Launch]) -> set[Buffer]:
    """Tensors that are stored to before they are read. One that already held values may be meant to
    keep some, as a cache is, so it counts only if the stores fill it from its start with no gap.
    """
    touches = touches_in(launches)

    def has_no_gap(buffer: Buffer) -> bool:
        stores = [a.addresses[a.mask] for b, a in touches if b == buffer and a.kind != "load"]
        offsets = (np.unique(np.concatenate(stores)) - buffer.address) // buffer.itemsize
        return np.array_equal(offsets, np.arange(offsets.size))

    return {b for b in stored_first(touches) if memory.began_unwritten(b.address) or has_no_gap(b)}


def _forgotten(launches: Sequence[Launch]) -> set[Buffer]:
    """Tensors from `empty` that no program touched, so that only their content marks an output."""
    passed = {buffer for launch in launches for buffer in launch.buffers.values()}
    touched = {launch.buffers.get(a.tensor) for launch in launches for a in launch.accesses}
    return {
        buffer for buffer in passed if buffer not in touched and memory.is_unwritten(buffer.address)
    }
