import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, lengths_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    length = tl.load(lengths_ptr + row)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < length, other=float("-inf"))
    weights = tl.exp(x - tl.max(x))
    y = weights / tl.sum(weights)
    tl.store(out_ptr + row * n_cols + cols, y, mask=cols < n_cols)


def launch(x: torch.Tensor, lengths: torch.Tensor, out: torch.Tensor) -> None:
    """x and out: [n_rows, n_cols], fp32. lengths: [n_rows], int32, from 1 to n_cols.

    All are contiguous. Past a row's length, x may hold anything.
    """
    n_rows, n_cols = x.shape
    block = triton.next_power_of_2(n_cols)
    softmax_kernel[(n_rows,)](x, lengths, out, n_cols, BLOCK=block)
