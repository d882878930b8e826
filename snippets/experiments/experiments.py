"""Tables that are measured on the GPU, beyond the timed cases."""

import statistics
import tempfile
import time
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from triton_measured.spec import (
    FLUSH_BYTES,
    Experiment,
    Inputs,
    Row,
    errors,
    load_module,
    median_times_us,
)

from .spec import (
    one_multiply_at_a_time,
)


def on_gpu(dtype: torch.dtype = torch.float32) -> Inputs:
    return Inputs("experiments", dtype, "cuda")


def digits(value: float, count: int = 3) -> float:
    return float(f"{value:.{count}g}")


def error(result: torch.Tensor, truth: torch.Tensor) -> float:
    return digits(errors(result, truth)[0], 2)


def repeated_sums(module: ModuleType) -> list[Row]:
    x = on_gpu()(2**24).abs()
    truth = x.double().sum()
    calls = {
        "Atomic additions": partial(module.sum_by_atomics, x),
        "Two stages": partial(module.sum_in_two_stages, x),
        "PyTorch": x.sum,
    }
    times = median_times_us(calls)  # type: ignore[arg-type]
    rows: list[Row] = []
    for name, call in calls.items():
        answers = torch.stack([call() for _ in range(100)]).double()  # type: ignore[operator]
        rows.append(
            {
                "Method": name,
                "Different answers in 100 runs": len(set(answers.tolist())),
                "Worst error": digits((answers / truth - 1).abs().max().item(), 2),
                "µs": digits(times[name]),
            }
        )
    return rows


def accumulators(module: ModuleType) -> list[Row]:
    new = on_gpu(torch.float16)
    rows: list[Row] = []
    for k in (64, 256, 1024, 4096, 16384, 65536):
        a, b = new(256, k), new(k, 256)
        truth, wide = a.double() @ b.double(), module.product(a, b)
        rows.append(
            {
                "K": k,
                "fp16 accumulator": error(module.product(a, b, accumulator=tl.float16), truth),
                "fp32 accumulator": error(wide, truth),
                "fp32 accumulator and a cast to fp16": error(wide.half(), truth),
            }
        )
    return rows


def pytorch_in_tf32(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision("highest")


def precisions(module: ModuleType) -> list[Row]:
    a, b = on_gpu()(2, 4096, 4096)
    truth = a.double() @ b.double()
    calls = {
        "tl.dot, default": partial(module.product, a, b),
        **{f"tl.dot, {p}": partial(module.product, a, b, p) for p in ("tf32", "tf32x3", "ieee")},
        "PyTorch, default": partial(torch.matmul, a, b),
        "PyTorch, tf32 allowed": partial(pytorch_in_tf32, a, b),
    }
    times = median_times_us(calls, rounds=10)
    return [
        {
            "Product": name,
            "Error": error(call(), truth),
            "TFLOP/s": digits(2 * 4096**3 / times[name] / 1e6),
        }
        for name, call in calls.items()
    ]


def tolerances(module: ModuleType) -> list[Row]:
    """How `torch.testing.assert_close`, at its defaults for fp32, judges correct products."""
    new = on_gpu()
    a, b = new(256, 4096), new(4096, 256)
    truth = a.double() @ b.double()
    results = {
        "PyTorch": a @ b,
        "tl.dot, ieee": module.product(a, b, "ieee"),
        "tl.dot, default": module.product(a, b),
    }

    def rejected(result: torch.Tensor) -> float:
        close = torch.isclose(result, truth.float(), rtol=1.3e-6, atol=1e-5)
        return digits(100 * (~close).double().mean().item())

    return [
        {"Product": name, "Error": error(result, truth), "Elements rejected, %": rejected(result)}
        for name, result in results.items()
    ]


def exp_errors(module: ModuleType) -> list[Row]:
    """The worst relative error among a million inputs within 1 of each x."""
    functions = {
        "tl.exp": module.exp,
        "libdevice.exp": partial(module.exp, precise=True),
        "torch.exp": torch.exp,
    }
    rows: list[Row] = []
    for centre in range(-80, 81, 10):
        x = centre + torch.linspace(-1, 1, 2**20, device="cuda")
        truth = x.double().exp()
        worst = {n: (f(x) / truth - 1).abs().max().item() for n, f in functions.items()}
        rows.append({"x": centre} | {name: digits(e, 2) for name, e in worst.items()})
    return rows


def trips(module: ModuleType) -> list[Row]:
    """Each kernel of the chain by itself. A trip is one whole tensor, read or written."""
    x, gate, residual, earlier = on_gpu(torch.bfloat16)(4, 2**27)
    steps = {
        "s = sigmoid(x)": (torch.sigmoid, x),
        "t = x * s": (torch.mul, x, earlier),
        "u = t * gate": (torch.mul, earlier, gate),
        "u + residual": (torch.add, earlier, residual),
        "All four, fused": (module.fused, x, gate, residual),
    }
    times = median_times_us({name: partial(*step) for name, step in steps.items()}, rounds=15)  # type: ignore[misc, operator]
    return [
        {
            "Kernel": name,
            "Trips": len(inputs) + 1,
            "µs": digits(times[name]),
            "µs a trip": digits(times[name] / (len(inputs) + 1)),
        }
        for name, (_, *inputs) in steps.items()
    ]


def chain_lengths(module: ModuleType) -> list[Row]:
    x = on_gpu()(2**25)
    functions = {"One fused kernel": module.multiply, "A kernel for each": one_multiply_at_a_time}
    rows: list[Row] = []
    for steps in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512):
        calls = {name: partial(f, x, 1.001, steps) for name, f in functions.items()}
        times = median_times_us(calls, rounds=3)
        rows.append({"Multiplications": steps} | {n: digits(us) for n, us in times.items()})
    return rows


