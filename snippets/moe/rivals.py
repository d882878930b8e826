"""What the layer must equal, and Liger Kernel's version of it."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import triton.testing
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


# Liger's autotuner tries 240 configurations for this layer, which takes minutes. It keeps these 90.
# Its products have tiles of 64 rows, which one warpgroup covers.
def is_kept(kernel: str, config: Any) -> bool:
    if "_dW" in kernel:
        return bool(config.kwargs["BLOCK_K"] == 32)
    return bool(config.num_warps == 4 and config.kwargs.get("BLOCK_H", 512) == 512)


def liger() -> Function:
    """It is tuned afresh for each case. Left alone, it would keep the first case's winners."""
    from liger_kernel.ops import LigerFusedMoEFunction, fused_moe_kernels

    for name, kernel in vars(fused_moe_kernels).items():
        if hasattr(kernel, "configs"):
            kernel.configs = [config for config in kernel.configs if is_kept(name, config)]
            kernel.do_bench = partial(triton.testing.do_bench, warmup=1, rep=5)
            kernel.cache.clear()

    def layer(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> Any:
        return LigerFusedMoEFunction.apply(x, gate_up, down, ids.int(), weights)

    return layer
