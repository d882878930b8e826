"""Operations on each element, their operators, and their forms that work in place."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import dtypes, layout
from triton_measured.browser.torch.calls import both, function, method
from triton_measured.browser.torch.creation import contiguous, fitting
from triton_measured.browser.torch.dtypes import DType, boolean, floating
from triton_measured.browser.torch.tensor import (
    Tensor,
    dtype_of,
    read,
    result,
    result_type,
    tracked,
    write,
)

Compute = Callable[..., Any]

erf = np.vectorize(math.erf, otypes=[np.float64])


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def mapped(compute: Compute, dtype: DType, *operands: Any, gives: DType | None = None) -> Tensor:
    """`compute` on the operands as `dtype`, laid out in memory as they are."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    shape = layout.broadcast_shapes(*(each.shape for each in tensors))
    strides = [layout.broadcast(each.shape, each.stride(), shape) for each in tensors]
    is_plain = all(each.is_contiguous() and each.shape == shape for each in tensors)
    # Arithmetic on halves is done in fp32, and a Python number joins it there.
    is_half = dtype.is_floating_point and dtype.itemsize == 2 and gives is None
    values = [
        dtypes.rounded(read(each), dtype)
        if isinstance(each, Tensor)
        else dtypes.rounded(each, dtypes.float32 if is_half else dtype)
        for each in operands
    ]
    arranged = None if is_plain else layout.following(shape, strides)
    return result(compute(*values), gives or dtype, *tensors, strides=arranged)


