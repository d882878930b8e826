import torch
import triton
import triton.language as tl


@triton.jit
def logsumexp_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    # What must be carried from one block to the next?
    for start in range(0, n_cols, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        # This is your only look at these elements.


def launch(x: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """x: [n_rows, n_cols], all finite. out: [n_rows]. Both contiguous fp32."""
    n_rows, n_cols = x.shape
    logsumexp_kernel[(n_rows,)](x, out, n_cols, BLOCK=block)
