import torch
import triton
import triton.language as tl


@triton.jit
def means_kernel(x_ptr, out_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    # Walk down these columns, BLOCK rows at a time.


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [n_rows, n_cols]. out: [n_cols]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    means_kernel[(triton.cdiv(n_cols, block),)](x, out, n_rows, n_cols, BLOCK=block)
