"""What this card can do at best, measured the way that kernels are."""

import torch

from triton_measured.bench.timer import median_times_us
from triton_measured.records.schema import Ceilings

COPY_ELEMENTS = 2**28
GEMM_SIZE = 8192


def measure_ceilings() -> Ceilings:
    """Call it first in a new process. After another topic's cases, the copy can run 14% slower."""
    source = torch.randn(COPY_ELEMENTS, dtype=torch.bfloat16, device="cuda")
    target = torch.empty_like(source)
    a, b = torch.randn(2, GEMM_SIZE, GEMM_SIZE, dtype=torch.bfloat16, device="cuda")
    copy_us = median_times_us({"copy": lambda: target.copy_(source)})["copy"]
    gemm_us = median_times_us({"gemm": lambda: a @ b})["gemm"]
    return Ceilings(
        copy_gb_s=round(2 * source.nbytes / copy_us / 1e3, 1),
        gemm_tflop_s=round(2 * GEMM_SIZE**3 / gemm_us / 1e6, 1),
    )
