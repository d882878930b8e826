import torch
import triton
import triton.language as tl


@triton.jit
def linear_kernel(x_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    # This program's tile of out is the sum of products of tiles along K.


def launch(x: torch.Tensor, w: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [M, K] and w: [N, K], fp16. out: [M, N], fp32. All contiguous."""
    (M, K), N = x.shape, w.shape[0]
    grid = (triton.cdiv(M, block), triton.cdiv(N, block))
    linear_kernel[grid](x, w, out, M, N, K, BLOCK=block)
