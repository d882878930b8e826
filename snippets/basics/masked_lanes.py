"""What is in a masked element? The kernel loads a short vector, and stores the whole block.

x: a contiguous vector of 1 to 32,768 elements. Returns it padded to a power of two with the
filler. With a filler of None the padding is undefined. No gradient.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def pad_kernel(x_ptr, out_ptr, n, FILLER: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=FILLER)
    tl.store(out_ptr + offsets, x)  # out has room for every element


def pad(x: torch.Tensor, filler: float | None) -> torch.Tensor:
    if x.ndim != 1 or not x.is_contiguous():
        raise ValueError("x must be a contiguous vector")
    out = torch.empty(triton.next_power_of_2(len(x)), dtype=x.dtype, device=x.device)
    with torch.cuda.device_of(x):
        pad_kernel[(1,)](x, out, len(x), FILLER=filler, BLOCK=len(out))
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.arange(1.0, 9.0, device=device)[:5]
    for filler in (9.0, float("-inf"), None):  # check: allow undefined in this file
        print(f"other={filler!s:5}", pad(x, filler).tolist())
