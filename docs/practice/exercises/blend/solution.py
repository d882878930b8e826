import torch
import triton
import triton.language as tl


@triton.jit
def blend_kernel(a_ptr, b_ptr, out_ptr, n, weight, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    a_ptr += start
    b_ptr += start
    out_ptr += start

    places = tl.arange(0, BLOCK)
    inside = start + places < n
    a = tl.load(a_ptr + places, mask=inside)
    b = tl.load(b_ptr + places, mask=inside)
    tl.store(out_ptr + places, a + weight * (b - a), mask=inside)


def launch(a: torch.Tensor, b: torch.Tensor, weight: float, out: torch.Tensor, block: int) -> None:
    """a, b and out: [n], contiguous fp32."""
    n = a.numel()
    blend_kernel[(triton.cdiv(n, block),)](a, b, out, n, weight, BLOCK=block)
