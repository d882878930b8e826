import torch
import triton
import triton.language as tl


@triton.jit
def bias_kernel(
    x_ptr, bias_ptr, out_ptr, n_rows, n_cols,
    # The kernel will need to know more than this.
    BLOCK: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (rows < n_rows) & (cols < n_cols)
    x = tl.load(x_ptr + rows * n_cols + cols, mask=inside)
    bias = tl.load(bias_ptr + cols, mask=cols < n_cols)
    targets = out_ptr + rows * n_cols + cols
    tl.store(targets, x + bias, mask=inside)


def launch(x: torch.Tensor, bias: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x and out: [n_rows, n_cols]. bias: [n_cols]. All fp32, and any may be a view."""
    n_rows, n_cols = x.shape
    grid = (triton.cdiv(n_rows, block), triton.cdiv(n_cols, block))
    bias_kernel[grid](x, bias, out, n_rows, n_cols, BLOCK=block)
