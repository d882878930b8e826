"""Copies with the same elements in new places: joined, repeated, flipped or cut to a triangle."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_measured.browser.torch import dtypes, layout
from triton_measured.browser.torch.calls import both, function, method
from triton_measured.browser.torch.elementwise import operation
from triton_measured.browser.torch.tensor import Tensor, read, result


@function("cat concat")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    dtype = functools.reduce(dtypes.promote_types, [each.dtype for each in tensors])
    kept = [each for each in tensors if each.shape != (0,)] or tensors  # this fits any shape
    parts = [dtypes.rounded(read(each), dtype) for each in kept]
    return result(np.concatenate(parts, dim), dtype, *tensors)


@function()
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if len({each.shape for each in tensors}) > 1:
        raise RuntimeError("stack expects each tensor to be equal size")
    return cat([each.unsqueeze(dim) for each in tensors], dim)


@method()
def repeat(x: Tensor, *repeats: Any) -> Tensor:
    """NumPy calls this `tile`, and its `repeat` is PyTorch's `repeat_interleave`."""
    if len(counts := layout.integers(*repeats)) < x.ndim:
        raise RuntimeError("repeat needs a count for each dimension of the tensor")
    return result(np.tile(read(x), counts), x.dtype, x)


@both()
def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    counts = read(repeats).astype(np.intp) if isinstance(repeats, Tensor) else repeats
    return result(np.repeat(read(input), counts, dim), input.dtype, input)


@both()
def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    values = np.flip(read(input), layout.integers(*axes or [dims]))
    return result(values, input.dtype, input, strides=layout.preserved(input.shape, input.stride()))


@both()
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    if np.size(shifts) != np.size(dims):
        raise RuntimeError("shifts and dimensions must align")
    return result(np.roll(read(input), shifts, dims), input.dtype, input)


def _offer_triangle(name: str) -> None:
    def triangle(input: Tensor, diagonal: int = 0) -> Tensor:
        if input.ndim < 2:
            raise RuntimeError(f"{name}: input tensor must have at least 2 dimensions")
        return result(getattr(np, name)(read(input), diagonal), input.dtype, input)

    operation(name)(triangle)


_offer_triangle("tril")
_offer_triangle("triu")


@both()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    return result(np.diag(read(input), diagonal), input.dtype, input)
