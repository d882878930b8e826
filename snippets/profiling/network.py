"""A network of two layers that is slower than it should be, and the code that profiles it.

x: a contiguous [rows, width] matrix of under 2**31 elements. mean, std: [width].
`python network.py` checks the answer. Add `torch` or `proton` for a profile, which needs a GPU.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import triton
import triton.language as tl
import triton.profiler as proton
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret
ROWS, WIDTH = 32768, 2048
TILE = {"BLOCK_ROWS": 8, "BLOCK_COLS": 256, "num_warps": 4}
STEPS = 10


@triton.jit
def squash_kernel(
    x_ptr, mean_ptr, std_ptr, out_ptr, n_rows, width,
    BLOCK_ROWS: tl.constexpr, BLOCK_COLS: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    cols = tl.program_id(1) * BLOCK_COLS + tl.arange(0, BLOCK_COLS)
    mask = (rows < n_rows) & (cols < width)
    x = tl.load(x_ptr + rows * width + cols, mask=mask, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + cols, mask=cols < width, other=0.0)
    std = tl.load(std_ptr + cols, mask=cols < width, other=1.0)
    z = (x - mean) / std
    tanh = 2 * tl.sigmoid(2 * z) - 1
    tl.store(out_ptr + rows * width + cols, tanh, mask=mask)


def squash(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """tanh((x - mean) / std), in the dtype of x."""
    n_rows, width = x.shape
    out = torch.empty_like(x)
    grid = triton.cdiv(n_rows, TILE["BLOCK_ROWS"]), triton.cdiv(width, TILE["BLOCK_COLS"])
    squash_kernel[grid](x, mean, std, out, n_rows, width, **TILE)
    return out


class Layer(NamedTuple):
    mean: Tensor
    std: Tensor
    weight: Tensor


def make_layers(x: Tensor) -> list[Layer]:
    """The first layer takes its statistics from a sample of the data."""
    width = x.shape[1]
    std, mean = torch.std_mean(x[:256].double(), dim=0)  # fp64, to keep the sums accurate
    standard = torch.zeros(width, device=x.device), torch.ones(width, device=x.device)
    weights = torch.randn(2, width, width, device=x.device, dtype=x.dtype) / width**0.5
    return [Layer(mean, std, weights[0]), Layer(*standard, weights[1])]


def forward(x: Tensor, layers: list[Layer]) -> Tensor:
    for mean, std, weight in layers:
        x = squash(x, mean, std) @ weight
    return x


def mended(layers: list[Layer]) -> list[Layer]:
    return [Layer(mean.float(), std.float(), weight) for mean, std, weight in layers]


def with_torch_profiler(step: Callable[[], object]) -> dict[str, float]:
    """Microseconds of one step, for each kernel and for the gaps between them."""
    step()  # compile first
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()
    kernels = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    times = dict.fromkeys((kernel.name for kernel in kernels), 0.0)
    for kernel in kernels:
        times[kernel.name] += kernel.time_range.elapsed_us() / STEPS
    span = max(k.time_range.end for k in kernels) - min(k.time_range.start for k in kernels)
    return times | {"Idle": span / STEPS - sum(times.values())}


def with_proton(x: Tensor, layers: list[Layer]) -> None:
    """Writes network.hatchet."""
    forward(x, layers)  # compile first
    proton.start("network")
    for _ in range(STEPS):
        hidden = x
        for i, (mean, std, weight) in enumerate(layers, 1):
            with proton.scope(f"squash {i}", {"bytes": 2 * hidden.nbytes}):
                hidden = squash(hidden, mean, std)
            with proton.scope(f"product {i}", {"flops": 2 * len(hidden) * weight.numel()}):
                hidden = hidden @ weight
    proton.finalize()


def read_proton(file: Path) -> dict[str, dict[str, float]]:
    """Each scope's time and rates. The file is JSON: a tree with kernels under their scopes."""
    root, _devices = json.loads(file.read_text())
    scopes = {}
    for scope in root["children"]:
        ns = sum(kernel["metrics"]["time (ns)"] for kernel in scope["children"])
        scopes[scope["frame"]["name"]] = {
            "µs": ns / 1e3 / STEPS,
            "GB/s": scope["metrics"].get("bytes", 0) / ns,
            "TFLOP/s": scope["metrics"].get("flops", 0) / ns / 1e3,
        }
    return scopes


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("profiler", nargs="?", choices=["torch", "proton"])
    parser.add_argument("--mended", action="store_true")
    options = parser.parse_args()
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    if INTERPRETED and options.profiler:
        raise SystemExit("A profile needs a GPU, and TRITON_INTERPRET unset.")
    if INTERPRETED:
        x = torch.randn(20, 48, dtype=torch.float16)
    else:
        x = torch.randn(ROWS, WIDTH, device="cuda", dtype=torch.bfloat16)
    layers = mended(make_layers(x)) if options.mended else make_layers(x)
    expected = x[:64]
    for mean, std, weight in layers:
        expected = torch.tanh((expected - mean) / std).to(x.dtype) @ weight
    torch.testing.assert_close(forward(x, layers)[:64], expected, atol=0.02, rtol=0.02)
    print("forward matches PyTorch")
    if options.profiler == "torch":
        for name, us in with_torch_profiler(lambda: forward(x, layers)).items():
            print(f"{us:8.0f} µs  {name}")
    if options.profiler == "proton":
        with_proton(x, layers)
        for name, figures in read_proton(Path("network.hatchet")).items():
            print(f"{name:10}", *(f"{n:6.0f} {unit}" for unit, n in figures.items() if n))
