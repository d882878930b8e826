import torch
import triton
import triton.language as tl


@triton.jit
def linear_kernel(x_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        ks = start + tl.arange(0, BLOCK)
        x_inside = (rows < M) & (ks[None, :] < K)
        w_inside = (ks[:, None] < K) & (cols < N)
        x = tl.load(x_ptr + rows * K + ks[None, :], mask=x_inside, other=0.0)
        w = tl.load(w_ptr + cols * K + ks[:, None], mask=w_inside, other=0.0)
        total += tl.dot(x, w)
    tl.store(out_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))


def launch(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [M, K] and w: [N, K], fp16. out: [M, N], fp32. All contiguous."""
    (M, K), N = x.shape, w.shape[0]
    grid = (triton.cdiv(M, block), triton.cdiv(N, block))
    linear_kernel[grid](x, w, out, M, N, K, BLOCK=block)
