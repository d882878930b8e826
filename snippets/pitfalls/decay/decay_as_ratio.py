"""WRONG ON PURPOSE: one chunk of linear attention, with each decay as a ratio of two products.

q, k, v: contiguous fp32 [T, D], where T and D are powers of two from 16. g: [T], the log decay.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def dot(a, b):
    return tl.dot(a, b, input_precision="ieee")


@triton.jit
def chunk_kernel(q_ptr, k_ptr, v_ptr, g_ptr, out_ptr, T: tl.constexpr, D: tl.constexpr):
    steps = tl.arange(0, T)
    tile = steps[:, None] * D + tl.arange(0, D)[None, :]
    q, k, v = tl.load(q_ptr + tile), tl.load(k_ptr + tile), tl.load(v_ptr + tile)
    log = tl.cumsum(tl.load(g_ptr + steps), 0)
    # region: fault
    from_start = tl.exp(log)[:, None]
    scores = dot(q * from_start, (k / from_start).T)
    # endregion
    scores = tl.where(steps[:, None] >= steps[None, :], scores, 0.0)
    tl.store(out_ptr + tile, dot(scores, v))


def one_chunk(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(v)
    chunk_kernel[(1,)](q, k, v, g, out, *q.shape)
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.full((64, 16), 0.25, device=device)
    for decay in (0.9, 0.5, 0.2):
        out = one_chunk(x, x, x, torch.full((64,), decay, device=device).log())
        print(f"with a decay of {decay}, the last output is {out[-1, 0].item():.3f}")
