import torch
import triton
import triton.language as tl


@triton.jit
def mix_kernel(results_ptr, rows_ptr, weights_ptr, out_ptr, top_k, n_cols, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    kept = 0.0
    for k in range(top_k):
        row = tl.load(rows_ptr + token * top_k + k)
        if row >= 0:
            weight = tl.load(weights_ptr + token * top_k + k)
            total += weight * tl.load(results_ptr + row * n_cols + cols, mask=cols < n_cols)
            kept += weight
    mean = total / tl.where(kept > 0, kept, 1.0)
    tl.store(out_ptr + token * n_cols + cols, mean, mask=cols < n_cols)


def launch(
    results: torch.Tensor, rows: torch.Tensor, weights: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """results: [n_rows, n_cols]. weights: [n_tokens, top_k], positive. out: [n_tokens, n_cols].

    rows: [n_tokens, top_k], int32, each a row of results or −1. The rest are fp32. All contiguous.
    """
    (n_tokens, top_k), n_cols = rows.shape, results.shape[1]
    grid = (n_tokens, triton.cdiv(n_cols, block))
    mix_kernel[grid](results, rows, weights, out, top_k, n_cols, BLOCK=block)
