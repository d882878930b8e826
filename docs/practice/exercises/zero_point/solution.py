import torch
import triton
import triton.language as tl


@triton.jit
def product_kernel(x_ptr, zeros_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    zeros = tl.load(zeros_ptr + rows, mask=rows < M, other=0)
    total = tl.zeros((BLOCK, BLOCK), tl.int32)
    w_sums = tl.zeros((1, BLOCK), tl.int32)
    for start in range(0, K, BLOCK):
        ks = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + rows * K + ks[None, :], mask=(rows < M) & (ks[None, :] < K), other=0)
        w = tl.load(w_ptr + cols * K + ks[:, None], mask=(cols < N) & (ks[:, None] < K), other=0)
        total += tl.dot(x, w, out_dtype=tl.int32)
        w_sums += tl.sum(w.to(tl.int32), axis=0, keep_dims=True)
    total -= zeros.to(tl.int32) * w_sums
    tl.store(out_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))


def launch(
    x: torch.Tensor, zeros: torch.Tensor, w: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """x: [M, K], zeros: [M] and w: [N, K], int8. out: [M, N], int32. All contiguous."""
    (M, K), N = x.shape, w.shape[0]
    grid = (triton.cdiv(M, block), triton.cdiv(N, block))
    product_kernel[grid](x, zeros, w, out, M, N, K, BLOCK=block)
