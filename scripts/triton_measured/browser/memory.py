"""The memory that a kernel sees: each NumPy allocation has a wide stretch of addresses to itself.

So an address is the same in every browser, and a pointer that misses its tensor hits no other.
"""

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_STRETCH = 2**40  # bytes

_allocations: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_stretch_of: dict[int, int] = {}  # by the id of a living allocation
_unused = itertools.count(1)
_blank: set[int] = set()  # the stretches that had unwritten elements when they got their address


def address_of(array: Array) -> int:
    """Where a kernel finds the array's first element. Views of one allocation share its memory."""
    owner = _owner(array)
    if id(owner) not in _stretch_of:
        stretch = _stretch_of[id(owner)] = next(_unused)
        _allocations[stretch] = owner
        if _unwritten_in(owner).any():
            _blank.add(stretch)
        weakref.finalize(owner, _stretch_of.pop, id(owner), None)
    return _stretch_of[id(owner)] * _STRETCH + _start(array) - _start(owner)


def unwritten(shape: int | Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Holds NaN, or an integer type's largest value, so that what is never written shows."""
    return np.full(shape, np.iinfo(dtype).max if dtype.kind in "iu" else np.nan, dtype)


def is_unwritten(address: int) -> bool:
    """Whether the allocation at a kernel's address holds only what `unwritten` put there."""
    found = _allocations.get(address // _STRETCH)
    return found is not None and found.dtype != bool and bool(_unwritten_in(found).all())


def began_unwritten(address: int) -> bool:
    """Whether the allocation held any of that when a kernel first saw it."""
    return address // _STRETCH in _blank


def _unwritten_in(array: Array) -> Array:
    found = np.isnan(array) if array.dtype.kind == "f" else array == unwritten((), array.dtype)
    return np.asarray(found)


def locate(
    pointers: Array, mask: Array, dtype: np.dtype[Any]
) -> Iterator[tuple[Array, Array, Array]]:
    """For each allocation pointed into: its elements, the pointers' places, and their indices."""
    places = np.flatnonzero(np.broadcast_to(mask, pointers.shape))
    addresses = pointers.reshape(-1)[places].astype(np.int64)
    stretches = (addresses + _STRETCH // 2) // _STRETCH
    for stretch in np.unique(stretches).tolist():
        if stretch not in _allocations:
            raise IndexError("a pointer does not point into any tensor")
        raw = np.asarray(_allocations[stretch]).ravel("K").view(np.uint8)
        elements = raw[: raw.size - raw.size % dtype.itemsize].view(dtype)
        here = stretches == stretch
        indices, misaligned = np.divmod(addresses[here] - stretch * _STRETCH, dtype.itemsize)
        if misaligned.any():
            raise ValueError(f"a pointer to {dtype} is not a multiple of {dtype.itemsize} bytes")
        outside = indices[(indices < 0) | (indices >= elements.size)]
        if outside.size:
            raise IndexError(f"element {outside[0]} is outside a tensor of {elements.size}")
        yield elements, places[here], indices.astype(np.intp)


def _owner(array: Array) -> Array:
    owner, base = array, array.base
    while base is not None:  # `as_strided` puts an object that is no array into this chain
        if isinstance(base, np.ndarray):
            owner = base
        base = getattr(base, "base", None)
    return owner


def _start(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
