import torch
import triton
import triton.language as tl


@triton.jit
def distances_kernel(a_ptr, b_ptr, out_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(a_ptr + rows, mask=rows < n_rows)
    b = tl.load(b_ptr + cols, mask=cols < n_cols)
    tile = tl.abs(a[:, None] - b[None, :])

    offsets = rows[:, None] * n_cols + cols[None, :]
    inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    tl.store(out_ptr + offsets, tile, mask=inside)


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """a: [n_rows]. b: [n_cols]. out: [n_rows, n_cols]. All contiguous fp32."""
    n_rows, n_cols = out.shape
    grid = (triton.cdiv(n_rows, block), triton.cdiv(n_cols, block))
    distances_kernel[grid](a, b, out, n_rows, n_cols, BLOCK=block)
