"""WRONG ON PURPOSE: sliding-window attention, where a query's first tile may be wholly hidden.

q, k, v: [N, 16], contiguous and fp32, with N a multiple of 16. Each query sees itself and the
`window - 1` keys before it.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def window_kernel(q_ptr, k_ptr, v_ptr, out_ptr, window, D: tl.constexpr, BLOCK: tl.constexpr):
    q_start, offsets = tl.program_id(0) * BLOCK, tl.arange(0, BLOCK)
    tile = offsets[:, None] * D + tl.arange(0, D)[None, :]
    q = tl.load(q_ptr + q_start * D + tile)
    total, out = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    # region: loop
    # region: fault
    top = tl.full((BLOCK,), -float("inf"), tl.float32)
    # endregion
    for start in range(0, q_start + BLOCK, BLOCK):
        k, v = tl.load(k_ptr + start * D + tile), tl.load(v_ptr + start * D + tile)
        scores = tl.dot(q, k.T, input_precision="ieee") / D**0.5
        behind = (q_start + offsets[:, None]) - (start + offsets[None, :])
        scores = tl.where((behind >= 0) & (behind < window), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        # region: fault
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        # endregion
        top, total = new_top, total * shrink + tl.sum(weights, axis=1)
        out = tl.dot(weights, v, out * shrink[:, None], input_precision="ieee")
    # endregion
    tl.store(out_ptr + q_start * D + tile, out / total[:, None])


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, window: int) -> torch.Tensor:
    out = torch.empty_like(q)
    window_kernel[(len(q) // 16,)](q, k, v, out, window, D=16, BLOCK=16)
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    x = torch.ones(32, 16, device="cpu" if INTERPRETED else "cuda")
    for window in (32, 12):
        spoiled = attention(x, x, x, window)[:, 0].isnan().nonzero().flatten().tolist()
        print(f"32 tokens, a window of {window}. Queries that give NaN: {spoiled}")
