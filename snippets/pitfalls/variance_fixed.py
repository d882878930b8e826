"""The variance of naive_variance.py, put right.

x: a contiguous fp32 matrix whose rows each fit in one block.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def variance_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=0.0)
    mean = tl.sum(x) / n_cols
    centered = tl.where(cols < n_cols, x - mean, 0.0)
    variance = tl.sum(centered * centered) / n_cols
    tl.store(out_ptr + row, variance)


def row_variance(x: torch.Tensor) -> torch.Tensor:
    n_rows, n_cols = x.shape
    out = torch.empty(n_rows, dtype=x.dtype, device=x.device)
    variance_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.tensor([[10000.0, 10001.0]], device=device)
    torch.testing.assert_close(row_variance(x), x.var(-1, correction=0))
    print("It matches PyTorch.")
