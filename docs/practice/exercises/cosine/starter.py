import torch
import triton
import triton.language as tl


@triton.jit
def cosine_kernel(a_ptr, b_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    a = tl.load(a_ptr + row * n_cols + cols, mask=inside, other=0.0)
    b = tl.load(b_ptr + row * n_cols + cols, mask=inside, other=0.0)

    # Sums in fp16 lose digits, so add in fp32.
    ab = tl.sum((a * b).to(tl.float32))
    aa = tl.sum((a * a).to(tl.float32))
    bb = tl.sum((b * b).to(tl.float32))
    tl.store(out_ptr + row, ab / (tl.sqrt(aa) * tl.sqrt(bb)))


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    """a and b: [n_rows, n_cols], fp16. out: [n_rows], fp32. All contiguous."""
    n_rows, n_cols = a.shape
    cosine_kernel[(n_rows,)](a, b, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
