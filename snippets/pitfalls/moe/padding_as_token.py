"""WRONG ON PURPOSE: a gather that takes a row of padding for the first token.

It sums the tokens of each strip. x: [T, H] with H a power of two, contiguous and fp32. picks:
[strips, 4], int64, each token * top_k + k, or -1 for padding.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def sum_kernel(x_ptr, picks_ptr, sums_ptr, top_k, H: tl.constexpr, BLOCK: tl.constexpr):
    strip, cols = tl.program_id(0), tl.arange(0, H)
    picks = tl.load(picks_ptr + strip * BLOCK + tl.arange(0, BLOCK))[:, None]
    # region: fault
    tokens = picks // top_k
    is_real = tokens >= 0
    # endregion
    x = tl.load(x_ptr + tokens * H + cols[None, :], mask=is_real, other=0.0)
    tl.store(sums_ptr + strip * H + cols, tl.sum(x, axis=0))


def strip_sums(x: torch.Tensor, picks: torch.Tensor, top_k: int) -> torch.Tensor:
    sums = x.new_empty(picks.shape[0], x.shape[1])
    sum_kernel[(picks.shape[0],)](x, picks, sums, top_k, H=x.shape[1], BLOCK=4)
    return sums


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.tensor([[100.0, 100.0], [1.0, 1.0], [2.0, 2.0]], device=device)
    for top_k in (1, 2):
        picks = torch.tensor([[1 * top_k, 2 * top_k, -1, -1]], device=device)
        print(f"tokens 1 and 2, with top_k = {top_k}:", strip_sums(x, picks, top_k)[0].tolist())
