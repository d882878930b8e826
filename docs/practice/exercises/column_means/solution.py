import torch
import triton
import triton.language as tl


@triton.jit
def means_kernel(x_ptr, out_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for top in range(0, n_rows, BLOCK):
        rows = top + tl.arange(0, BLOCK)
        offsets = rows[:, None] * n_cols + cols[None, :]
        inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
        total += tl.sum(tl.load(x_ptr + offsets, mask=inside, other=0.0), axis=0)
    tl.store(out_ptr + cols, total / n_rows, mask=cols < n_cols)


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [n_rows, n_cols]. out: [n_cols]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    means_kernel[(triton.cdiv(n_cols, block),)](x, out, n_rows, n_cols, BLOCK=block)
