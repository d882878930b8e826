"""Shapes and strides by PyTorch's rules. A kernel sees the strides, so NumPy's would not do."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from triton_measured.browser.torch.calls import function

Ints = tuple[int, ...]


@function()
class Size(tuple[int, ...]):
    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Size(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> "Size":
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def integers(*given: Any) -> Ints:
    """From `f(2, 3)` or `f((2, 3))`."""
    listed = given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given
    return tuple(map(operator.index, listed))


def axis(dim: int, ndim: int) -> int:
    ndim = max(ndim, 1)  # a scalar counts as having one
    if not -ndim <= operator.index(dim) < ndim:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], "
            f"but got {dim})"
        )
    return dim % ndim


def spliced(old: Ints, dim: int, *new: int) -> Ints:
    """With any number of entries in place of one."""
    return (*old[:dim], *new, *old[dim + 1 :])


@function()
def broadcast_shapes(*shapes: Sequence[int]) -> Size:
    common = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, length in enumerate(shape, len(common) - len(shape)):
            if common[dim] == 1:
                common[dim] = length
            elif length not in (1, common[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({common[dim]}) must match the size of tensor b "
                    f"({length}) at non-singleton dimension {dim}"
                )
    return Size(common)


def dense(shape: Ints, order: Sequence[int] | None = None) -> Ints:
    """Strides with no gaps. `order` lists the axes from the fastest, and is row-major if None."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(range(len(shape))) if order is None else order:
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)


def is_dense(shape: Ints, strides: Ints, order: Sequence[int] | None = None) -> bool:
    wanted = zip(shape, strides, dense(shape, order), strict=True)
    return 0 in shape or all(length == 1 or has == needs for length, has, needs in wanted)


def preserved(shape: Ints, strides: Ints) -> Ints:
    """The strides of a copy, as from `empty_like`, `clone` or `to`."""
    order = sorted(range(len(shape)), key=strides.__getitem__)
    return strides if is_dense(shape, strides, order) else following(shape, [strides])


def following(shape: Ints, operands: Sequence[Ints]) -> Ints:
    """Dense strides, with the axes in the order of the first operand that has an opinion."""

    def is_slower(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] and strides[b] and (strides[a] != strides[b] or shape[a] > shape[b]):
                return strides[a] >= strides[b]
        return None

    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):  # an insertion sort that steps over what it cannot compare
        place = start
        for earlier in reversed(range(start)):
            verdict = is_slower(order[earlier], order[place])
            if verdict:
                order[earlier], order[place], place = order[place], order[earlier], earlier
            elif verdict is not None:
                break
    return dense(shape, order)


def broadcast(shape: Ints, strides: Ints, to: Ints) -> Ints:
    """The strides that repeat a tensor to fill a larger shape."""
    added = len(to) - len(shape)
    kept = zip(shape, strides, to[added:], strict=True)
    return (0,) * added + tuple(stride if old == new else 0 for old, stride, new in kept)


def viewed(shape: Ints, strides: Ints, to: Ints) -> Ints | None:
    """The strides that read the same elements in another shape, if there are any."""
    if math.prod(shape) <= 1:
        return dense(to)
    # Neighboring axes with no gap between them make one run, which can be cut up in any way.
    runs: list[list[int]] = []  # length and stride, from the last axis
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if runs and (length == 1 or stride == math.prod(runs[-1])):
            runs[-1][0] *= length
        else:
            runs.append([length, stride])
    found: list[int] = []
    for length, stride in runs:
        covered = 1
        for new in itertools.islice(reversed(to), len(found), None):
            if covered >= length and new != 1:
                break
            found.append(covered * stride)
            covered *= new
        if covered != length:
            return None
    return tuple(found[::-1])