def flash_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return functional.scaled_dot_product_attention(q, k, v)


def attention_lengths(module: ModuleType) -> list[Row]:
    """Composed attention against PyTorch's FlashAttention: 16 heads of 64, in bf16."""
    functions = {"Composed": module.composed, "Flash": flash_attention}
    rows: list[Row] = []
    for length in (1024, 2048, 4096, 8192):
        inputs = on_gpu(torch.bfloat16)(3, 1, 16, length, 64)
        calls = {name: partial(function, *inputs) for name, function in functions.items()}
        times = median_times_us(calls, rounds=7)
        row: Row = {"Tokens": length} | {f"{name}, µs": digits(us) for name, us in times.items()}
        for name, call in calls.items():
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            call()
            row[f"{name}, MiB"] = round((torch.cuda.max_memory_allocated() - before) / 2**20)
        rows.append(row)
    return rows


def clocks(module: ModuleType) -> list[Row]:
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda").zero_
    timers = {
        "Without waiting": module.without_waiting,
        "Wall clock": module.wall_clock,
        "GPU clock": partial(module.gpu_clock, before=flush),
        "do_bench": module.with_do_bench,
    }
    rows: list[Row] = []
    for mib in (1, 16, 256, 1024):
        call = partial(module.double, on_gpu()(mib * 2**18))
        module.wall_clock(call)
        rows.append({"Input, MiB": mib} | {n: digits(timer(call)) for n, timer in timers.items()})
    return rows


def first_calls(module: ModuleType) -> list[Row]:
    """A fresh copy of the kernel and an empty cache on disk, as after an edit to the file."""
    x = on_gpu()(2**24)
    with tempfile.TemporaryDirectory() as folder, triton.knobs.cache.scope():
        triton.knobs.cache.dir = folder
        call = partial(load_module(Path(module.__file__), "fresh_stopwatch").double, x)  # type: ignore[arg-type]
        times = [module.wall_clock(call, repeats=1) for _ in range(100)]
    shown = {
        "First": times[0],
        "Second": times[1],
        "Third": times[2],
        "Hundredth": times[99],
        "Mean of all": statistics.mean(times),
        "Median of all": statistics.median(times),
    }
    return [{"Call": name, "µs": digits(us)} for name, us in shown.items()]


