"""`torch.testing.assert_close`, with PyTorch's tolerances and the facts that its message gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from triton_measured.browser.torch import creation, dtypes
from triton_measured.browser.torch.calls import offer
from triton_measured.browser.torch.tensor import Tensor, read

_TOLERANCES = {  # relative and absolute. Integers must be equal.
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
}


@offer("torch.testing")
def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_stride: bool = False,
    msg: Any = None,
) -> None:
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted.")
    wanted = {"shape": True, "device": check_device, "dtype": check_dtype, "stride": check_stride}
    checked = [name for name in wanted if wanted[name]]
    for a, b in _pairs(actual, expected):
        loosest = np.max([_TOLERANCES.get(each.dtype, (0, 0)) for each in (a, b)], axis=0).tolist()
        tolerances = loosest if rtol is None else (rtol, atol)
        if words := _unlike(a, b, checked) or _apart(a, b, equal_nan, *tolerances):
            raise AssertionError(msg(words) if callable(msg) else msg or words)


def _pairs(actual: Any, expected: Any) -> list[tuple[Tensor, Tensor]]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError("The keys of the mappings do not match")
        return _pairs([actual[key] for key in actual], [expected[key] for key in actual])
    if isinstance(actual, list | tuple) and isinstance(expected, Sequence):
        if len(actual) != len(expected):
            raise AssertionError(
                f"The length of the sequences mismatch: {len(actual)} != {len(expected)}"
            )
        return [pair for both in zip(actual, expected, strict=True) for pair in _pairs(*both)]
    if isinstance(actual, Tensor) != isinstance(expected, Tensor):
        raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}")
    if actual is None and expected is None:
        return []
    a, b = (x if isinstance(x, Tensor) else np.asarray(x) for x in (actual, expected))
    return [(creation.as_tensor(a), creation.as_tensor(b))]


def _unlike(actual: Tensor, expected: Tensor, attributes: list[str]) -> str:
    for name in attributes:
        a, b = (x.stride() if name == "stride" else getattr(x, name) for x in (actual, expected))
        if a != b:
            return f"The values for attribute {name!r} do not match: {a} != {b}."
    return ""


def _apart(actual: Tensor, expected: Tensor, equal_nan: bool, rtol: Any, atol: Any) -> str:
    a, b = read(actual), read(expected)
    is_exact = not (rtol or atol)
    close = (a == b) if is_exact else np.isclose(a, b, rtol, atol)
    wrong = ~(close | (equal_nan & np.isnan(a) & np.isnan(b)))
    if not wrong.any():
        return ""
    lines = [
        f"Tensor-likes are not {'equal' if is_exact else 'close'}!\n",
        f"Mismatched elements: {wrong.sum()} / {wrong.size} ({wrong.mean():.1%})",
    ]
    gaps = abs(a.astype(np.float64) - b)
    for kind, errors, allowed in (("absolute", gaps, atol), ("relative", gaps / abs(b), rtol)):
        place = np.unravel_index(np.where(wrong, errors, 0).argmax(), wrong.shape)
        where = f"{errors[place]} at index {tuple(map(int, place))}"
        limit = "" if is_exact else f" (up to {allowed} allowed)"
        lines.append(f"Greatest {kind} difference: {where}{limit}")
    return "\n".join(lines)
