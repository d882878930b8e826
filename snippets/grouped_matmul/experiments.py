"""Tables that are measured on the GPU, beyond the timed cases."""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from types import ModuleType
from typing import Any

import torch
import triton

from triton_measured.spec import (
    Experiment,
    Inputs,
    Row,
    errors,
    median_times_us,
    that_fit,
)

from .spec import (
    SIZES,
    groups_of,
    reference,
    uneven,
    vendor,
)


def race(module: ModuleType, tiles: Sequence[tuple[int, ...]], rows: int) -> dict[Any, Any]:
    """The µs of each tile, once it has given the right answer, and of PyTorch."""
    new = Inputs("race", torch.bfloat16, "cuda")
    x, weights, offsets = groups_of(uneven(64, rows), 2048, 2048)(new)
    truth, slots = reference(x.float(), weights.float(), offsets), module.descriptor_slots(x.device)
    outputs = {tile: torch.full_like(truth, nan, dtype=x.dtype) for tile in tiles}
    calls: dict[Any, Callable[[], Any]] = {
        tile: partial(module.launch, x, weights, offsets, y, tile, slots)
        for tile, y in outputs.items()
    }
    calls = that_fit(calls, in_threads=True)
    for tile in calls:
        assert errors(outputs[tile], truth)[0] < 2**-8, tile
    calls["PyTorch"] = partial(vendor, x, weights, offsets)
    times = median_times_us(calls, rounds=15)
    return dict.fromkeys(tiles, "does not fit") | {n: round(us, 1) for n, us in times.items()}


def tile_settings(module: ModuleType) -> list[Row]:
    others = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 5), (64, 256, 64, 4, 4)]
    tiles = list(dict.fromkeys([*module.DESCRIPTOR_TILES, *others]))
    columns = {f"{rows:,} rows": race(module, tiles, rows) for rows in (512, 4096, 32768)}
    names = {tile: "{} × {} × {}, {} warps, {} stages".format(*tile) for tile in tiles}
    return [
        {"Tile": name} | {title: times[key] for title, times in columns.items()}
        for key, name in [*names.items(), ("PyTorch", "PyTorch")]
    ]


def replays(module: ModuleType) -> list[Row]:
    """One CUDA graph, replayed as the routing changes. A host read would stop the capture."""
    x, weights, offsets = groups_of(SIZES, 2048, 2048)(Inputs("graph", torch.bfloat16, "cuda"))
    module.grouped_matmul(x, weights, offsets)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = module.grouped_matmul(x, weights, offsets)
    routings = {
        "uneven": SIZES,
        "512 rows each": [512] * 64,
        "511 and 513 in turn": [511, 513] * 32,
        "all to one expert": [32768] + [0] * 63,
    }
    rows: list[Row] = []
    for name, sizes in routings.items():
        offsets.copy_(torch.tensor(sizes).cumsum(0))
        (us,) = median_times_us({name: graph.replay}, rounds=15).values()
        assert errors(y, reference(x.float(), weights.float(), offsets))[0] < 2**-8, name
        strips = sum(triton.cdiv(size, module.DESCRIPTOR_TILES[0][0]) for size in sizes)
        rows.append({"Routing": name, "Strips": strips, "µs": round(us)})
    return rows


tiles_table = Experiment("grouped_matmul.py", "tiles", tile_settings)
replays_table = Experiment("grouped_matmul.py", "replays", replays)
