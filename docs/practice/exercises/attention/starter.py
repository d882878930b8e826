import torch
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, n_queries, n_keys, scale,
    D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    dims = tl.arange(0, D)[None, :]
    q = tl.load(q_ptr + rows * D + dims, mask=rows < n_queries, other=0.0)

    # For each query: the top score, the sum of weights, the weighted values.
    for start in range(0, n_keys, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        real = keys < n_keys
        k = tl.load(k_ptr + keys[:, None] * D + dims, mask=real[:, None], other=0.0)
        v = tl.load(v_ptr + keys[:, None] * D + dims, mask=real[:, None], other=0.0)
        # q, k and v all have the shape [BLOCK, D].


def launch(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """q: [n_queries, d]. k and v: [n_keys, d]. All fp16. out: [n_queries, d], fp32.

    All are contiguous. d is 16 or 32, and at most block.
    """
    (n_queries, d), n_keys = q.shape, k.shape[0]
    grid = (triton.cdiv(n_queries, block),)
    attention_kernel[grid](q, k, v, out, n_queries, n_keys, d**-0.5, D=d, BLOCK=block)
