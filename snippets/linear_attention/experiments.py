"""Tables that are measured on the GPU, beyond the timed cases."""

from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F

from triton_measured.spec import Experiment, Inputs, Row, median_times_us

from .spec import WHOLE, heads

TOKENS = 16384


def chunk_lengths(module: ModuleType) -> list[Row]:
    q, k, v, g, _ = WHOLE(Inputs("chunks", torch.bfloat16, "cuda"))
    run = partial(module.linear_attention, q, k, v, g)
    times = median_times_us({chunk: partial(run, chunk) for chunk in (16, 32, 64, 128)})
    return [
        {
            "Chunk": chunk,
            "Steps of the loop": q.shape[1] // chunk,
            "GFLOP": round(4 * q.numel() * (q.shape[3] + chunk) / 1e9, 1),
            "µs": round(us),
        }
        for chunk, us in times.items()
    ]


def sequence_lengths(module: ModuleType) -> list[Row]:
    """The same number of tokens, as many short sequences or a few long ones."""
    inputs = heads(1, TOKENS, 32, 128)(Inputs("lengths", torch.bfloat16, "cuda"))[:4]
    rows: list[Row] = []
    for length in (256, 1024, 4096, 16384):
        q, k, v, g = (x.view(-1, length, *x.shape[2:]) for x in inputs)
        by_head = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        calls = {
            "Linear, µs": partial(module.linear_attention, q, k, v, g),
            "Softmax, µs": partial(F.scaled_dot_product_attention, *by_head, is_causal=True),
        }
        times = {name: round(us) for name, us in median_times_us(calls).items()}
        rows.append({"Length": length, "Sequences": len(q), **times})
    return rows


def each_launch(module: ModuleType) -> list[Row]:
    """The launches of a training step are kept as they are made, and then timed apart."""
    inputs = *WHOLE(Inputs("launches", torch.bfloat16, "cuda")), None
    plan, kept = module.plan, list[tuple[str, Any, Any]]()

    def keeping(*arguments: Any) -> SimpleNamespace:
        def keep(name: str, launch: Any, *tensors: Any) -> None:
            kept.append((name, launch, tensors))
            launch(*tensors)

        launches = vars(plan(*arguments)).items()
        return SimpleNamespace(**{name: partial(keep, name, launch) for name, launch in launches})

    with mock.patch.object(module, "plan", keeping):
        out, final, *solved = module.delta_forward(*inputs, None)
        module.delta_backward(*inputs, *solved, None, torch.randn_like(out), final)
    names = "solve", "forward", "forward again", "backward", "gradients"
    launches = dict(zip(names, kept, strict=True))
    times = median_times_us({name: partial(f, *xs) for name, (_, f, xs) in launches.items()})
    rows: list[Row] = []
    for name, (_, _, tensors) in launches.items():
        if name == "forward again":  # it is given q and the scores, and reads neither
            tensors = tensors[1:4] + tensors[5:]
        size = sum(x.nbytes for x in tensors if x is not None)
        us = times[name]
        rows.append(
            {
                "Launch": name,
                "MB": round(size / 1e6),
                "µs": round(us),
                "GB/s": round(size / us / 1e3),
            }
        )
    return rows


chunks = Experiment("linear_chunked.py", "chunks", chunk_lengths)
lengths = Experiment("linear_chunked.py", "lengths", sequence_lengths)
launches_table = Experiment("gated_delta_rule.py", "launches", each_launch)
