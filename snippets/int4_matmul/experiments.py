"""Tables that are measured on the GPU, beyond the timed cases."""

from functools import partial
from types import ModuleType
from unittest import mock

import torch

from triton_measured.spec import Experiment, Inputs, Row, median_times_us, that_fit

from .spec import sized

# (M, N, K) → tiles to try: BLOCK_M, BLOCK_N, GROUPS, warps, stages
ALTERNATIVES = {
    (1, 28672, 8192): [(8, 64, 4, 4, 3), (8, 128, 4, 4, 3), (8, 128, 2, 2, 3), (8, 32, 4, 2, 3)],
    (16, 28672, 8192): [(16, 64, 2, 2, 4), (16, 64, 4, 4, 2), (16, 128, 4, 4, 3), (8, 64, 4, 4, 3)],
    (1, 4096, 14336): [(8, 32, 16, 8, 3), (8, 32, 8, 8, 4), (8, 64, 8, 8, 4)],
}


def with_tile(module: ModuleType, tile: tuple[int, ...], *arguments: torch.Tensor) -> torch.Tensor:
    with mock.patch.object(module, "choose_tile", return_value=tile):
        return module.int4_matmul(*arguments)


def tiles(module: ModuleType) -> list[Row]:
    """The file's own tile for each shape, and then the alternatives."""
    rows: list[Row] = []
    for (m, n, k), others in ALTERNATIVES.items():
        arguments = sized(m, n, k)(Inputs("tiles", torch.bfloat16, "cuda"))
        tried = list(dict.fromkeys([module.choose_tile(m, n, torch.bfloat16), *others]))
        calls = {tile: partial(with_tile, module, tile, *arguments) for tile in tried}
        times = {tile: round(time, 1) for tile, time in median_times_us(that_fit(calls)).items()}
        rows += [
            {"Shape": f"{m} × {n:,} × {k:,}", "Tile": f"{tile[0]} × {tile[1]}"}
            | dict(zip(("Groups", "Warps", "Stages"), tile[2:], strict=True))
            | {"µs": times.get(tile, "does not fit")}
            for tile in tried
        ]
    return rows


tiles_table = Experiment("int4_matmul.py", "tiles", tiles)
