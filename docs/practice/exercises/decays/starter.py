import torch
import triton
import triton.language as tl


@triton.jit
def decays_kernel(g_ptr, out_ptr, n, BLOCK: tl.constexpr):
    chunk, steps = tl.program_id(0), tl.arange(0, BLOCK)
    rows, cols = steps[:, None], steps[None, :]
    g = tl.load(g_ptr + chunk * n + steps, mask=steps < n, other=0.0)
    left = tl.exp(tl.cumsum(g, 0))
    table = left[:, None] / left[None, :] * (rows >= cols)
    tl.store(out_ptr + (chunk * n + rows) * n + cols, table, mask=(rows < n) & (cols < n))


def launch(g: torch.Tensor, out: torch.Tensor, block: int) -> None:
    """g: [n_chunks, n], from -inf to 0. out: [n_chunks, n, n]. Contiguous fp32, and n <= block."""
    n_chunks, n = g.shape
    decays_kernel[(n_chunks,)](g, out, n, BLOCK=block)
