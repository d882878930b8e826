"""Tables that are measured on the GPU, beyond the timed cases."""

from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from triton_measured.spec import (
    Experiment,
    Inputs,
    Row,
    compare,
    median_times_us,
    that_fit,
)

from .rivals import reference
from .spec import BATCH, ONE_LONG, RAGGED, llama, paged

SHAPES = {
    "One long": ONE_LONG,
    "Even batch": BATCH,
    "Ragged batch": RAGGED,
    "Heads of 64": paged([1500] * 128, 32, 8, 64),
}


def tiles(module: ModuleType) -> list[Row]:
    """Time each kind of batch with three of the file's tiles, and with splitting off."""

    def with_tile(tile: Any, arguments: tuple[Any, ...]) -> Tensor:
        uncached = module.plan.__wrapped__
        with mock.patch.multiple(module, plan=uncached, choose_tile=lambda *_: tile):
            return module.paged_decode(*arguments)

    rows: dict[str, Row] = {}
    for shape, make in SHAPES.items():
        arguments = make(Inputs(shape, torch.bfloat16, "cuda"))
        calls = {
            name: partial(with_tile, getattr(module, name), arguments)
            for name in ("USUAL", "CROWDED", "CROWDED_NARROW")
        }
        calls["split=False"] = partial(module.paged_decode, *arguments, split=False)
        for name, time in median_times_us(that_fit(calls), rounds=15).items():
            rows.setdefault(name, {"Tile": name})[f"{shape}, µs"] = round(time, 1)
    return list(rows.values())


def replays(module: ModuleType) -> list[Row]:
    """Each graph is captured at a length of 1, and must be right when replayed at another."""
    graphs, kept = {}, []
    for room, length in ((256, 128), (256, 256), (32768, 256), (32768, 4096), (32768, 32768)):
        arguments = llama(length, room=room)(Inputs("replays", torch.bfloat16, "cuda"))
        lengths, graph = arguments[-1].fill_(1), torch.cuda.CUDAGraph()
        module.paged_decode(*arguments)
        with torch.cuda.graph(graph):
            out = module.paged_decode(*arguments)
        lengths.fill_(length)
        graph.replay()
        doubles: Any = [a.double() if a.is_floating_point() else a for a in arguments]
        compare("the replayed output", out, reference(*arguments), reference(*doubles))
        graphs[room, length] = graph.replay
        kept.append((arguments, out))  # a graph holds addresses, and keeps no tensor alive
    return [
        {"Room in the table": room, "Length": length, "Replay, µs": round(time, 1)}
        for (room, length), time in median_times_us(graphs).items()
    ]


tiles_table = Experiment("paged_decode.py", "tiles", tiles)
replays_table = Experiment("paged_decode.py", "replays", replays)
