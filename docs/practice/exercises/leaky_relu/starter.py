import torch
import triton
import triton.language as tl


@triton.jit
def leaky_kernel(x_ptr, out_ptr, n, slope, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    x = tl.load(x_ptr + offsets, mask=inside)
    y = x  # Negative elements should be multiplied by slope.
    tl.store(out_ptr + offsets, y, mask=inside)


def launch(x: torch.Tensor, slope: float, out: torch.Tensor, block: int) -> None:
    """x and out: [n], contiguous fp32."""
    # Choose a grid, and launch leaky_kernel on it.
