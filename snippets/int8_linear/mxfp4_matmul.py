"""A product in the microscaling format MXFP4, with `tl.dot_scaled`.

to_mxfp4 takes a finite [R, K]. It returns codes: [R, K / 2], two to a byte, and scales:
[R, K / 32], both in uint8. mxfp4_matmul takes those of x: [M, K] and of w: [N, K], and returns
x @ w.T in fp32. M, N and K must be multiples of 128, which is not checked.

Blackwell has tensor cores for this format, but for them the file has only been compiled. On an
H100, where it has run, Triton unpacks both operands to bf16. Triton 3.6 cannot interpret it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret
# What the low three bits of a code mean. The fourth is the sign.
LEVELS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


@triton.jit
def mxfp4_kernel(x_ptr, x_scales_ptr, w_ptr, w_scales_ptr, out_ptr, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    # region: loop
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(K // BLOCK):
        pairs = step * (BLOCK // 2) + tl.arange(0, BLOCK // 2)
        blocks = step * (BLOCK // 32) + tl.arange(0, BLOCK // 32)
        x = tl.load(x_ptr + rows * (K // 2) + pairs)
        w = tl.load(w_ptr + cols * (K // 2) + pairs)
        x_scales = tl.load(x_scales_ptr + rows * (K // 32) + blocks)
        w_scales = tl.load(w_scales_ptr + cols * (K // 32) + blocks)
        total = tl.dot_scaled(x, x_scales, "e2m1", w.T, w_scales, "e2m1", total)
    # endregion
    tl.store(out_ptr + rows * N + cols.T, total)


def to_mxfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    blocks = x.float().unflatten(1, (-1, 32))
    # The power of two that puts a block's largest value between 4 and 8.
    exponents = (blocks.abs().amax(2, keepdim=True).log2().floor() - 2).clamp(min=-127)
    scaled, levels = (blocks / exponents.exp2()).flatten(1), blocks.new_tensor(LEVELS)
    codes = torch.bucketize(scaled.abs(), (levels[:-1] + levels[1:]) / 2) + 8 * (scaled < 0)
    return (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), (exponents[..., 0] + 127).byte()


def from_mxfp4(codes: Tensor, scales: Tensor) -> Tensor:
    levels = torch.tensor([*LEVELS, *(-level for level in LEVELS)], device=codes.device)
    values = levels[torch.stack([codes % 16, codes // 16], dim=2).flatten(1).long()]
    return values * (scales - 127.0).exp2().repeat_interleave(32, dim=1)


def mxfp4_matmul(x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor) -> Tensor:
    if torch.version.hip:
        raise ValueError("x must be on an NVIDIA card: Triton 3.6 cannot compile this for an MI300")
    M, N, K = len(x), len(w), 2 * x.shape[1]
    out = x.new_empty(M, N, dtype=torch.float32)
    mxfp4_kernel[(M // 128, N // 128)](x, x_scales, w, w_scales, out, N, K, 128, num_warps=8)
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, w = (to_mxfp4(torch.randn(rows, 256, device=device)) for rows in (128, 256))
    torch.testing.assert_close(mxfp4_matmul(*x, *w), from_mxfp4(*x) @ from_mxfp4(*w).T)
    print("mxfp4_matmul matches PyTorch on the rounded matrices")
