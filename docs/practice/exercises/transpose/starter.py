import torch
import triton
import triton.language as tl


@triton.jit
def transpose_kernel(x_ptr, out_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (rows < n_rows) & (cols < n_cols)
    tile = tl.load(x_ptr + rows * n_cols + cols, mask=inside)
    tl.store(out_ptr + cols * n_cols + rows, tile, mask=inside)


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [n_rows, n_cols]. out: [n_cols, n_rows]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    grid = [triton.cdiv(size, block) for size in out.shape]
    transpose_kernel[tuple(grid)](x, out, n_rows, n_cols, BLOCK=block)
