"""WRONG ON PURPOSE: the entropy of each row of logits, as a first draft with two faults."""

import torch
import triton
import triton.language as tl


def reference(logits):
    return torch.special.entr(logits.softmax(-1)).sum(-1)


@triton.jit
def entropy_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    inside = cols < n_cols
    x = tl.load(x_ptr + row * n_cols + cols, mask=inside)
    x = x.to(tl.float32)
    terms = tl.where(inside, tl.exp(x), 0.0)
    total = tl.sum(terms)
    tl.store(out_ptr + row, tl.log(total) - tl.sum(terms * x) / total)


def entropy(logits):
    if logits.ndim != 2 or not logits.is_contiguous():
        raise ValueError("logits must be a contiguous matrix")
    n_rows, n_cols = logits.shape
    out = logits.new_empty(n_rows)
    entropy_kernel[(n_rows,)](logits, out, n_cols, BLOCK=triton.next_power_of_2(n_cols))
    return out


if __name__ == "__main__":
    # region: test
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    logits = torch.randn(8, 1008, device=device)
    torch.testing.assert_close(entropy(logits), reference(logits))
    print("It matches PyTorch.")
    # endregion
