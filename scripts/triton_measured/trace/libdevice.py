"""The functions of libdevice, CUDA's math library, in NumPy."""

import math
import re
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Function = Callable[..., Any]


def _each(function: Callable[[float], float], at_poles: Function) -> Function:
    """A function of the standard library, which raises an error where C's gives inf or NaN."""

    def one(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return float(at_poles(x))

    return np.vectorize(one, otypes=[np.float64])


def _round(x: Any) -> Any:
    """A half goes away from zero."""
    return np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x)


def _count_bits(count: Callable[[int, int], int]) -> Function:
    def each(x: Any) -> Any:
        unsigned = x.view(f"u{x.itemsize}")
        return np.vectorize(lambda n: count(int(n), 8 * x.itemsize), otypes=[np.int32])(unsigned)

    return each


_erfc = np.vectorize(math.erfc, otypes=[np.float64])
_quantile = _each(NormalDist().inv_cdf, lambda p: {0: -math.inf, 1: math.inf}.get(p, math.nan))
_AS_IN_NUMPY = (
    "abs cbrt ceil copysign cos cosh exp exp2 expm1 floor fmod hypot isinf isnan ldexp log log10 "
    "log1p log2 rint signbit sin sinh sqrt tan tanh trunc"
)
_FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "add": np.add,
    "clz": _count_bits(lambda n, width: width - n.bit_length()),
    "cospi": lambda x: np.cos(np.pi * x),
    "cyl_bessel_i0": np.i0,
    "div": np.divide,
    "divide": np.divide,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": _erfc,
    "erfcinv": lambda x: -_quantile(x / 2) / math.sqrt(2),
    "erfinv": lambda x: np.where(
        np.abs(x) < 1e-5, x * math.sqrt(math.pi) / 2, _quantile((x + 1) / 2) / math.sqrt(2)
    ),
    "exp10": lambda x: 10.0**x,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "ffs": _count_bits(lambda n, _: (n & -n).bit_length()),
    "finitef": np.isfinite,
    "float2int": lambda x: np.rint(x).astype(np.int32),
    "fma": lambda x, y, z: x * y + z,
    "isfinited": np.isfinite,
    "lgamma": _each(math.lgamma, lambda x: math.inf),
    "llrint": lambda x: np.rint(x).astype(np.int64),
    "llround": lambda x: _round(x).astype(np.int64),
    "mul": np.multiply,
    "nearbyint": np.rint,
    "normcdf": lambda x: _erfc(-x / math.sqrt(2)) / 2,
    "normcdfinv": _quantile,
    "popc": _count_bits(lambda n, _: n.bit_count()),
    "pow": np.power,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rcp": np.reciprocal,
    "round": _round,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
    "scalbn": np.ldexp,
    "sinpi": lambda x: np.sin(np.pi * x),
    "sub": np.subtract,
    "tgamma": _each(math.gamma, lambda x: math.nan if x < 0 else math.copysign(math.inf, x)),
}


def compute(name: str, *operands: NDArray[Any]) -> NDArray[Any]:
    """In float64, and rounded once. The fast forms are no less exact here than the others."""
    function = _FUNCTIONS.get(re.sub(r"^fast_(\w+)f$|_rn$", r"\1", name))
    if function is None:
        raise NotImplementedError(f"libdevice.{name} cannot be computed without a GPU")
    with np.errstate(all="ignore"):
        result = function(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in operands))
        return np.asarray(result, operands[0].dtype if result.dtype.kind == "f" else None)
