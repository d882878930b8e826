import torch
import triton
import triton.language as tl


@triton.jit
def copy_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    # Which elements are this program's? Which of those exist?
    # Load them, and store them.
    pass


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x and out: [n], contiguous fp32."""
    n = x.numel()
    grid = (triton.cdiv(n, block),)
    copy_kernel[grid](x, out, n, BLOCK=block)
