import torch
import triton
import triton.language as tl


@triton.jit
def count_kernel(labels_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    labels = tl.load(labels_ptr + offsets, mask=inside)
    tl.atomic_add(out_ptr + labels, 1, mask=inside, sem="relaxed")


def launch(labels: torch.Tensor, n_bins: int, out: torch.Tensor, block: int) -> None:
    """labels: [n], int32, from 0 to n_bins − 1. out: [n_bins], int32, all zeros."""
    n = labels.numel()
    count_kernel[(triton.cdiv(n, block),)](labels, out, n, BLOCK=block)
