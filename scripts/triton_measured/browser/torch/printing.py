"""Printing a tensor as PyTorch does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import dtypes
from triton_measured.browser.torch.calls import Missing, function, method
from triton_measured.browser.torch.tensor import Tensor, read

_OPENING = "tensor("
_options: dict[str, Any] = {
    "precision": 4,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 80,
    "sci_mode": None,
}


@function()
def set_printoptions(precision: int | None = None, **options: Any) -> None:
    global _options  # replaced and not updated, so that the next run gets the original back
    for name in options.keys() - _options.keys():
        raise Missing(f"torch.set_printoptions({name}=…)")
    given = {"precision": precision, **options}
    _options = _options | {name: value for name, value in given.items() if value is not None}


def _style(shown: Array) -> tuple[Callable[[Any], str], int]:
    """How to write each element, and the width that lines them up."""
    if shown.dtype.kind != "f":
        return str, max(len(str(each)) for each in shown.ravel().tolist())
    telling = shown[np.isfinite(shown) & (shown != 0)]
    sizes, is_whole = abs(telling), bool((telling == np.ceil(telling)).all())
    is_scientific = _options["sci_mode"]
    if is_scientific is None and sizes.size:
        low, high = sizes.min(), sizes.max()
        is_scientific = high / low > 1000 or high > 1e8 or low < 1e-4
    spec = "#.0f" if is_whole else f".{_options['precision']}f"
    spec = f".{_options['precision']}e" if is_scientific else spec
    width = max((len(format(each, spec)) for each in telling.tolist()), default=1)
    return lambda each: format(each, spec), width


def _nested(values: Array, edge: int | None, indent: int, write: Any, width: int) -> str:
    """With an `edge`, a longer axis shows only that many entries at each end."""
    if not values.ndim:
        return str(write(values.item())).rjust(width)
    is_cut = edge is not None and len(values) > 2 * edge
    rows = (
        np.concatenate([values[:edge], values[len(values) - (edge or 0) :]]) if is_cut else values
    )
    parts = [_nested(np.asarray(row), edge, indent + 1, write, width) for row in rows]
    if is_cut:
        parts.insert(len(parts) // 2, " ..." if values.ndim == 1 else "...")
    if values.ndim == 1:
        count = max(1, (_options["linewidth"] - indent) // (width + 2))
        parts = [", ".join(parts[start : start + count]) for start in range(0, len(parts), count)]
    between = "," + "\n" * max(values.ndim - 1, 1) + " " * (indent + 1)
    return f"[{between.join(parts)}]"


@method("__repr__")
def text(x: Tensor) -> str:
    values = shown = read(x)
    edge = _options["edgeitems"] if values.size > _options["threshold"] else None
    for dim, length in enumerate(x.shape):
        if edge is not None and length > 2 * edge:
            shown = np.delete(shown, slice(edge, length - edge), dim)
    obvious = [dtypes.float32, dtypes.int64, dtypes.boolean][: 3 if values.size else 1]
    remarks = {
        f"device='{x.device}'": x.is_cuda,
        f"size={tuple(x.shape)}": not values.size and x.ndim != 1,
        f"dtype={x.dtype}": x.dtype not in obvious,
        "requires_grad=True": x.requires_grad,
    }
    body = _nested(values, edge, len(_OPENING), *_style(shown)) if values.size else "[]"
    written = _OPENING + body
    used = len(written) - written.rfind("\n") + 1
    for remark in filter(remarks.get, remarks):
        fits = used + len(remark) + 2 <= _options["linewidth"]
        written += (", " if fits else ",\n" + " " * len(_OPENING)) + remark
        used = (used + 2 if fits else len(_OPENING)) + len(remark)
    return written + ")"
