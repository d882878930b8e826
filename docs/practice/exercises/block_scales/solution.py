import torch
import triton
import triton.language as tl


@triton.jit
def product_kernel(x_ptr, scales_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    n_blocks = tl.cdiv(K, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(n_blocks):
        ks = step * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + rows * K + ks[None, :], mask=(rows < M) & (ks[None, :] < K), other=0)
        w = tl.load(w_ptr + cols * K + ks[:, None], mask=(cols < N) & (ks[:, None] < K), other=0)
        scales = tl.load(scales_ptr + rows * n_blocks + step, mask=rows < M, other=0.0)
        total += tl.dot(x, w, out_dtype=tl.int32).to(tl.float32) * scales
    tl.store(out_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))


def launch(
    x: torch.Tensor, scales: torch.Tensor, w: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """x: [M, K] and w: [N, K], int8. scales: [M, cdiv(K, block)] and out: [M, N], fp32."""
    (M, K), N = x.shape, w.shape[0]
    grid = (triton.cdiv(M, block), triton.cdiv(N, block))
    product_kernel[grid](x, scales, w, out, M, N, K, BLOCK=block)
