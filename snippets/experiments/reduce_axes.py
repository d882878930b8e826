"""Three reductions of one tile: along its rows, down its columns, and over a choice of elements.

x: a contiguous fp32 matrix, small enough for one program.
Returns each row's maximum, each column's sum, and the sum of each row's positive elements.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def reduce_kernel(
    x_ptr, maxima_ptr, sums_ptr, positives_ptr, n_rows, n_cols,
    ROWS: tl.constexpr, COLS: tl.constexpr,
):  # fmt: skip
    rows, cols = tl.arange(0, ROWS), tl.arange(0, COLS)
    inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    # region: reduce
    x = tl.load(x_ptr + rows[:, None] * n_cols + cols[None, :], mask=inside, other=0.0)
    sums = tl.sum(x, axis=0)  # [ROWS, COLS] → [COLS]
    positives = tl.sum(tl.where(x > 0, x, 0.0), axis=1)  # [ROWS, COLS] → [ROWS]
    maxima = tl.max(tl.where(inside, x, -float("inf")), axis=1)
    # endregion
    tl.store(sums_ptr + cols, sums, mask=cols < n_cols)
    tl.store(positives_ptr + rows, positives, mask=rows < n_rows)
    tl.store(maxima_ptr + rows, maxima, mask=rows < n_rows)


def reduce(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    n_rows, n_cols = x.shape
    maxima, sums, positives = (torch.empty(n, device=x.device) for n in (n_rows, n_cols, n_rows))
    tile = {"ROWS": triton.next_power_of_2(n_rows), "COLS": triton.next_power_of_2(n_cols)}
    reduce_kernel[(1,)](x, maxima, sums, positives, n_rows, n_cols, **tile)
    return maxima, sums, positives


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.tensor([[1.0, -2.0, 3.0], [-4.0, -5.0, -6.0]], device=device)
    maxima, sums, positives = reduce(x)
    torch.testing.assert_close(maxima, x.amax(1))
    print("x         ", x.tolist())
    print("sums      ", sums.tolist())
    print("positives ", positives.tolist())
    print("maxima    ", maxima.tolist())
