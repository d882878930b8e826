"""Square brackets, and the other ways to pick elements by index."""

import operator
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import creation, dtypes, layout, views
from triton_measured.browser.torch.calls import Missing, both, method
from triton_measured.browser.torch.elementwise import copy_, fill_, operation, same_dtype
from triton_measured.browser.torch.layout import axis
from triton_measured.browser.torch.tensor import Tensor, read, result, tracked, write


def positions(index: Tensor, length: int, lowest: int = 0) -> Array:
    if index.dtype.name not in ("int32", "int64"):
        raise IndexError(f"tensors used as indices must be int64 or int32, not {index.dtype}")
    values = read(index)
    for outside in values[(values < lowest) | (values >= length)][:1]:
        raise IndexError(f"index {outside} is out of bounds for a dimension with size {length}")
    return values.astype(np.intp)


def _normalized(part: Any) -> Any:
    if isinstance(part, list | tuple | range | np.ndarray):
        part = creation.tensor(part, dtype=None if len(part) else dtypes.int64)
    is_mask = isinstance(part, Tensor) and part.dtype == dtypes.boolean
    if isinstance(part, bool) or (is_mask and not part.shape):
        raise Missing("indexing with a single True or False")
    is_many = isinstance(part, slice) or (isinstance(part, Tensor) and part.ndim)
    if part is None or part is ... or is_many:
        return part
    return operator.index(part)


def _width(part: Any) -> int:
    """How many axes it consumes."""
    if isinstance(part, Tensor) and part.dtype == dtypes.boolean:
        return part.ndim
    return part is not None and part is not ...


def _narrowed(x: Tensor, index: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that numbers and slices give, and the tensors that then index its axes.

    NumPy would count a number among the tensors, which can put the axes in another order.
    """
    if isinstance(index, list) and any(isinstance(part, list | slice | Tensor) for part in index):
        raise Missing("indexing with a list of lists, slices or tensors")
    parts = [_normalized(part) for part in (index if isinstance(index, tuple) else [index])]
    spare = x.ndim - sum(map(_width, parts))
    if spare < 0 or sum(part is ... for part in parts) > 1:
        raise IndexError(f"too many indices for tensor of dimension {x.ndim}")
    dim = 0
    tensors: dict[int, Tensor] = {}
    for part in parts:
        if isinstance(part, int):
            x = views.select(x, dim, part)
            continue
        if part is None:
            x = views.unsqueeze(x, dim)
        elif isinstance(part, slice):
            x = views.sliced(x, dim, part)
        elif part is not ... and part.dtype == dtypes.boolean:
            if part.shape != x.shape[dim : dim + part.ndim]:
                raise IndexError(f"a mask of {list(part.shape)} does not match {list(x.shape)}")
            tensors.update(enumerate(nonzero(part, as_tuple=True), dim))
        elif part is not ...:
            tensors[dim] = part
        dim += spare if part is ... else _width(part) or 1
    if not x.is_cuda and any(each.is_cuda for each in tensors.values()):
        raise RuntimeError("indices should be either on cpu or on the same device as the tensor")
    return x, tensors


def _for_numpy(x: Tensor, tensors: dict[int, Tensor]) -> tuple[Any, ...]:
    return tuple(
        positions(tensors[dim], length, -length) if dim in tensors else slice(None)
        for dim, length in enumerate(x.shape)
    )


@method("__getitem__")
def get(x: Tensor, index: Any) -> Tensor:
    x, tensors = _narrowed(x, index)
    if not tensors:
        return x
    values = read(x)[_for_numpy(x, tensors)]
    # The result is laid out as that of an operation on each element of `x` and the indices.
    picked = layout.broadcast_shapes(*(each.shape for each in tensors.values()))
    place = min(tensors) if max(tensors) - min(tensors) < len(tensors) else 0
    kept = tuple(x.stride(dim) for dim in range(x.ndim) if dim not in tensors)
    operands = [kept[:place] + (0,) * len(picked) + kept[place:]]
    for each in tensors.values():
        each = each.expand(picked).reshape((1,) * place + picked + (1,) * (len(kept) - place))
        operands.append(layout.broadcast(each.shape, each.stride(), values.shape))
    return result(values, x.dtype, x, strides=layout.following(values.shape, operands))


@method("__setitem__")
def put(x: Tensor, index: Any, value: Any) -> None:
    if x.requires_grad:
        write(x, read(x))  # which a leaf refuses
    part, tensors = _narrowed(x, index)
    if not isinstance(value, Tensor):
        value = fill_(x.new_empty(()), value)
    if not tensors:
        while value.ndim > part.ndim and value.shape[0] == 1:
            value = value.squeeze(0)
        copy_(part, value)
    else:
        same_dtype(x, value if value.shape else None)
        write(part, read(value), _for_numpy(part, tensors))
    tracked(x, [value])


@both()
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    found = np.argwhere(read(input.reshape(1) if as_tuple and not input.shape else input))
    rows = result(found.T, dtypes.int64, input)
    return views.unbind(rows) if as_tuple else rows.T


@both()
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    if index.ndim > 1:
        raise IndexError("index_select(): Index is supposed to be a vector")
    places = positions(index, input.size(dim)).reshape(-1)
    return result(read(input).take(places, dim), input.dtype, input, index)


def _addressed(x: Tensor, dim: int, index: Tensor) -> tuple[Array, ...]:
    """Each element of `index` stands for its own place in `x`, but for the one axis."""
    if index.ndim != x.ndim:
        raise RuntimeError("Index tensor must have the same number of dimensions as input tensor")
    places = list(np.indices(index.shape, sparse=True))
    places[axis(dim, x.ndim)] = positions(index, x.size(dim))
    return tuple(places)


@both()
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return result(read(input)[_addressed(input, dim, index)], input.dtype, input, index)


def _scattered(update: Any, x: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
    values, new = read(x).copy(), src
    if isinstance(src, Tensor):
        same_dtype(x, src)
        new = read(src)[tuple(np.indices(index.shape, sparse=True))]
    update(values, _addressed(x, dim, index), dtypes.rounded(new, x.dtype))
    return result(values, x.dtype, x, index, src)


@operation("scatter")
def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, value: Any = None) -> Tensor:
    return _scattered(operator.setitem, input, dim, index, value if src is None else src)


@operation("scatter_add")
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scattered(np.add.at, input, dim, index, src)


@operation("index_add")
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    dim = axis(dim, input.ndim)
    if source.shape != layout.spliced(input.shape, dim, index.numel()):
        raise RuntimeError("source must have the tensor's shape, with a slice for each index")
    spread = index.view(layout.spliced((1,) * input.ndim, dim, index.numel()))
    return scatter_add(input, dim, spread.expand(source.shape), source)
