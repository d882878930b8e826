"""WRONG ON PURPOSE: dropout whose programs all draw the same random numbers.

x: a contiguous fp32 vector. The share of elements dropped is about right, so the fault hides.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def dropout_kernel(x_ptr, y_ptr, n, p, seed, BLOCK: tl.constexpr):
    in_block = tl.arange(0, BLOCK)
    places = tl.program_id(0) * BLOCK + in_block
    x = tl.load(x_ptr + places, mask=places < n)
    # region: fault
    keep = tl.rand(seed, in_block) >= p
    # endregion
    tl.store(y_ptr + places, x * tl.where(keep, 1 / (1 - p), 0.0), mask=places < n)


def dropout(x: torch.Tensor, p: float, seed: int) -> torch.Tensor:
    y = torch.empty_like(x)
    dropout_kernel[(triton.cdiv(len(x), 32),)](x, y, len(x), p, seed, BLOCK=32)
    return y


def repeats(x: torch.Tensor) -> torch.Tensor:
    """How many later blocks got the first block's mask. By chance, each has 1 in 2 ** 32."""
    masks = (dropout(x, 0.5, 1) != 0).view(-1, 32)
    return (masks[1:] == masks[0]).all(dim=1).sum().to(x.dtype)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    for block, values in enumerate(dropout(torch.ones(96, device=device), 0.5, 1).view(3, 32)):
        print(f"block {block}:", "".join("#" if value else "." for value in values))
