import torch
import triton
import triton.language as tl


@triton.jit
def pick_kernel(log_probs_ptr, labels_ptr, out_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = rows < n_rows
    # Load each row's label, and then the one element that it names.


def launch(log_probs: torch.Tensor, labels: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """log_probs: [n_rows, n_cols], fp32. labels: [n_rows], int64. out: [n_rows], fp32.

    All are contiguous. A label is a column of log_probs, or −100.
    """
    n_rows, n_cols = log_probs.shape
    grid = (triton.cdiv(n_rows, block),)
    pick_kernel[grid](log_probs, labels, out, n_rows, n_cols, BLOCK=block)
