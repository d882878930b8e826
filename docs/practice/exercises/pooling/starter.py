import torch
import triton
import triton.language as tl


@triton.jit
def pool_kernel(scores_ptr, v_ptr, out_ptr, n, D: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    dims = tl.arange(0, D)
    top = float("-inf")
    total = 0.0
    pooled = tl.zeros((D,), tl.float32)
    for start in range(0, n, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        real = keys < n
        scores = tl.load(scores_ptr + row * n + keys, mask=real, other=float("-inf"))
        tile = keys[:, None] * D + dims[None, :]
        v = tl.load(v_ptr + tile, mask=real[:, None], other=0.0)

        new_top = tl.maximum(top, tl.max(scores))
        weights = tl.exp(scores - new_top)
        total = total * tl.exp(top - new_top) + tl.sum(weights)
        top = new_top
        pooled = pooled * tl.exp(top - new_top) + tl.sum(weights[:, None] * v, axis=0)
    tl.store(out_ptr + row * D + dims, pooled / total)


def launch(scores: torch.Tensor, v: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """scores: [n_rows, n]. v: [n, d]. out: [n_rows, d]. All contiguous fp32.

    d is a power of two, and at most block.
    """
    n_rows, n = scores.shape
    pool_kernel[(n_rows,)](scores, v, out, n, D=v.shape[1], BLOCK=block)
