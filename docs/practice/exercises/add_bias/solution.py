import torch
import triton
import triton.language as tl


@triton.jit
def bias_kernel(
    x_ptr, bias_ptr, out_ptr, n_rows, n_cols,
    x_row_stride, x_col_stride, bias_stride, out_row_stride, out_col_stride,
    BLOCK: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (rows < n_rows) & (cols < n_cols)
    x = tl.load(x_ptr + rows * x_row_stride + cols * x_col_stride, mask=inside)
    bias = tl.load(bias_ptr + cols * bias_stride, mask=cols < n_cols)
    targets = out_ptr + rows * out_row_stride + cols * out_col_stride
    tl.store(targets, x + bias, mask=inside)


def launch(x: torch.Tensor, bias: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x and out: [n_rows, n_cols]. bias: [n_cols]. All fp32, and any may be a view."""
    n_rows, n_cols = x.shape
    grid = (triton.cdiv(n_rows, block), triton.cdiv(n_cols, block))
    strides = (*x.stride(), *bias.stride(), *out.stride())
    bias_kernel[grid](x, bias, out, n_rows, n_cols, *strides, BLOCK=block)