@method()
def copy_(x: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    if x.numel() and any(x.size(dim) > 1 and not x.stride(dim) for dim in range(x.ndim)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    if not isinstance(src, Tensor):
        return fill_(x, src)
    return tracked(write(x, read(src.expand(x.shape))), [src])


@method()
def fill_(x: Tensor, value: Any) -> Tensor:
    dtype_of(value)
    return write(x, fitting(value.item() if isinstance(value, Tensor) else value, x.dtype))


method("zero_")(lambda x: fill_(x, 0))


def operation(names: str, operator: str = "") -> Callable[[Compute], Compute]:
    """Offers `torch.add`, `x.add` and `x.add_`, and with an operator `x + y`, `1 + x` and `+=`."""

    def register(real: Compute) -> Compute:
        @functools.wraps(real)
        def in_place(x: Tensor, *arguments: Any, **options: Any) -> Tensor:
            new = real(x, *arguments, **options)
            if new.dtype.kind > x.dtype.kind:
                raise RuntimeError(f"result type {new.dtype} can't be cast to {x.dtype}")
            return copy_(x, new)

        both(names)(real)
        method(" ".join(f"{name}_" for name in names.split()))(in_place)
        if operator:
            method(f"__{operator}__")(real)
            method(f"__r{operator}__")(lambda x, other: real(other, x))
            method(f"__i{operator}__")(in_place)
        return real

    return register


def _unary(compute: Compute, dtype: Callable[[DType], DType], gives: Any = None) -> Compute:
    return lambda input: mapped(compute, dtype(dtype_of(input)), input, gives=gives)


def _binary(compute: Compute, dtype: Compute = result_type, gives: Any = None) -> Compute:
    return lambda input, other: mapped(compute, dtype(input, other), input, other, gives=gives)


def _numeric(dtype: DType) -> DType:
    if dtype == boolean:
        raise RuntimeError("this operation is not supported on a bool tensor. For masks use ~ or ^")
    return dtype


def _whole(compute: Compute) -> Compute:
    return lambda x: compute(x) if x.dtype.kind == "f" else x


def _dividing(compute: Compute) -> Compute:
    def divide(x: Array, y: Array) -> Any:
        if y.dtype.kind != "f" and x.size and not y.all():
            raise RuntimeError("ZeroDivisionError")  # NumPy would answer 0
        return compute(x, y)

    return divide


def _truncated_quotient(x: Array, y: Array) -> Any:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.where(y < 0, np.where(abs(x) == 1, x ** (y & 1), 0), x ** np.maximum(y, 0))


_SAME_IN_NUMPY = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh"
_OF_FLOATS: dict[str, Compute] = {name: getattr(np, name) for name in _SAME_IN_NUMPY.split()} | {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "erf": erf,
    "sigmoid": sigmoid,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: 1 / x,
}
_OF_NUMBERS: dict[str, Compute] = {
    "abs": np.abs,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "floor": _whole(np.floor),
    "ceil": _whole(np.ceil),
    "trunc": _whole(np.trunc),
}
_OPERATORS: dict[tuple[str, str], Compute] = {
    ("mul multiply", "mul"): np.multiply,
    ("floor_divide", "floordiv"): _dividing(np.floor_divide),
    ("remainder", "mod"): _dividing(np.remainder),
    ("fmod", ""): _dividing(np.fmod),
    ("maximum", ""): np.maximum,
    ("minimum", ""): np.minimum,
    ("bitwise_and", "and"): np.bitwise_and,
    ("bitwise_or", "or"): np.bitwise_or,
    ("bitwise_xor", "xor"): np.bitwise_xor,
    ("bitwise_left_shift", "lshift"): np.left_shift,
    ("bitwise_right_shift", "rshift"): np.right_shift,
}
_ORDERINGS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}

for _name, _compute in _OF_FLOATS.items():
    operation(_name)(_unary(_compute, floating))
for _name, _compute in _OF_NUMBERS.items():
    operation(_name)(_unary(_compute, _numeric))
for _names, _compute in _OPERATORS.items():
    operation(*_names)(_binary(_compute))
for _name, _compute in _ORDERINGS.items():
    both(f"{_name} __{_name}__")(_binary(_compute, gives=boolean))
for _name in ("isnan", "isinf", "isfinite", "logical_not"):
    both(_name)(_unary(getattr(np, _name), floating, boolean))
for _name in ("logical_and", "logical_or", "logical_xor"):
    both(_name)(_binary(getattr(np, _name), lambda *_: boolean))
operation("sign")(_unary(lambda x: (x > 0) * 1 - (x < 0), dtypes.checked))
operation("square")(lambda input: power(input, 2))
operation("atan2")(_binary(np.arctan2, lambda x, y: floating(result_type(x, y))))
both("bitwise_not __invert__")(_unary(np.invert, dtypes.checked))
method("__neg__")(_unary(np.negative, _numeric))
method("__abs__")(_unary(np.abs, _numeric))
method("__pos__")(lambda x: x.to(_numeric(x.dtype)))


def _offer_equality(name: str, compute: Compute) -> None:
    compare = both(name)(_binary(compute, gives=boolean))
    is_operand = Tensor | int | float | np.generic | np.ndarray  # `x == None` is simply False
    method(f"__{name}__")(
        lambda x, y: compare(x, y) if isinstance(y, is_operand) else NotImplemented
    )


_offer_equality("eq", np.equal)
_offer_equality("ne", np.not_equal)


@operation("add", "add")
def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    dtype = result_type(input, other)
    if isinstance(alpha, float) and not dtype.is_floating_point:
        raise RuntimeError("For integral input tensors, alpha must not be a floating point number.")
    return mapped(lambda x, y, a: x + a * y, dtype, input, other, alpha)


@operation("sub subtract", "sub")
def sub(input: Any, other: Any, *, alpha: float = 1) -> Any:
    _numeric(dtype_of(input)), _numeric(dtype_of(other))
    return add(input, other, alpha=-alpha)


@operation("div divide true_divide", "truediv")
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    dtype = result_type(input, other)
    if rounding_mode is None:
        return mapped(np.divide, floating(dtype), input, other)
    modes: dict[str, Compute] = {"floor": np.floor_divide, "trunc": _truncated_quotient}
    return mapped(_dividing(modes[rounding_mode]), dtype, input, other)


@operation("pow", "pow")
def power(input: Any, exponent: Any) -> Tensor:
    dtype = result_type(input, exponent)
    if isinstance(exponent, int) and exponent < 0 and not dtype.is_floating_point:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    powers = mapped(_power, dtype, input, exponent)
    return powers if isinstance(input, Tensor) else contiguous(powers)


@operation("round")
def round_to(input: Tensor, *, decimals: int = 0) -> Tensor:
    return mapped(lambda x: np.round(x, decimals), _numeric(input.dtype), input)


@operation("clamp clip")
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None")
    dtype = result_type(input, *(bound for bound in (min, max) if bound is not None))
    for compute, bound in ((np.maximum, min), (np.minimum, max)):
        if bound is not None:
            bound = bound if isinstance(bound, Tensor) else fitting(bound, dtype)
            input = mapped(compute, dtype, input, bound)
    return input


operation("clamp_min")(lambda input, min: clamp(input, min=min))
operation("clamp_max")(lambda input, max: clamp(input, max=max))


@operation("nan_to_num")
def nan_to_num(input: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    top = dtypes.finfo(floating(input.dtype)).max
    high, low = top if posinf is None else posinf, -top if neginf is None else neginf
    return mapped(lambda x: np.nan_to_num(x, nan=nan, posinf=high, neginf=low), input.dtype, input)


@operation("lerp")
def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    return mapped(lambda x, y, w: x + w * (y - x), same_dtype(input, end), input, end, weight)


def same_dtype(*tensors: Tensor | None) -> DType:
    found = [each.dtype for each in tensors if each is not None]
    if len(set(found)) > 1:
        raise RuntimeError(f"expected tensors of the same dtype, but got {found}")
    return found[0]


def _mask(mask: Tensor) -> Tensor:
    if mask.dtype != boolean:
        raise RuntimeError(f"expected a boolean tensor as the condition, but got {mask.dtype}")
    return mask


@function()
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return mapped(np.where, result_type(input, other), _mask(condition), input, other)


method("where")(lambda x, condition, other: where(condition, x, other))


@operation("masked_fill")
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    layout.broadcast_shapes(input.shape, mask.shape)
    filler = read(fill_(input.new_empty(()), value))
    return result(np.where(read(_mask(mask)), filler, read(input)), input.dtype, input, mask)


@both()
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    compare = functools.partial(np.isclose, rtol=rtol, atol=atol, equal_nan=equal_nan)
    return mapped(compare, same_dtype(input, other), input, other, gives=boolean)


@both()
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@both()
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool(input.eq(other).all())
