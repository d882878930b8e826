import torch
import triton
import triton.language as tl


@triton.jit
def shares_kernel(x_ptr, total_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    x = tl.load(x_ptr + offsets, mask=inside, other=0.0)
    tl.atomic_add(total_ptr, tl.sum(x))

    tl.debug_barrier()  # Wait until everyone has added their part.
    tl.store(out_ptr + offsets, x / tl.load(total_ptr), mask=inside)


def launch(x: torch.Tensor, total: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x and out: [n], contiguous fp32. total: [1], a zero, yours to work in."""
    n = x.numel()
    grid = (triton.cdiv(n, block),)
    shares_kernel[grid](x, total, out, n, BLOCK=block)
