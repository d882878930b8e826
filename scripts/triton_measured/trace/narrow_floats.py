"""bf16 and fp8, which NumPy lacks: their bits to and from float32. Formats go by Triton's names."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Format(NamedTuple):
    mantissa_bits: int
    least_exponent: int  # of a normal number


FORMATS = {
    "fp8e4nv": Format(3, -6),
    "fp8e5": Format(2, -14),
    "bf16": Format(7, -126),
    "fp16": Format(10, -14),
    "fp32": Format(23, -126),
}
NARROW = ("fp8e4nv", "fp8e5", "bf16")
_FP8_SIGN, _FP8_NAN = 0x80, 0x7F


def rounded(values: NDArray[Any], name: str, towards_zero: bool = False) -> NDArray[np.float64]:
    """To the format's precision: to the nearest, and a tie to the even one."""
    mantissa_bits, least_exponent = FORMATS[name]
    exponents = np.maximum(np.frexp(wide := values.astype(np.float64))[1] - 1, least_exponent)
    step = np.ldexp(1.0, exponents - mantissa_bits)
    return np.asarray((np.trunc if towards_zero else np.rint)(wide / step) * step)


def encode(values: NDArray[Any], name: str, towards_zero: bool = False) -> NDArray[Any]:
    """What is too large for fp8 becomes its largest number, as on NVIDIA's cards."""
    with np.errstate(over="ignore", invalid="ignore"):
        exact = rounded(values, name, towards_zero).astype(np.float32)
    if name == "bf16":
        return (exact.view(np.uint32) >> 16).astype(np.uint16)
    finite = (positive := _fp8_values(name)[:_FP8_SIGN])[np.isfinite(positive)]
    codes = np.searchsorted(finite, np.abs(exact)).clip(max=finite.size - 1)
    signed = codes | np.signbit(exact) * _FP8_SIGN
    return np.where(np.isnan(exact), _FP8_NAN, signed).astype(np.uint8)


def decode(bits: NDArray[Any], name: str) -> NDArray[np.float32]:
    if name == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return np.take(_fp8_values(name), bits)


@cache
def _fp8_values(name: str) -> NDArray[np.float32]:
    if name == "fp8e5":  # the upper half of an fp16
        return (np.arange(256, dtype=np.uint16) << 8).view(np.float16).astype(np.float32)
    exponent, mantissa = np.divmod(np.arange(_FP8_SIGN), 8)
    positive = np.ldexp((exponent > 0) + mantissa / 8, np.maximum(exponent, 1) - 7)
    positive[_FP8_NAN] = np.nan
    return np.asarray(np.concatenate([positive, -positive]), np.float32)
