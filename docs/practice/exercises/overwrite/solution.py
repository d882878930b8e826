import torch
import triton
import triton.language as tl


@triton.jit
def overwrite_kernel(state_ptr, k_ptr, v_ptr, out_ptr, decay, n_rows, n_cols, BLOCK: tl.constexpr):
    head, rows = tl.program_id(0), tl.arange(0, BLOCK)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    cells = (head * n_rows + rows[:, None]) * n_cols + cols[None, :]
    inside = (rows[:, None] < n_rows) & (cols[None, :] < n_cols)
    k = tl.load(k_ptr + head * n_rows + rows, mask=rows < n_rows, other=0.0)
    v = tl.load(v_ptr + head * n_cols + cols, mask=cols < n_cols, other=0.0)
    state = decay * tl.load(state_ptr + cells, mask=inside, other=0.0)
    error = v - tl.sum(k[:, None] * state, 0)
    tl.store(out_ptr + cells, state + k[:, None] * error[None, :], mask=inside)


def launch(
    state: torch.Tensor, k: torch.Tensor, v: torch.Tensor, decay: float,
    out: torch.Tensor, block: int,
) -> None:  # fmt: skip
    """state and out: [n_heads, n_rows, n_cols], with n_rows <= block. k: [n_heads, n_rows].
    v: [n_heads, n_cols]. All are contiguous fp32."""
    n_heads, n_rows, n_cols = state.shape
    grid = n_heads, triton.cdiv(n_cols, block)
    overwrite_kernel[grid](state, k, v, out, decay, n_rows, n_cols, BLOCK=block)
