"""What the tracer remembers about each value in the interpreter, and how operations pass it on.

The notes live in the `attr` of the interpreter's handles:

    origin      of pointers: the parameter that they were computed from, or MIXED or INTEGER
    undefined   for each element, 0 or the number of the masked one, with no `other=`, behind it
    atomic      of an atomic's result: the position of that access in its launch
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

MIXED, INTEGER = "<mixed>", "<integer>"

# These move elements about. Applied to the notes, they move those in the same way.
_MOVES = {
    "broadcast",
    "cat",
    "expand_dims",
    "join",
    "reshape",
    "split",
    "splat",
    "trans",
    "unsplat",
}


def handles(arguments: Sequence[Any]) -> list[Any]:
    return [argument for argument in arguments if isinstance(argument, TensorHandle)]


def undefined(handle: Any) -> Any:
    """The handle's `undefined` note, which is all zeros if it has none."""
    return np.broadcast_to(handle.attr.get("undefined", 0), handle.data.shape)


def pass_on(
    operation: str, real: Callable[..., Any], arguments: Sequence[Any], result: Any
) -> None:
    """Give the result of one of the builder's operations the notes that its operands imply."""
    operands = handles(arguments)
    results = handles(result if isinstance(result, tuple) else [result])
    for handle in results:
        if handle.dtype.scalar.is_ptr():
            handle.attr["origin"] = _origin(operation, operands)
    if results and any("undefined" in handle.attr for handle in operands):
        if operation in _MOVES:
            moved = real(*(_shadow(a) if isinstance(a, TensorHandle) else a for a in arguments))
            notes = [handle.data for handle in (moved if isinstance(moved, tuple) else [moved])]
        else:
            notes = [_computed(operation, operands, arguments)]
        for handle, note in zip(results, notes, strict=True):
            _mark(handle, note)


def pass_along_axis(operation: Any, operands: list[Any], results: list[Any]) -> None:
    """The same for a reduction or a scan, which the interpreter does not ask the builder for."""
    if not any("undefined" in handle.attr for handle in operands):
        return
    note = np.maximum.reduce([undefined(handle) for handle in operands])
    if not hasattr(operation, "reverse"):
        note = note.max(operation.axis)
    elif operation.reverse:
        flipped = np.flip(note, operation.axis)
        note = np.flip(np.maximum.accumulate(flipped, operation.axis), operation.axis)
    else:
        note = np.maximum.accumulate(note, operation.axis)
    for handle in results:
        _mark(handle, np.reshape(note, handle.data.shape))


def pass_transposed(operand: Any, result: Any) -> None:
    """The same for `.T`."""
    if "origin" in operand.attr:
        result.attr["origin"] = operand.attr["origin"]
    _mark(result, undefined(operand).T)


def _mark(handle: Any, note: Any) -> None:
    if np.any(note):
        handle.attr["undefined"] = note


def _shadow(handle: Any) -> Any:
    return TensorHandle(undefined(handle), tl.int64)


def _origin(operation: str, operands: list[Any]) -> str:
    if operation == "select" and operands[0].data.all():
        operands = operands[1:2]
    elif operation == "select" and not operands[0].data.any():
        operands = operands[2:]
    origins = {h.attr.get("origin", MIXED) for h in operands if h.dtype.scalar.is_ptr()}
    if not origins or INTEGER in origins:
        return INTEGER
    return str(origins.pop()) if len(origins) == 1 else MIXED


def _computed(operation: str, operands: list[Any], arguments: Sequence[Any]) -> Any:
    notes = [undefined(handle) for handle in operands]
    if operation == "select":
        return np.maximum(notes[0], np.where(operands[0].data, notes[1], notes[2]))
    if operation == "dot":
        rows, columns = notes[0].max(-1, keepdims=True), notes[1].max(-2, keepdims=True)
        return np.maximum(np.maximum(rows, columns), notes[2])
    if operation == "gather":
        return np.maximum(np.take_along_axis(notes[0], operands[1].data, arguments[2]), notes[1])
    if operation == "histogram":
        return np.where(operands[1].data if operands[1:] else True, notes[0], 0).max()
    if operation == "dot_scaled":
        return max(note.max() for note in notes)
    note = np.maximum.reduce(np.broadcast_arrays(*notes))
    # One operand can settle the result. Not so for floats: 0 times an undefined NaN is NaN.
    if operation in ("and", "mul") or (operation == "or" and operands[0].data.dtype == bool):
        for handle, own in zip(operands, notes, strict=True):
            note = np.where((own == 0) & (handle.data == (operation == "or")), 0, note)
    return note
