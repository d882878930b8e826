"""WRONG ON PURPOSE: quantizing with a scale that was chosen in advance, and no clamp.

x: [n], contiguous and fp32. Returns the codes, [n] in int8.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
ROUNDER = tl.constexpr(1.5 * 2**23)  # fp32 numbers of this size are one apart


@triton.jit
def quantize_kernel(x_ptr, codes_ptr, n, scale, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    steps = tl.load(x_ptr + offsets, mask=offsets < n) / scale
    # region: fault
    codes = (steps + ROUNDER - ROUNDER).to(tl.int32)
    # endregion
    tl.store(codes_ptr + offsets, codes, mask=offsets < n)


def quantize(x: torch.Tensor, scale: float) -> torch.Tensor:
    codes = torch.empty_like(x, dtype=torch.int8)
    quantize_kernel[(triton.cdiv(len(x), 128),)](x, codes, len(x), scale, 128)
    return codes


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    for values in ([1.0, -3.0, 7.9], [1.0, -3.0, 8.5]):
        codes = quantize(torch.tensor(values, device=device), scale=1 / 16)
        print(values, "comes back as", [code / 16 for code in codes.tolist()])