def cache_states(module: ModuleType) -> list[Row]:
    befores = {
        "Left in L2": partial(torch.cuda._sleep, 200_000),  # spins, and touches no memory
        "Flushed": torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda").zero_,
    }
    rows: list[Row] = []
    for mib in (1, 2, 4, 8, 12, 16, 24, 32, 64, 128, 256):
        x = on_gpu()(mib * 2**18)
        call = partial(module.double, x)
        call()
        times = {name: module.gpu_clock(call, before) for name, before in befores.items()}
        rates = {name: digits(2 * x.nbytes / us / 1e3) for name, us in times.items()}
        rows.append({"Input, MiB": mib} | rates)  # type: ignore[operator]
    return rows


@cache
def products_after_a_rest() -> list[float]:
    """Milliseconds for each of 800 identical 8,192³ products in bf16, run back to back."""
    a, b = on_gpu(torch.bfloat16)(2, 8192, 8192)
    torch.matmul(a, b)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(801)]
    torch.cuda.synchronize()
    time.sleep(1)
    for event in events:
        torch.matmul(a, b)
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairwise(events)]


def throttling(module: ModuleType) -> list[Row]:
    times = products_after_a_rest()
    return [
        {
            "Products so far": end,
            "TFLOP/s": digits(2 * 8192**3 / statistics.median(times[end - 20 : end]) / 1e9),
        }
        for end in range(20, 801, 20)
    ]


def orders(module: ModuleType) -> list[Row]:
    """The same timings, dealt out to two imaginary contenders in two ways."""
    times, median = products_after_a_rest(), statistics.median
    return [
        {
            "Calls of each": n,
            "One after the other": round(median(times[:n]) / median(times[n : 2 * n]), 3),
            "Taking turns": round(median(times[: 2 * n : 2]) / median(times[1 : 2 * n : 2]), 3),
        }
        for n in (10, 25, 50, 100, 200, 400)
    ]


def launches(module: ModuleType) -> list[Row]:
    x, out = on_gpu()(2, 1024)
    calls = {
        "Our launcher": lambda: module.double(x),
        "The bare kernel": lambda: module.double_kernel[(1,)](x, out, 1024, BLOCK=1024),
        "PyTorch": lambda: x * 2,
    }
    return [
        {
            "Call": name,
            "From Python, µs": digits(
                statistics.median(module.wall_clock(call, 200) for _ in range(7))
            ),
            "In a CUDA graph, µs": digits(module.in_a_graph(call)),
        }
        for name, call in calls.items()
    ]


def profile(module: ModuleType) -> list[Row]:
    """The twelve rows with the most time of their own, on either processor."""
    call = partial(module.step, *on_gpu(torch.bfloat16)(2, 4096, 4096))
    module.profile(call, repeats=1)  # the profiler has its own first call
    events = sorted(
        module.profile(call), key=lambda e: -max(e.self_cpu_time_total, e.self_device_time_total)
    )
    return [
        {
            "Name": event.key if len(event.key) <= 40 else event.key[:39] + "…",
            "Calls": event.count,
            "Self CPU, µs": round(event.self_cpu_time_total),
            "Self CUDA, µs": round(event.self_device_time_total),
        }
        for event in events[:12]
    ]


repeats_table = Experiment("sum_across_programs.py", "repeats", repeated_sums)
accumulators_table = Experiment("dot_precision.py", "accumulators", accumulators)
precisions_table = Experiment("dot_precision.py", "precisions", precisions)
tolerances_table = Experiment("dot_precision.py", "tolerances", tolerances)
errors_table = Experiment("two_exponentials.py", "errors", exp_errors)
trips_table = Experiment("gated_residual.py", "trips", trips)
repeated_multiply_lengths = Experiment("repeated_multiply.py", "lengths", chain_lengths)
streamed_attention_lengths = Experiment("streamed_attention.py", "lengths", attention_lengths)
clocks_table = Experiment("stopwatch.py", "clocks", clocks)
first_calls_table = Experiment("stopwatch.py", "first-calls", first_calls)
cache_table = Experiment("stopwatch.py", "cache", cache_states)
launches_table = Experiment("stopwatch.py", "launches", launches)
throttling_table = Experiment("stopwatch.py", "throttling", throttling)
orders_table = Experiment("stopwatch.py", "orders", orders)
profile_table = Experiment("stopwatch.py", "profile", profile)
