"""Tables that are measured on the GPU, beyond the timed cases."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import triton

from triton_measured.spec import Experiment, load_module, median_times_us


def wall_ms(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000


def first_call(module):
    """A module loaded afresh has no kernels in memory, like a new process."""
    x = torch.randn(4096, device="cuda")
    module.add(x, x)  # so that starting CUDA and Triton is not counted
    samples = {"Nowhere": [], "On disk": [], "In memory": []}  # type: dict[str, list[float]]
    for _ in range(3):
        with tempfile.TemporaryDirectory() as empty, triton.knobs.cache.scope():
            triton.knobs.cache.dir = empty
            for where in ("Nowhere", "On disk"):
                call = partial(load_module(Path(module.__file__)).add, x, x)
                samples[where].append(wall_ms(call))
            samples["In memory"] += [wall_ms(call) for _ in range(20)]
    return [
        {"Compiled kernel": where, "Time (ms)": float(f"{statistics.median(times):.3g}")}
        for where, times in samples.items()
    ]


def in_parallel(calls):
    """Compiling spends most of its time outside Python, so threads overlap."""
    first, *others = calls
    found = [first()]
    with ThreadPoolExecutor(len(calls)) as pool:
        return found + list(pool.map(lambda call: call(), others))


def warps_and_spills(module):
    n_rows, n_cols = 4096, 16384
    x = torch.randn(n_rows, n_cols, device="cuda")
    out, expected = torch.empty_like(x), x.softmax(-1)
    run = partial(module.softmax_kernel.run, x, out, n_cols, BLOCK=n_cols, grid=(n_rows,))
    counts = [32, 16, 8, 4, 2, 1]
    in_parallel([partial(run, num_warps=warps, warmup=True) for warps in counts])
    calls = {warps: partial(run, num_warps=warps, warmup=False) for warps in sorted(counts)}
    kernels = {}
    for warps, call in calls.items():
        out.zero_()
        kernels[warps] = call()
        torch.testing.assert_close(out, expected, rtol=1e-4, atol=0)
    return [
        {
            "Warps": warps,
            "Elements a thread": n_cols // (32 * warps),
            "Registers a thread": kernels[warps].n_regs,
            "Spilled bytes a thread": 4 * kernels[warps].n_spills,
            "Time (µs)": round(time_us),
            "GB/s": round(2 * x.nbytes / time_us / 1e3),
        }
        for warps, time_us in median_times_us(calls, rounds=15).items()
    ]


def operands(m, n=4096, k=4096):
    return [torch.randn(*shape, device="cuda", dtype=torch.float16) for shape in ((m, k), (k, n))]


def heat_map(module, m):
    a, b = operands(m)
    c, expected = a.new_zeros(m, 4096), a.float() @ b.float()
    runs = {
        (f"{rows} × {cols}, {warps} warps", stages): partial(
            module.product_kernel.fn.run,
            *(a, b, c, m, 4096, 4096),
            grid=(triton.cdiv(m, rows), triton.cdiv(4096, cols)),
            BLOCK_M=rows,
            BLOCK_N=cols,
            BLOCK_K=64,
            num_warps=warps,
            num_stages=stages,
        )
        for rows, cols, warps in ((64, 64, 4), (128, 128, 4), (128, 256, 4), (128, 256, 8))
        for stages in (1, 2, 3, 4)
    }
    in_parallel([partial(run, warmup=True) for run in runs.values()])
    calls = {setting: partial(run, warmup=False) for setting, run in runs.items()}
    kernels = {}
    for setting, call in calls.items():
        c.zero_()
        kernels[setting] = call()
        torch.testing.assert_close(c.float(), expected, rtol=2e-3, atol=2e-2)
    return [
        {
            "Tile": tile,
            "Stages": stages,
            "TFLOP/s": round(2 * m * 4096 * 4096 / time_us / 1e6, 1),
            "Spilled bytes a thread": 4 * kernels[tile, stages].n_spills,
        }
        for (tile, stages), time_us in median_times_us(calls, rounds=15).items()
    ]


def tuning_calls(module):
    """The autotuner itself, with every configuration compiled already."""
    module = load_module(Path(module.__file__))
    module.product(*operands(64, 64, 64))
    rows = []
    for number, m in enumerate((4096, 4096, 128, 128, 144, 4096), 1):
        milliseconds = wall_ms(partial(module.product, *operands(m)))
        best = module.product_kernel.best_config.kwargs
        tile = f"{best['BLOCK_M']} × {best['BLOCK_N']}"
        rows.append(
            {"Call": number, "M": m, "Time (ms)": float(f"{milliseconds:.3g}"), "Tile chosen": tile}
        )
    return rows


first_call_table = Experiment("add_scaled.py", "first-call", first_call)
warps_table = Experiment("softmax_warps.py", "warps", warps_and_spills)
square_table = Experiment("tuned_product.py", "square", partial(heat_map, m=4096))
short_table = Experiment("tuned_product.py", "short", partial(heat_map, m=128))
calls_table = Experiment("tuned_product.py", "calls", tuning_calls)
