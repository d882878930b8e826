"""What the layer must equal, and Liger Kernel's version of it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from triton_measured.spec import Function


def reference(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    """One expert at a time. A pick that names no expert gives NaN."""
    if x.is_meta:  # only the shape is asked for
        return torch.empty_like(x)
    picks, results = [], []
    for expert, (first, second) in enumerate(zip(gate_up, down, strict=True)):
        picks.append((ids.flatten() == expert).nonzero()[:, 0])
        projected = F.linear(x[picks[-1] // max(ids.shape[1], 1)], first)
        gate, up = projected.tensor_split(2, dim=1)
        results.append(F.linear(F.silu(gate) * up, second))
    by_pick = results[0].new_full((ids.numel(), x.shape[1]), torch.nan)
    by_pick = by_pick.index_put((torch.cat(picks),), torch.cat(results))
    return (by_pick.unflatten(0, ids.shape) * weights[..., None]).sum(1).to(x.dtype)


def liger() -> Function:
    """It is tuned afresh for each case. Left alone, it would keep the first case's winners."""
    from liger_kernel.ops import LigerFusedMoEFunction, fused_moe_kernels

    for kernel in vars(fused_moe_kernels).values():
        if hasattr(kernel, "configs"):
            kernel.cache.clear()

    def layer(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> Any:
        return LigerFusedMoEFunction.apply(x, gate_up, down, ids.int(), weights)

    return layer
