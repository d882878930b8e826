import torch
import triton
import triton.language as tl


@triton.jit
def overwrite_kernel(state_ptr, k_ptr, v_ptr, out_ptr, decay, n_rows, n_cols, BLOCK: tl.constexpr):
    head = tl.program_id(0)
    # Update this program's part of the head's state.


def launch(
    state: torch.Tensor, k: torch.Tensor, v: torch.Tensor, decay: float,
    out: torch.Tensor, block: int,
) -> None:  # fmt: skip
    """state and out: [n_heads, n_rows, n_cols], with n_rows <= block. k: [n_heads, n_rows].
    v: [n_heads, n_cols]. All are contiguous fp32."""
    n_heads, n_rows, n_cols = state.shape
    grid = (n_heads,)  # a state may be wider than a block
    overwrite_kernel[grid](state, k, v, out, decay, n_rows, n_cols, BLOCK=block)
