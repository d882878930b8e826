"""The maximum, mean and variance of each row: three reductions that each need their own filler.

x: a contiguous fp32 matrix of finite values, with rows of 1 to 32,768 elements.
Returns three vectors. The variance divides by the row's length. No gradient.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def statistics_kernel(x_ptr, max_ptr, mean_ptr, var_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    # region: mean
    in_row = cols < n_cols
    x = tl.load(x_ptr + row * n_cols + cols, mask=in_row, other=0.0)
    mean = tl.sum(x) / n_cols
    # endregion
    # region: maximum
    largest = tl.max(tl.where(in_row, x, float("-inf")))
    # endregion
    # region: variance
    deviation = tl.where(in_row, x - mean, 0.0)
    variance = tl.sum(deviation * deviation) / n_cols
    # endregion
    tl.store(max_ptr + row, largest)
    tl.store(mean_ptr + row, mean)
    tl.store(var_ptr + row, variance)


def statistics(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    if x.dtype != torch.float32 or not x.is_contiguous():
        raise ValueError("x must be contiguous and fp32")
    n_rows, n_cols = x.shape
    largest, mean, variance = (
        torch.empty(n_rows, dtype=x.dtype, device=x.device) for _ in range(3)
    )
    block = triton.next_power_of_2(n_cols)
    with torch.cuda.device_of(x):
        statistics_kernel[(n_rows,)](x, largest, mean, variance, n_cols, BLOCK=block)
    return largest, mean, variance


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.tensor([[-5.0, -2.0, -8.0]], device=device)
    print("the row:", x[0].tolist())
    expected = {"maximum": x.max(), "mean": x.mean(), "variance": x.var(correction=0)}
    for (name, right), found in zip(expected.items(), statistics(x), strict=True):
        print(f"{name:9}{found.item():5.1f}   PyTorch {right.item():5.1f}")
