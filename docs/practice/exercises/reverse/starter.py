import torch
import triton
import triton.language as tl


@triton.jit
def reverse_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    x = tl.load(x_ptr + offsets, mask=inside)  # So far, this is a copy.
    tl.store(out_ptr + offsets, x, mask=inside)


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x and out: [n], contiguous fp32."""
    n = x.numel()
    reverse_kernel[(triton.cdiv(n, block),)](x, out, n, BLOCK=block)
