import torch
import triton
import triton.language as tl


@triton.jit
def range_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    x = tl.load(x_ptr + row * n_cols + cols, mask=inside, other=float("-inf"))
    largest = tl.max(x)
    smallest = tl.min(tl.where(inside, x, float("inf")))
    tl.store(out_ptr + row, largest - smallest)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    """x: [n_rows, n_cols]. out: [n_rows]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    range_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
