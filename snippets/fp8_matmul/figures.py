"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType
from typing import Any

import torch

from triton_measured.spec import (
    TARGETS,
    Inputs,
    Recording,
    Row,
    compiling_for,
    product_loop,
    resources,
    variants,
)

from .spec import E4M3, E5M2, FAST, sized


def six_tiles(module: ModuleType) -> None:
    module.fp8_matmul(*sized(8, 12, 8)(Inputs("picture", E4M3, "cpu")), block=4)


scales_picture = Recording("fp8_tiles.py", "scales", "interpreted", variants(six_tiles))


def formats(_: ModuleType) -> list[Row]:
    return [
        {
            "Format": name,
            "Step above 1": f"1/{round(1 / info.eps)}",
            "Largest": f"{info.max:,.0f}" if info.max < 1e5 else f"{info.max:.1e}",
            "Smallest above 0": f"{info.tiny * info.eps:.2g}",
        }
        for name, dtype in (("e4m3", E4M3), ("e5m2", E5M2), ("bf16", torch.bfloat16))
        for info in [torch.finfo(dtype)]
    ]


def rounding(module: ModuleType) -> list[Row]:
    """The error of a typical row, which the error of the whole tensor would hide."""
    normal = torch.randn(64, 1024, generator=torch.Generator().manual_seed(0))
    samples = {"Around 1": normal, "Around 0.001": normal / 1000}
    for factor in (1000, 100_000):
        samples[f"One row {factor:,} times the rest"] = torch.cat([normal[:1] * factor, normal[1:]])

    def lost(x: torch.Tensor, rounded: torch.Tensor, scale: Any = 1.0) -> float:
        by_row = (rounded.float() * scale - x).norm(dim=1) / x.norm(dim=1)
        return round(100 * float(by_row[1:].mean()), 1)

    return [
        {
            "Values": name,
            "No scale, %": lost(x, x.to(E4M3)),
            "Tensor scale, %": lost(x, *module.quantize(x)),
            "Row scales, %": lost(x, *module.quantize(x, 1)),
        }
        for name, x in samples.items()
    ]


def loops(module: ModuleType) -> list[Row]:
    """What each way of summing costs one thread, in registers and in one turn of the loop."""
    a, one = torch.empty(8192, 8192, dtype=E4M3), torch.ones(())
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.fp8_matmul(a, a.T, one, one, **FAST)
        module.fp8_matmul(a, a.T, one, one)
    return [
        {
            "Tensor cores sum": name,
            "fp32 additions a step": sum("FADD" in text for text in product_loop(kernel)),
            "Registers": resources(kernel).registers,
            "Spilled bytes": resources(kernel).spilled_bytes,
            "Shared KiB": resources(kernel).shared_bytes // 1024,
        }
        for name, kernel in zip(("all of K", "128 at a time"), kernels, strict=True)
    ]


format_table = Recording("fp8_matmul.py", "formats", "interpreted", formats)
rounding_error = Recording("fp8_matmul.py", "rounding", "interpreted", rounding)
step_loops = Recording("fp8_tiles.py", "loops", "compiled", loops)
tuned_loops = Recording("fp8_matmul.py", "loops", "compiled", loops)
