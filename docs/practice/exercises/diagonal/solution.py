import torch
import triton
import triton.language as tl


@triton.jit
def diagonal_kernel(x_ptr, out_ptr, n, row_stride, col_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    x = tl.load(x_ptr + i * row_stride + i * col_stride, mask=inside)
    tl.store(out_ptr + i, x, mask=inside)


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: an fp32 matrix, any view. out: [min(x.shape)], contiguous."""
    n = min(x.shape)
    grid = (triton.cdiv(n, block),)
    diagonal_kernel[grid](x, out, n, x.stride(0), x.stride(1), BLOCK=block)
