import torch
import triton
import triton.language as tl


@triton.jit
def logsumexp_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    top = float("-inf")
    total = 0.0
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=float("-inf"))
        new_top = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
        top = new_top
    tl.store(out_ptr + row, top + tl.log(total))


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [n_rows, n_cols], all finite. out: [n_rows]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    logsumexp_kernel[(n_rows,)](x, out, n_cols, BLOCK=block)
