"""What three profilers say of network.py, and its time before and after the fix."""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from triton_measured.spec import Experiment, Inputs, Row, errors, median_times_us, profiler


def on_gpu(module: ModuleType) -> tuple[Tensor, list[Any]]:
    x = Inputs("network", torch.bfloat16, "cuda")(module.ROWS, module.WIDTH)
    return x, module.make_layers(x)


def printed_by(command: list[str], folder: Path) -> str:
    child = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=profiler.TIME_OUT_S
    )
    if child.returncode:
        raise RuntimeError(f"{command[0]} failed: {child.stdout[-500:]}{child.stderr[-1000:]}")
    return child.stdout


def by_kernel(module: ModuleType) -> list[Row]:
    """cuBLAS names its kernel after the tile, so the row gets a name that lasts."""
    times = module.with_torch_profiler(partial(module.forward, *on_gpu(module)))
    ours, idle = times.pop("squash_kernel"), times.pop("Idle")
    rows = {"cuBLAS's product": sum(times.values()), "squash_kernel": ours, "Idle": idle}
    return [{"Kernel": name, "µs": round(us)} for name, us in rows.items()]


def by_scope(module: ModuleType) -> list[Row]:
    """In a process of its own: Proton cannot start once torch.profiler has run."""
    with tempfile.TemporaryDirectory() as name:
        printed_by([sys.executable, str(module.__file__), "proton"], Path(name))
        scopes = module.read_proton(Path(name, "network.hatchet"))
    return [
        {"Scope": scope} | {unit: round(n) if n else "" for unit, n in figures.items()}
        for scope, figures in scopes.items()
    ]


NCU = (
    "ncu --clock-control none -k squash_kernel -c 1 "
    "--section SpeedOfLight --section ComputeWorkloadAnalysis"
)


def report(module: ModuleType) -> list[Row]:
    """What the lesson's command prints, from the line on that names the kernel."""
    file = Path(str(module.__file__))
    printed = printed_by([*NCU.split(), sys.executable, file.name], file.parent)
    found = re.search(r"^  squash_kernel .*", printed, re.MULTILINE | re.DOTALL)
    assert found, printed
    return [{"Tool": "ncu", "Printed": found[0]}]


FAULTS = {
    "Uncoalesced": {"BLOCK_ROWS": 2048, "BLOCK_COLS": 1, "num_warps": 4},
    "Spilling": {"BLOCK_ROWS": 256, "BLOCK_COLS": 256, "num_warps": 32},
    "Tiny programs": {"BLOCK_ROWS": 1, "BLOCK_COLS": 64, "num_warps": 1},
}
PROFILED = f"""
import torch, network
x = torch.randn(network.ROWS, network.WIDTH, device="cuda", dtype=torch.bfloat16)
slow = network.make_layers(x)[0]
(good,) = network.mended([slow])
torch.cuda.profiler.start()
network.squash(x, good.mean, good.std)
network.squash(x, slow.mean, slow.std)
for network.TILE in {[*FAULTS.values()]}:
    network.squash(x, good.mean, good.std)
torch.cuda.synchronize()
"""
COUNTERS = {
    "Compute, %": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "Memory, %": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "HBM, %": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "FP64, %": "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "Occupancy, %": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "Sector used, %": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
    "Local stores": "smsp__inst_executed_op_local_st.sum",
}


def by_fault(module: ModuleType) -> list[Row]:
    """The same kernel on the same input, made slow in four ways."""
    launches = profiler.profile(PROFILED, Path(str(module.__file__)).parent, COUNTERS.values())
    return [
        {
            "Kernel": name,
            "µs": round(counters[profiler.DURATION_NS] / 1e3),
            **{column: round(counters[metric]) for column, metric in COUNTERS.items()},
        }
        for name, counters in zip(["Mended", "In fp64", *FAULTS], launches, strict=True)
    ]


def before_and_after(module: ModuleType) -> list[Row]:
    """With no profiler attached."""
    x, slow = on_gpu(module)
    versions = {"As found": slow, "Mended": module.mended(slow)}
    squashes = {name: partial(module.squash, x, *each[0][:2]) for name, each in versions.items()}
    steps = {name: partial(module.forward, x, each) for name, each in versions.items()}
    truth = torch.tanh((x[:1024].double() - slow[0].mean) / slow[0].std)
    squash_us, step_us = median_times_us(squashes), median_times_us(steps)
    return [
        {
            "Network": name,
            "First squash, µs": round(squash_us[name]),
            "GB/s": round(2 * x.nbytes / squash_us[name] / 1e3),
            "Its error": float(f"{errors(squashes[name]()[:1024], truth)[0]:.3g}"),
            "Whole step, µs": round(step_us[name]),
        }
        for name in versions
    ]


times_table = Experiment("network.py", "times", before_and_after)
scopes_table = Experiment("network.py", "scopes", by_scope)
report_table = Experiment("network.py", "report", report)
faults_table = Experiment("network.py", "faults", by_fault)
kernels_table = Experiment("network.py", "kernels", by_kernel)  # last: its profiler stays attached
