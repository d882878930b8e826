import torch
import triton
import triton.language as tl


@triton.jit
def mix_kernel(results_ptr, rows_ptr, weights_ptr, out_ptr, top_k, n_cols, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    # Fetch these columns of each row that the token has, and store their weighted mean.


def launch(
    results: torch.Tensor, rows: torch.Tensor, weights: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """results: [n_rows, n_cols]. weights: [n_tokens, top_k], positive. out: [n_tokens, n_cols].

    rows: [n_tokens, top_k], int32, each a row of results or −1. The rest are fp32. All contiguous.
    """
    (n_tokens, top_k), n_cols = rows.shape, results.shape[1]
    grid = (n_tokens, triton.cdiv(n_cols, block))
    mix_kernel[grid](results, rows, weights, out, top_k, n_cols, BLOCK=block)
