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
