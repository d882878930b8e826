"""Tables that are measured on the GPU, beyond the timed cases."""

import inspect
import re
from functools import partial
from types import ModuleType

import torch

from triton_measured.spec import (
    Experiment,
    Row,
    compiled,
    load_library,
    median_times_us,
)

from .spec import HERE


def gate(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(x) * y


def emitted_by_torch_compile(module: ModuleType) -> list[Row]:
    from torch._inductor.utils import run_and_get_code

    x, y = (torch.randn(10**8, dtype=torch.bfloat16, device="cuda") for _ in range(2))
    fused = compiled(gate)()
    result, files = run_and_get_code(fused, x, y)
    truth = gate(x[-9999:].double(), y[-9999:].double())
    torch.testing.assert_close(result[-9999:], truth.bfloat16())
    kernels = re.findall(r"@triton\.jit\s+def triton_.*?(?=''')", "\n".join(files), re.DOTALL)
    times = median_times_us({"eager": partial(gate, x, y), "fused": partial(fused, x, y)}, 15)
    return [
        {
            "Function": "gate",
            "Python": inspect.getsource(gate),
            "Triton": "\n".join(kernels),
            "Kernels": len(kernels),
            "Elements": x.numel(),
            "PyTorch µs": round(times["eager"], 1),
            "torch.compile µs": round(times["fused"], 1),
        }
    ]


def card(module: ModuleType) -> list[Row]:
    found = torch.cuda.get_device_properties(0)
    properties = {
        "SMs": found.multi_processor_count,
        "Threads in a warp": found.warp_size,
        "Warps on an SM": found.max_threads_per_multi_processor // found.warp_size,
        "Registers on an SM, KiB": found.regs_per_multiprocessor * 4 // 2**10,  # type: ignore[attr-defined]
        "Shared memory on an SM, KiB": found.shared_memory_per_multiprocessor // 2**10,
        "L2, MiB": found.L2_cache_size // 2**20,
        "HBM, GiB": round(found.total_memory / 2**30),
    }
    return [{"Property": name, "Value": value} for name, value in properties.items()]


def stride_against_bandwidth(module: ModuleType) -> list[Row]:
    n, strides = 2**25, (1, 2, 4, 8, 16, 32)
    memory = torch.randn(n * strides[-1], device="cuda")
    views = {str(stride): memory[: n * stride : stride] for stride in strides}
    assert all(torch.equal(module.pack(view), view) for view in views.values())
    times = median_times_us({k: partial(module.pack, view) for k, view in views.items()}, 15)
    return [
        {"Stride": int(stride), "µs": round(us, 1), "Useful GB/s": round(8 * n / us / 1e3)}
        for stride, us in times.items()
    ]


def warps_against_bandwidth(module: ModuleType) -> list[Row]:
    copy = partial(load_library(HERE / "probes.cu").launch, "copy_with_warps")
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    x, out = torch.randn(2, 2**26, device="cuda")
    calls = {str(k): partial(copy, x, out, len(x), k * sms) for k in (4, 8, 16, 32, 64)}
    for call in calls.values():
        out.zero_()
        call()
        assert torch.equal(out, x)
    return [
        {"Warps on each SM": int(warps), "GB/s": round(2 * x.nbytes / us / 1e3)}
        for warps, us in median_times_us(calls, 15).items()
    ]


def bank_conflicts(module: ModuleType) -> list[Row]:
    read = partial(load_library(HERE / "probes.cu").launch, "read_banks")
    n = torch.cuda.get_device_properties(0).multi_processor_count * 4096
    out, lanes = torch.empty(n, device="cuda"), torch.arange(n, device="cuda") % 32
    calls = {str(stride): partial(read, out, n, stride) for stride in (1, 2, 4, 8, 16, 32, 33)}
    for stride, call in calls.items():
        call()
        assert torch.equal(out, lanes * int(stride) * 1024.0)
    times = median_times_us(calls, 10)
    return [
        {"Stride": int(stride), "µs": round(us, 1), "Slow-down": round(us / times["1"], 1)}
        for stride, us in times.items()
    ]


torch_compile_table = Experiment("scale.py", "torch-compile", emitted_by_torch_compile)
card_table = Experiment("pack_strided.py", "card", card)
stride_table = Experiment("pack_strided.py", "stride", stride_against_bandwidth)
occupancy_table = Experiment("pack_strided.py", "occupancy", warps_against_bandwidth)
banks_table = Experiment("pack_strided.py", "banks", bank_conflicts)
