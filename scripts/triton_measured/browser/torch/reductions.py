"""Operations along axes: sums, extremes, moments, scans, sorts and softmax."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import dtypes, layout
from triton_measured.browser.torch.calls import Missing, both, method, offer
from triton_measured.browser.torch.creation import to
from triton_measured.browser.torch.dtypes import DType, int64
from triton_measured.browser.torch.layout import Ints, axis
from triton_measured.browser.torch.tensor import Tensor, read, result

Compute = Callable[..., Any]


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


def _axes(x: Tensor, dim: Any) -> Ints:
    named = () if dim is None else tuple(axis(each, x.ndim) for each in layout.integers(dim))
    return named if named and x.ndim else tuple(range(x.ndim))


def _reduced(compute: Compute, x: Tensor, dim: Any, keepdim: bool, dtype: DType) -> Tensor:
    return result(compute(read(x), axis=_axes(x, dim), keepdims=keepdim), dtype, x)


def _floats(x: Tensor, dtype: DType | None = None) -> Tensor:
    if not (x := to(x, dtype)).dtype.is_floating_point:
        raise RuntimeError(f"Input dtype must be a floating point dtype. Got: {x.dtype}")
    return x


def _summable(x: Tensor, dtype: DType | None) -> Any:
    return x.to(dtype or (x.dtype if x.dtype.is_floating_point else int64))


def _offer_total(name: str, compute: Compute, prepare: Compute) -> None:
    def total(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        x = prepare(input, dtype)
        return _reduced(compute, x, dim, keepdim, x.dtype)

    both(name)(total)


def _offer_plain(name: str, compute: Compute, gives: Callable[[DType], DType]) -> None:
    def plain(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        return _reduced(compute, input, dim, keepdim, gives(input.dtype))

    both(name)(plain)


def _mean(x: Array, axis: Ints, keepdims: bool, correction: float = 0) -> Any:
    count = math.prod(x.shape[each] for each in axis)
    return x.sum(axis, keepdims=keepdims) / np.float64(max(count - correction, 0))


def logsumexp(x: Array, axis: Any, keepdims: bool) -> Any:
    return np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=keepdims, initial=-np.inf)


def _truth(dtype: DType) -> DType:
    return dtype if dtype.name == "uint8" else dtypes.boolean


_offer_total("sum", np.sum, _summable)
_offer_total("prod", np.prod, _summable)
_offer_total("mean", _mean, _floats)
_offer_plain("amax", np.max, dtypes.checked)
_offer_plain("amin", np.min, dtypes.checked)
_offer_plain("all", np.all, _truth)
_offer_plain("any", np.any, _truth)
_offer_plain("logsumexp", logsumexp, dtypes.floating)
both("count_nonzero")(lambda input, dim=None: input.ne(0).sum(dim))


def _offer_extreme(name: str, find: Compute, of_two: str) -> None:
    def place(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        along = None if dim is None else axis(dim, input.ndim)
        return result(find(read(input), along, keepdims=keepdim), int64, input)

    def extreme(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return getattr(input, of_two)(dim)
        values = getattr(input, f"a{name}")(dim, keepdim)
        return values if dim is None else Picked(values, place(input, dim, keepdim))

    both(name)(extreme)
    both(f"arg{name}")(place)


_offer_extreme("max", np.argmax, "maximum")
_offer_extreme("min", np.argmin, "minimum")


def _offer_spread(name: str, power: float) -> None:
    def spread(
        input: Tensor,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        if isinstance(dim, bool):  # as in x.var(False)
            dim, unbiased = None, dim
        x, axes = read(_floats(input)), _axes(input, dim)
        squares = np.asarray((x - _mean(x, axes, True)) ** 2)
        variance = _mean(squares, axes, keepdim, unbiased if correction is None else correction)
        return result(variance**power, input.dtype, input)

    both(name)(spread)


_offer_spread("var", 1)
_offer_spread("std", 0.5)


@both()
def norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    p = 2 if p == "fro" else p
    if isinstance(p, str) or p <= 0:
        raise Missing(f"torch.norm(…, p={p!r})")

    def length(x: Array, **along: Any) -> Any:
        return np.max(abs(x), **along) if p == math.inf else np.sum(abs(x) ** p, **along) ** (1 / p)

    return _reduced(length, _floats(input), dim, keepdim, input.dtype)


@offer("torch.linalg")
def vector_norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    return norm(x, ord, dim, keepdim)


def _along(compute: Compute, x: Tensor, dim: int) -> Array:
    """For operations that keep the shape. A scalar counts as having one axis."""
    return np.reshape(compute(np.atleast_1d(read(x)), axis(dim, x.ndim)), x.shape)


def _offer_along(homes: str, name: str, compute: Compute, prepare: Compute) -> None:
    def along(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        x = prepare(input, dtype)
        return result(_along(compute, x, dim), x.dtype, x)

    offer(homes, name)(along)


def log_softmax(x: Array, dim: int) -> Any:
    shifted = x - x.max(dim, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


_EVERYWHERE = "torch Tensor torch.nn.functional"
_offer_along("torch Tensor", "cumsum", np.cumsum, _summable)
_offer_along("torch Tensor", "cumprod", np.cumprod, _summable)
_offer_along(_EVERYWHERE, "log_softmax", log_softmax, _floats)
_offer_along(_EVERYWHERE, "softmax", lambda x, dim: np.exp(log_softmax(x, dim)), _floats)


@both()
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Picked:
    def order(x: Array, dim: int) -> Any:  # Equal elements keep their order, either way.
        if not descending:
            return np.argsort(x, dim, kind="stable")
        return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)

    values = _along(lambda x, dim: np.take_along_axis(x, order(x, dim), dim), input, dim)
    strides = layout.preserved(input.shape, input.stride())
    return Picked(
        result(values, input.dtype, input, strides=strides),
        result(_along(order, input, dim), int64, input, strides=strides),
    )


@both()
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return sort(input, dim, descending).indices


@both()
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Picked:
    return Picked(*(each.narrow(dim, 0, k).contiguous() for each in sort(input, dim, largest)))


@both()
def bincount(input: Tensor, *, minlength: int = 0) -> Tensor:
    if input.dtype.kind != dtypes.INTEGER:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    return result(np.bincount(read(input).astype(np.intp), minlength=minlength), int64, input)


method("__contains__")(lambda x, element: bool(x.eq(element).any()))
