"""WRONG ON PURPOSE: a row maximum that uses its masked elements without saying what they hold.

x: a contiguous fp32 matrix. The result is defined only when the width is a power of two.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def max_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    # region: fault
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols)
    # endregion
    tl.store(out_ptr + row, tl.max(x))


def row_max(x: torch.Tensor) -> torch.Tensor:
    n_rows, n_cols = x.shape
    out = torch.empty(n_rows, dtype=x.dtype, device=x.device)
    max_kernel[(n_rows,)](x, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    for row in ([-5.0, -4.0], [-5.0, -4.0, -6.0]):
        x = torch.tensor([row], device=device)
        print(f"the maximum of {row!s:18} is {row_max(x).item():4}; PyTorch {x.max().item():4}")
