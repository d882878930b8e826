"""Tables that are measured on the GPU, beyond the timed cases."""

import statistics
import time
import timeit
from collections.abc import Callable
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import torch
import triton

from triton_measured.spec import (
    Experiment,
    Function,
    Row,
    run_timer,
)

from .spec import (
    reference,
)


def in_a_loop(calls: dict[str, Callable[[], object]]) -> list[Row]:
    samples = run_timer(calls, rounds=5).loop_samples_us(rounds=25)
    return [{"Call": name, "µs": round(statistics.median(us), 1)} for name, us in samples.items()]


def planned_anew(kernel: Any, *inputs: torch.Tensor) -> torch.Tensor:
    """A launcher as the steps write it."""
    out, n = torch.empty_like(inputs[0]), inputs[0].numel()
    with torch.cuda.device_of(out):
        kernel[(triton.cdiv(n, 1024),)](*inputs, out, n, BLOCK=1024)
    return out


def always_an_operator(module: ModuleType) -> tuple[Function, Function]:
    """The forward pass as a custom operator, and an autograd.Function over one for each pass."""

    @torch.library.custom_op("ladder::forward", mutates_args=())
    def forward(x: torch.Tensor) -> torch.Tensor:
        return planned_anew(module.forward_kernel, x)

    @torch.library.custom_op("ladder::backward", mutates_args=())
    def backward(x: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
        return planned_anew(module.backward_kernel, x, dy)

    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> Any:
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx: Any, dy: torch.Tensor) -> Any:
            return backward(*ctx.saved_tensors, dy)

    return forward, Both.apply


def ladder(module: ModuleType) -> list[Row]:
    """One call on 4,096 elements, with one more layer around the launch at each rung."""
    x = torch.ones(4096, dtype=torch.bfloat16, device="cuda")
    y, kernel, (operator, both) = x.clone(), module.forward_kernel, always_an_operator(module)

    plain, kept = partial(planned_anew, kernel), module.plan(kernel, 4096)

    def checked(function: Function) -> Callable[[], object]:
        return lambda: (module.check_tensor("x", x), function(x))

    return in_a_loop(
        {
            "One PyTorch operation": lambda: torch.relu(x),
            "The launch alone": lambda: kernel[(4,)](x, y, 4096, BLOCK=1024),
            "+ a new output": lambda: kernel[(4,)](x, torch.empty_like(x), 4096, BLOCK=1024),
            "+ the grid and the device": lambda: plain(x),
            "+ checks": checked(plain),
            "+ a custom operator": checked(operator),
            "+ an autograd.Function": checked(both),
            "A prepared launch alone": lambda: kept(x, y),
            "as_needed.py, all told": lambda: module.squared_relu(x),
        }
    )


def training_ladder(module: ModuleType) -> list[Row]:
    """Both passes through 16 layers, so that starting autograd's engine counts for little."""
    x = torch.ones(4096, dtype=torch.bfloat16, device="cuda", requires_grad=True)

    def step(layer: Function) -> object:
        y = x
        for _ in range(16):
            y = layer(y)
        return torch.autograd.grad(y, x, x)

    layers = {
        "PyTorch's two operations": reference,
        "A Function over custom operators": always_an_operator(module)[1],
        "as_needed.py": module.squared_relu,
    }
    samples: dict[str, list[float]] = {name: [] for name in layers}
    for _ in range(60):
        for name, layer in layers.items():
            samples[name].append(wall_us(step, layer) / 16)
    return [{"Layer": name, "µs": round(statistics.median(us), 1)} for name, us in samples.items()]


def small_costs(module: ModuleType) -> list[Row]:
    """Things that launchers often do on every call."""
    x = torch.ones(8, 4096, dtype=torch.bfloat16, device="cuda")
    cached = lru_cache(triton.next_power_of_2)
    calls: dict[str, Callable[[], object]] = {
        "triton.cdiv": lambda: triton.cdiv(4096, 1024),
        "triton.next_power_of_2": lambda: triton.next_power_of_2(4096),
        "torch.cuda.get_device_properties": lambda: torch.cuda.get_device_properties(x.device),
        "x.reshape": lambda: x.reshape(-1, 4096),
        "x.new_empty": lambda: x.new_empty(8, dtype=torch.float32),
        "A hit in an lru_cache": lambda: cached(4096),
    }
    return [
        {"Call": name, "µs": round(statistics.median(timeit.repeat(call, number=1000)) * 1000, 2)}
        for name, call in calls.items()
    ]


def wall_us(run: Function, x: object) -> float:
    start = time.perf_counter()
    run(x)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def loop_and_graph(module: ModuleType) -> list[Row]:
    rows: list[Row] = []
    for elements in (2**12, 2**20, 2**24):
        x = torch.ones(elements, dtype=torch.bfloat16, device="cuda")
        runs = {"Python loop": module.model, "CUDA graph": module.graphed(module.model, x)}
        rounds = [{name: wall_us(run, x) for name, run in runs.items()} for _ in range(15)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in runs}
        each = {f"{name} (µs a launch)": round(t / module.LAYERS, 1) for name, t in medians.items()}
        rows.append({"Elements": elements, **each})
    return rows


ladder_table = Experiment("as_needed.py", "ladder", ladder)
training_table = Experiment("as_needed.py", "training", training_ladder)
small_costs_table = Experiment("as_needed.py", "small costs", small_costs)
replay_table = Experiment("in_a_graph.py", "replay", loop_and_graph)
