"""Tables that are measured on the GPU, beyond the timed cases."""

from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from triton_measured.spec import Experiment, Inputs, Row, errors, median_times_us, that_fit

from .spec import E4M3, LARGE, positive, reference, scaled_mm

# BLOCK_M, BLOCK_N, BLOCK_K, warps, stages, programs for each SM
ALTERNATIVES = {
    "precise": [
        (128, 128, 128, 4, 3, 32),
        (256, 128, 128, 8, 4, 1),
        (256, 128, 128, 8, 3, 1),
        (128, 256, 128, 8, 4, 1),
        (128, 128, 256, 4, 3, 1),
    ],
    "fast": [(256, 128, 128, 8, 3, 1), (128, 256, 64, 8, 6, 1), (128, 128, 128, 4, 5, 1)],
}


def with_tile(module: ModuleType, kind: str, tile: Any, *arguments: torch.Tensor) -> torch.Tensor:
    with mock.patch.dict(module.TILES, {kind: tile}):
        return module.fp8_matmul(*arguments, use_fast_accum=kind == "fast")


def tiles(module: ModuleType) -> list[Row]:
    """The file's own tile for each way of summing, and then the alternatives, at 8,192³."""
    arguments = LARGE(Inputs("tiles", E4M3, "cuda"))
    calls = {
        (kind, tile): partial(with_tile, module, kind, tile, *arguments)
        for kind, others in ALTERNATIVES.items()
        for tile in (module.TILES[kind], *others)
    }
    times = median_times_us(that_fit(calls))
    rates = {key: round(2 * 8192**3 / time / 1e6) for key, time in times.items()}
    return [
        {"Sum": kind, "Tile": " × ".join(map(str, tile[:3]))}
        | dict(zip(("Warps", "Stages", "Programs"), tile[3:], strict=True))
        | {"TFLOP/s": rates.get((kind, tile), "does not fit")}
        for kind, tile in calls
    ]


def accumulation(module: ModuleType) -> list[Row]:
    """The error of the sum alone: the inputs are exact, and the result stays in fp32."""
    ways = {
        "Triton's default": partial(module.fp8_matmul, use_fast_accum=True),
        "PyTorch's fast mode": partial(scaled_mm, use_fast_accum=True),
        "Triton by 128s": module.fp8_matmul,
        "PyTorch's default": scaled_mm,
    }
    rows: list[Row] = []
    for k in (128, 512, 2048, 8192, 32768):
        arguments = positive(256, 256, k)(Inputs("accumulation", E4M3, "cuda"))
        truth = reference(*(argument.double() for argument in arguments))
        found = {name: way(*arguments, out_dtype=torch.float32) for name, way in ways.items()}
        rows.append({"K": k} | {n: float(f"{errors(c, truth)[0]:.2g}") for n, c in found.items()})
    return rows


accumulation_table = Experiment("fp8_tiles.py", "accumulation", accumulation)
tiles_table = Experiment("fp8_matmul.py", "tiles", tiles)
