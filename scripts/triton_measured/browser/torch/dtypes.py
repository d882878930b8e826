"""The dtypes, how their values are stored, and which one an operation on two of them gives."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch.calls import Missing, function
from triton_measured.trace import narrow_floats

BOOLEAN, INTEGER, FLOAT = range(3)  # a mix of two kinds gives the later one


@function("dtype")
@dataclass(frozen=True)
class DType:
    name: str
    kind: int
    stored_as: str

    @property
    def itemsize(self) -> int:
        return np.dtype(self.stored_as).itemsize

    @property
    def is_floating_point(self) -> bool:
        return self.kind == FLOAT

    def __repr__(self) -> str:
        return f"torch.{self.name}"


BY_NAME: dict[str, DType] = {}


def _declare(names: str, kind: int, stored_as: str = "") -> DType:
    name = names.split()[0]
    BY_NAME[name] = function(names)(DType(name, kind, stored_as or name))
    return BY_NAME[name]


boolean = _declare("bool", BOOLEAN)
int64 = _declare("int64 long", INTEGER)
float16 = _declare("float16 half", FLOAT)
float32 = _declare("float32 float", FLOAT)
float64 = _declare("float64 double", FLOAT)
bfloat16 = _declare("bfloat16", FLOAT, "uint16")  # NumPy has no such type, so these are its bits
for _names in ("int8", "int16 short", "int32 int", "uint8", "uint16", "uint32", "uint64"):
    _declare(_names, INTEGER)


def checked(dtype: Any) -> DType:
    if not isinstance(dtype, DType):
        raise TypeError(f"dtype must be one of torch's, such as torch.float32, not {dtype!r}")
    return dtype


def of_array(array: Array) -> DType:
    if array.dtype.name not in BY_NAME:
        raise Missing(f"tensors of {array.dtype.name}")
    return BY_NAME[array.dtype.name]


def encoded(values: Any, dtype: DType) -> Array:
    """As they lie in memory."""
    if dtype.name == "uint8":  # by way of int64, or a negative float would be up to the processor
        values = np.asarray(values).astype(np.int64)
    if dtype != bfloat16:
        return np.asarray(values).astype(dtype.stored_as)
    single = np.asarray(values).astype(np.float32)  # as PyTorch does, even from float64
    return np.where(np.isnan(single), np.uint16(0x7FC0), narrow_floats.encode(single, "bf16"))


def decoded(stored: Array, dtype: DType) -> Array:
    """To compute with. Floats are widened, so that an operation rounds only once, at its end."""
    if dtype == bfloat16:
        stored = np.asarray(narrow_floats.decode(stored, "bf16"))
    return stored.astype(np.float64) if dtype.is_floating_point else stored


def rounded(values: Any, dtype: DType) -> Array:
    return decoded(encoded(values, dtype), dtype)


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_floating_point else float32


@function()
def promote_types(type1: DType, type2: DType) -> DType:
    if type1.kind != type2.kind or type1 == type2:
        return max(type1, type2, key=lambda each: each.kind)
    if {type1, type2} == {float16, bfloat16}:
        return float32
    if type1.is_floating_point:
        return max(type1, type2, key=lambda each: each.itemsize)
    if any(each.name in ("uint16", "uint32", "uint64") for each in (type1, type2)):
        raise RuntimeError(f"Promotion is not supported for {type1} and {type2}")
    return BY_NAME[np.promote_types(type1.name, type2.name).name]


@function()
def get_default_dtype() -> DType:
    return float32


@function()
def finfo(type: DType = float32) -> SimpleNamespace:
    if type == bfloat16:
        eps, tiny, top = 2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127
    else:
        limits = np.finfo(type.name)
        eps, tiny, top = float(limits.eps), float(limits.tiny), float(limits.max)
    bits = 8 * type.itemsize
    return SimpleNamespace(bits=bits, eps=eps, tiny=tiny, smallest_normal=tiny, min=-top, max=top)


@function()
def iinfo(type: DType) -> SimpleNamespace:
    limits = np.iinfo(type.name)
    return SimpleNamespace(bits=limits.bits, min=limits.min, max=limits.max)
