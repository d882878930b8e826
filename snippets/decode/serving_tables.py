"""The tables and the picture of the lesson on serving."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from unittest import mock

import torch
from torch import Tensor

from triton_measured.spec import Inputs, Row, median_times_us

from .serving_cases import DECODES, MIXED, in_fp8


def halves(
    q: Tensor, k: Tensor, v: Tensor, table: Tensor, bounds: Tensor, lengths: Tensor, *scales: Tensor
) -> tuple[tuple[Tensor, ...], ...]:
    """The arguments for the decodes of the mixed batch, and for its prefills."""
    n = len(DECODES)
    decodes = q[:n], k, v, table[:n], bounds[: n + 1], lengths[:n], *scales
    return decodes, (q[n:], k, v, table[n:], bounds[n:] - n, lengths[n:], *scales)


def tile_heights(module: ModuleType) -> list[Row]:
    def call(height: int, arguments: tuple[Tensor, ...]) -> Tensor:
        with mock.patch.object(module, "ROWS", height):
            return module.paged_attention(*arguments)

    both = MIXED(Inputs("heights", torch.bfloat16, "cuda"))
    rows: list[Row] = [{"Rows in a tile": height} for height in (16, 64)]
    for name, arguments in zip(
        ("Decodes", "Prefills", "Both"), (*halves(*both), both), strict=True
    ):
        times = median_times_us({height: partial(call, height, arguments) for height in (16, 64)})
        for row, time in zip(rows, times.values(), strict=True):
            row[f"{name}, µs"] = round(time)
    return rows


def apart_and_together(module: ModuleType) -> list[Row]:
    def in_turn(*batches: tuple[Tensor, ...]) -> Callable[[], list[Tensor]]:
        return lambda: [module.paged_attention(*batch) for batch in batches]

    rows: list[Row] = []
    for cache, make in (("bf16", MIXED), ("fp8", in_fp8(MIXED))):
        both = make(Inputs("together", torch.bfloat16, "cuda"))
        decodes, prefills = halves(*both)
        calls = {
            "Decodes, µs": in_turn(decodes),
            "Prefills, µs": in_turn(prefills),
            "Two calls, µs": in_turn(decodes, prefills),
            "One call, µs": in_turn(both),
        }
        times = median_times_us(calls)
        rows.append({"Cache": cache, **{name: round(time) for name, time in times.items()}})
    return rows


def three_sequences(module: ModuleType) -> None:
    """A key is one number, so a row of the cache is a page. Two heads share it."""
    table = torch.tensor([[5, 1, 6], [2, 7, 0], [4, 0, 3]])
    bounds, lengths = torch.tensor([0, 1, 6, 9]), torch.tensor([10, 5, 11])
    q, (k, v) = torch.ones(9, 2), torch.ones(2, 8, 4)
    module.mixed_kernel[(7,)](
        q, k, v, table, bounds, lengths, torch.empty(9, 2), 3, 9, 3, 1.0,
        KV_HEADS=1, GROUP=2, DIM=1, PAGE_SIZE=4, ROWS=4, BLOCK_KEYS=4, BLOCK_DIM=1, BLOCK_BATCH=4,
    )  # fmt: skip


def rounding_errors(module: ModuleType) -> list[Row]:
    """What rounding the cache costs by itself. All the arithmetic is PyTorch's, in float64."""
    seeded = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1024, 128, generator=seeded, dtype=torch.float64)

    def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
        scale = x.abs().max() / torch.finfo(dtype).max if dtype.itemsize == 1 else 1.0
        return (x / scale).to(dtype).double() * scale

    def error(spread: int, keys: Tensor, values: Tensor) -> float:
        found, right = (
            (spread * q @ a.T / 128**0.5).softmax(1) @ b for a, b in ((keys, values), (k, v))
        )
        return round(100 * float((found - right).norm() / right.norm()), 1)

    formats = {"bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
    return [
        {
            "Format": name,
            "Values, %": error(1, k, rounded(v, dtype)),
            "Keys, %": error(1, rounded(k, dtype), v),
            "Keys, with scores 4 times as large, %": error(4, rounded(k, dtype), v),
        }
        for name, dtype in formats.items()
    ]
