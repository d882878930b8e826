"""A stand-in for `triton._C.libtriton`, with only what importing Triton and interpreting need.

The real module is the compiler. The interpreter takes from it a few enumerations and the four
functions that touch memory. This file must not import Triton, which is half loaded when it asks.
"""

import os
import sys
from collections.abc import Callable
from enum import Enum
from fractions import Fraction
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array, locate

_ENUMERATIONS = {
    "ATOMIC_OP": "ADD FADD AND OR XOR XCHG MAX MIN UMAX UMIN",
    "CACHE_MODIFIER": "NONE CA CG WB CS WT CV",
    "DESCRIPTOR_REDUCE_KIND": "ADD AND OR XOR MAX MIN INC DEC",
    "EVICTION_POLICY": "NORMAL EVICT_FIRST EVICT_LAST",
    "INPUT_PRECISION": "TF32 TF32x3 IEEE BF16x3 BF16x6",
    "MEM_SEMANTIC": "ACQUIRE RELEASE RELAXED ACQUIRE_RELEASE",
    "MEM_SYNC_SCOPE": "GPU CTA SYSTEM",
    "PADDING_OPTION": "PAD_ZERO PAD_NAN",
    "PROPAGATE_NAN": "NONE ALL",
    "ROUNDING_MODE": "RTZ RTNE",
    "ScaleDotElemTypeTY": "E4M3 E5M2 E2M3 E3M2 E2M1 BF16 FP16",
}
_UPDATES: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": np.add,
    "FADD": np.add,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "XCHG": lambda old, new: new,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "UMAX": np.maximum,
    "UMIN": np.minimum,
}


class _CompilerModule(ModuleType):
    """Answers any name with an empty class, as Triton's annotations name the compiler's types."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def _load(pointers: Array, mask: Array, other: Array, dtype: np.dtype[Any]) -> Array:
    values = np.broadcast_to(other, pointers.shape).astype(dtype).reshape(-1)
    for elements, places, indices in locate(pointers, mask, dtype):
        values[places] = elements[indices]
    return values.reshape(pointers.shape)


def _store(pointers: Array, values: Array, mask: Array) -> None:
    flat = np.broadcast_to(values, pointers.shape).reshape(-1)
    for elements, places, indices in locate(pointers, mask, values.dtype):
        elements[indices] = flat[places]


def _one_by_one(
    pointers: Array, mask: Array, dtype: np.dtype[Any], update: Callable[[Any, int], Any]
) -> Array:
    """Pointers may share an address, so each must see the update of the one before it."""
    before = np.zeros(pointers.size, dtype)
    for elements, places, indices in locate(pointers, mask, dtype):
        for place, index in zip(places.tolist(), indices.tolist(), strict=True):
            before[place] = elements[index]
            elements[index] = update(elements[index], place)
    return before.reshape(pointers.shape)


def _atomic_rmw(operation: Enum, pointers: Array, values: Array, mask: Array, _: Enum) -> Array:
    update = _UPDATES[operation.name]
    return _one_by_one(pointers, mask, values.dtype, lambda old, i: update(old, values.flat[i]))


def _atomic_cas(pointers: Array, expected: Array, values: Array, _: Enum) -> Array:
    def swap(old: Any, place: int) -> Any:  # the comparison is of bits, so a NaN can match
        return values.flat[place] if old.tobytes() == expected.flat[place].tobytes() else old

    return _one_by_one(pointers, np.array(True), values.dtype, swap)


def _fma_fp32(a: Array, b: Array, c: Array) -> Array:
    return np.asarray(a.astype(np.float64) * b + c, np.float32)  # the wide product is exact


def _fma_fp64(a: Array, b: Array, c: Array) -> Array:
    result = np.array(a * b + c)
    for place in np.flatnonzero(np.isfinite(result)).tolist():
        exact = Fraction(a.flat[place]) * Fraction(b.flat[place]) + Fraction(c.flat[place])
        result.flat[place] = float(exact)
    return result


def _specialize(backend: object, argument: Any, *_: bool) -> tuple[str, None]:
    """Triton's name for the type of a tensor or an integer."""
    if hasattr(argument, "data_ptr"):
        return sys.modules["triton._utils"].canonicalize_ptr_dtype(argument.dtype, False), None
    return "i32" if -(2**31) <= argument < 2**31 else "i64" if argument < 2**63 else "u64", None


def _getenv_bool(name: str, default: bool) -> bool:
    value = os.environ.get(name)
    return default if value is None else value.lower() in ("1", "true", "on", "yes", "y")


def install() -> None:
    """The bundle's `triton/_C/__init__.py` calls this."""
    os.environ["TRITON_INTERPRET"] = "1"
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"  # Triton 3.9 warns unless this is stated
    ir = _CompilerModule("ir")
    make_enumeration: Any = Enum
    vars(ir).update({name: make_enumeration(name, of) for name, of in _ENUMERATIONS.items()})
    module = ModuleType("triton._C.libtriton")
    vars(module).update(
        ir=ir,
        gluon_ir=_CompilerModule("gluon_ir"),
        getenv=lambda name, default=None: os.environ.get(name, default),
        getenv_bool=_getenv_bool,
        get_cache_invalidating_env_vars=dict,
        make_tensordesc_args=None,
        native_specialize_impl=_specialize,
        interpreter=SimpleNamespace(
            load=_load,
            store=_store,
            atomic_rmw=_atomic_rmw,
            atomic_cas=_atomic_cas,
            fma_fp32=_fma_fp32,
            fma_fp64=_fma_fp64,
            RMW_OP=ir.ATOMIC_OP,
            MEM_SEMANTIC=ir.MEM_SEMANTIC,
        ),
    )
    sys.modules[module.__name__] = module
    sys.modules[f"{module.__name__}.linear_layout"] = _CompilerModule("linear_layout")
