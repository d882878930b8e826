"""Views: the same memory under another shape, other strides or another offset."""

import itertools
import math
from typing import Any

import numpy as np

from triton_measured.browser.torch import layout
from triton_measured.browser.torch.calls import Missing, both, method
from triton_measured.browser.torch.creation import CONTIGUOUS, clone
from triton_measured.browser.torch.dtypes import DType
from triton_measured.browser.torch.layout import Ints, axis, integers, spliced
from triton_measured.browser.torch.tensor import Tensor, over, span, view_of


def _inferred(shape: Ints, count: int) -> Ints:
    known = math.prod(length for length in shape if length != -1)
    is_open = shape.count(-1) == 1 and known
    filled = tuple(count // known if length == -1 and is_open else length for length in shape)
    if math.prod(filled) != count or any(length < 0 for length in filled):
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {count}")
    return filled


@method()
def view(x: Tensor, *shape: Any, dtype: DType | None = None) -> Tensor:
    if dtype or isinstance(shape[0], DType):
        return _reinterpreted(x, dtype or shape[0])
    new = _inferred(integers(*shape), x.numel())
    if (strides := layout.viewed(x.shape, x.stride(), new)) is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride. "
            "Use .reshape(...) instead."
        )
    return view_of(x, new, strides)


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    shape, strides, offset = tuple(x.shape), list(x.stride()), x.storage_offset()
    if dtype.itemsize != x.itemsize:
        in_bytes = [count * x.itemsize for count in (*shape[-1:], offset, *strides[:-1])]
        if strides[-1:] != [1] or any(count % dtype.itemsize for count in in_bytes):
            raise RuntimeError(
                f"to view {x.dtype} as {dtype}, the last stride must be 1, and the last size, "
                "the other strides and the offset must be whole numbers of the new elements"
            )
        length, offset, *strides = (count // dtype.itemsize for count in in_bytes)
        shape, strides = (*shape[:-1], length), [*strides, 1]
    raw = x._storage.view(np.uint8)
    storage = raw[: raw.size - raw.size % dtype.itemsize].view(dtype.stored_as)
    return view_of(over(storage, dtype, x.device, (), ()), shape, tuple(strides), offset)


@both()
def reshape(input: Tensor, *sizes: Any, shape: Ints | None = None) -> Tensor:
    new = _inferred(integers(*sizes or [shape]), input.numel())
    is_viewable = layout.viewed(input.shape, input.stride(), new) is not None
    return view(input if is_viewable else clone(input, memory_format=CONTIGUOUS), new)


@both()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end, shape = axis(start_dim, input.ndim), axis(end_dim, input.ndim) + 1, input.shape
    if start >= end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    return reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


@both()
def unflatten(input: Tensor, dim: int, sizes: Ints) -> Tensor:
    parts = _inferred(tuple(sizes), input.size(dim))
    return view(input, spliced(input.shape, axis(dim, input.ndim), *parts))


def _of_axes(x: Tensor, dims: list[int]) -> Tensor:
    return view_of(x, tuple(x.size(dim) for dim in dims), tuple(x.stride(dim) for dim in dims))


@both()
def squeeze(input: Tensor, dim: Any = None) -> Tensor:
    every = range(input.ndim)
    named = every if dim is None else [axis(each, input.ndim) for each in integers(dim)]
    return _of_axes(input, [each for each in every if input.size(each) != 1 or each not in named])


@both()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    dim, shape, strides = axis(dim, input.ndim + 1), input.shape, input.stride()
    step = shape[dim] * strides[dim] if dim < input.ndim else 1
    return view_of(input, (*shape[:dim], 1, *shape[dim:]), (*strides[:dim], step, *strides[dim:]))


@both()
def permute(input: Tensor, *order: Any, dims: Ints | None = None) -> Tensor:
    axes = [axis(dim, input.ndim) for dim in integers(*order or [dims])]
    if sorted(axes) != list(range(input.ndim)):
        raise RuntimeError(f"permute(): {axes} must name each of {input.ndim} dimensions once")
    return _of_axes(input, axes)


@both("transpose swapaxes")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = axis(dim0, input.ndim), axis(dim1, input.ndim)
    return _of_axes(input, [{a: b, b: a}.get(dim, dim) for dim in range(input.ndim)])


@both()
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return transpose(input, 0, -1)


@method()
def expand(x: Tensor, *sizes: Any) -> Tensor:
    asked = integers(*sizes)
    old = (None,) * (len(asked) - x.ndim) + tuple(x.shape)
    shape = tuple(was if new == -1 else new for was, new in zip(old, asked, strict=False))
    pairs = zip(old, shape, strict=False)
    if len(asked) < x.ndim or not all(
        new is not None and new >= 0 and was in (None, 1, new) for was, new in pairs
    ):
        raise RuntimeError(f"a tensor of size {list(x.shape)} cannot be expanded to {list(asked)}")
    lengths = integers(shape)
    return view_of(x, lengths, layout.broadcast(x.shape, x.stride(), lengths))


def sliced(x: Tensor, dim: int, part: slice) -> Tensor:
    start, stop, step = part.indices(x.size(dim))
    if step < 0:
        raise ValueError("step must be greater than zero")
    shape = spliced(x.shape, dim, len(range(start, stop, step)))
    return view_of(x, shape, spliced(x.stride(), dim, x.stride(dim) * step), start * x.stride(dim))


@both()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    dim, length = axis(dim, input.ndim), input.size(dim)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {length}")
    skip = index % length * input.stride(dim)
    return view_of(input, spliced(input.shape, dim), spliced(input.stride(), dim), skip)


@both()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    start += input.size(dim) if start < 0 else 0
    if not 0 <= start <= start + length <= input.size(dim):
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size")
    return sliced(input, axis(dim, input.ndim), slice(start, start + length))


@both()
def split(input: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    total, lengths = input.size(dim), split_size
    if isinstance(split_size, int):
        lengths = [min(split_size, total - start) for start in range(0, total or 1, split_size)]
    if sum(lengths) != total:
        raise RuntimeError(f"the sizes {list(lengths)} must sum exactly to {total}")
    starts = itertools.accumulate(lengths, initial=0)
    return tuple(narrow(input, dim, *part) for part in zip(starts, lengths, strict=False))


@both()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    return split(input, math.ceil(input.size(dim) / chunks) or [0] * chunks, dim)


@both()
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(select(input, dim, index) for index in range(input.size(dim)))


@both()
def as_strided(input: Tensor, size: Ints, stride: Ints, storage_offset: Any = None) -> Tensor:
    offset = input.storage_offset() if storage_offset is None else storage_offset
    if min(0, offset, *size, *stride) < 0 or offset + span(size, stride) > input._storage.size:
        raise RuntimeError(f"sizes {size} and strides {stride} are out of bounds for the storage")
    return view_of(input, tuple(size), tuple(stride), offset - input.storage_offset())


@method()
def unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    dim, stride = axis(dimension, x.ndim), x.stride(dimension)
    if not 0 <= size <= x.size(dim) or step < 1:
        raise RuntimeError(f"no windows of {size}, {step} apart, fit in {x.size(dim)} elements")
    shape = spliced(x.shape, dim, (x.size(dim) - size) // step + 1)
    return view_of(x, (*shape, size), (*spliced(x.stride(), dim, stride * step), stride))


@both()
def diagonal(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise Missing("torch.diagonal for anything but a matrix")
    return view_of(input, (min(input.shape),), (sum(input.stride()),))


@both()
def detach(input: Tensor) -> Tensor:
    alias = view_of(input, input.shape, input.stride())
    alias.requires_grad, alias.is_leaf = False, True
    return alias


both("ravel")(lambda input: view(input.contiguous(), -1))
both("broadcast_to")(lambda input, size: expand(input, size))
method("expand_as")(lambda x, other: expand(x, other.shape))
method("view_as")(lambda x, other: view(x, other.shape))
method("reshape_as")(lambda x, other: reshape(x, other.shape))
method("T")(property(lambda x: _of_axes(x, list(reversed(range(x.ndim))))))
method("mT")(property(lambda x: transpose(x, -2, -1)))
method("data")(property(detach))
