"""The mixture-of-experts layer in PyTorch's own operations, with no wait for the GPU."""

import torch
import torch.nn.functional as F
from torch import Tensor


def sort(ids: Tensor, n_experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pick in each row, the row of each pick, and where each group ends."""
    experts, picks = ids.flatten().int().sort()
    every_expert = torch.arange(n_experts, dtype=torch.int32, device=ids.device)
    ends = torch.searchsorted(experts, every_expert, right=True, out_int32=True)
    rows = torch.empty_like(picks).scatter_(0, picks, torch.arange(len(picks), device=ids.device))
    return picks, rows, ends


def grouped(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    picks, rows, ends = sort(ids, len(down))
    gathered = x[picks // ids.shape[1]]
    gate, up = torch._grouped_mm(gathered, gate_up.mT, offs=ends).chunk(2, dim=1)
    hidden = F.silu(gate) * up
    results = torch._grouped_mm(hidden, down.mT, offs=ends)
    return (results[rows.view_as(ids)] * weights[..., None]).sum(1)
