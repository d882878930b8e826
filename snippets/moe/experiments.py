"""Tables that are measured on the GPU, beyond the timed cases."""

from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F

from triton_measured.spec import Experiment, Inputs, Row, median_times_us

from .moe_pytorch import sort
from .spec import qwen


def main_case() -> tuple[Any, ...]:
    return qwen(8192)(Inputs("moe-8192", torch.bfloat16, "cuda"))


def timed_apart(stages: Mapping[str, Callable[[], Any]]) -> list[Row]:
    times = median_times_us(stages, rounds=10)
    return [{"Stage": name, "µs": round(us)} for name, us in times.items()]


def pytorch_stages(module: ModuleType) -> list[Row]:
    x, gate_up, down, ids, weights = main_case()
    picks, rows, ends = sort(ids, len(down))
    gathered = x[picks // ids.shape[1]]
    gate, up = torch._grouped_mm(gathered, gate_up.mT, offs=ends).chunk(2, dim=1)
    hidden = F.silu(gate) * up
    results = torch._grouped_mm(hidden, down.mT, offs=ends)
    return timed_apart(
        {
            "sort": lambda: sort(ids, len(down)),
            "gather": lambda: x[picks // ids.shape[1]],
            "first product": lambda: torch._grouped_mm(gathered, gate_up.mT, offs=ends),
            "activation": lambda: F.silu(gate) * up,
            "second product": lambda: torch._grouped_mm(hidden, down.mT, offs=ends),
            "combine": lambda: (results[rows.view_as(ids)] * weights[..., None]).sum(1),
        }
    )


def atomic_stages(module: ModuleType) -> list[Row]:
    x, gate_up, down, ids, weights = main_case()
    sorting = partial(module.sort_picks, ids, len(down), module.BLOCK_M)
    tables = sorting()
    expanding = partial(module.expand, x, gate_up, weights, *tables)
    return timed_apart(
        {
            "sort": sorting,
            "gather, first product, activation": expanding,
            "second product, combine": partial(module.contract, expanding(), down, ids, *tables),
        }
    )


def forward_stages(module: ModuleType) -> list[Row]:
    x, gate_up, down, ids, weights = main_case()
    routing, (hidden,) = module.allocate(x, down, ids, False)
    sorting = partial(module.sort_picks, ids, routing)
    expanding = partial(module.expand, x, gate_up, weights, routing, hidden)
    sorting()
    expanding()
    results = module.multiply(hidden, down, routing)
    return timed_apart(
        {
            "sort": sorting,
            "gather, first product, activation": expanding,
            "second product": partial(module.multiply, hidden, down, routing),
            "combine": partial(module.combine, results, ids, routing),
        }
    )


def repeats(module: ModuleType) -> list[Row]:
    """How many elements of the result change in any of 20 more runs."""
    arguments = main_case()
    first = module.moe(*arguments)
    has_changed = torch.zeros_like(first, dtype=torch.bool)
    for _ in range(20):
        has_changed |= module.moe(*arguments) != first
    return [{"Elements": first.numel(), "Changed": int(has_changed.sum())}]


pytorch_table = Experiment("moe_atomic.py", "pytorch", pytorch_stages)
atomic_table = Experiment("moe_atomic.py", "stages", atomic_stages)
atomic_repeats = Experiment("moe_atomic.py", "repeats", repeats)
forward_table = Experiment("moe.py", "stages", forward_stages)
forward_repeats = Experiment("moe.py", "repeats", repeats)
