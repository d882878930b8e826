"""Tables that are measured on the GPU, beyond the timed cases."""

from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from triton_measured.spec import (
    Arguments,
    Experiment,
    Inputs,
    Row,
    compare,
    median_times_us,
    that_fit,
)

from .rivals import reference
from .spec import BATCH, ONE_LONG, RAGGED, llama


def tuning(
    shapes: Mapping[str, Arguments], *changes: Mapping[str, int]
) -> Callable[[ModuleType], list[Row]]:
    """Time the file as it is, and with each change to its settings that fits the card."""

    def experiment(module: ModuleType) -> list[Row]:
        def call(settings: Mapping[str, int], arguments: tuple[Any, ...]) -> Tensor:
            before = {key: getattr(module, key) for key in settings}
            vars(module).update(settings)
            try:
                return module.paged_decode(*arguments)
            finally:
                vars(module).update(before)

        rows: dict[str, Row] = {}
        for shape, make in shapes.items():
            arguments, calls = make(Inputs(shape, torch.bfloat16, "cuda")), {}
            for settings in ({}, *changes):
                name = ", ".join(f"{key} = {value}" for key, value in settings.items())
                calls[name or "none"] = partial(call, settings, arguments)
            for name, time in median_times_us(that_fit(calls), rounds=20).items():
                rows.setdefault(name, {"Change": name})[f"{shape}, µs"] = round(time, 1)
        return list(rows.values())

    return experiment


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


long_table = Experiment(
    "paged_decode.py",
    "long",
    tuning(
        {"One long": ONE_LONG, "Even batch": BATCH, "Ragged batch": RAGGED},
        *({"PROGRAMS_PER_SM": count} for count in (1, 2, 4, 8)),
        {"STAGES": 3},
        {"STAGES": 7},
        {"TILE_BYTES": 16384, "PROGRAMS_PER_SM": 2},
        {"TILE_BYTES": 32768, "WARPS": 8, "PROGRAMS_PER_SM": 1},
        {"UNSPLIT_KEYS": 65536},
    ),
)
short_table = Experiment(
    "paged_decode.py",
    "short",
    tuning(
        {f"{n:,} keys": llama(n) for n in (128, 256, 512, 1024)},
        {"UNSPLIT_KEYS": 0},
        {"UNSPLIT_KEYS": 0, "PART_KEYS": 128},
        {"UNSPLIT_KEYS": 1024},
        {"UNSPLIT_KEYS": 1024, "TILE_BYTES": 32768, "WARPS": 8},
    ),
)
replays_table = Experiment("paged_decode.py", "replays", replays)
