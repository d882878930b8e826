"""A linear layer in int8, where each block of 128 values in a row of x has a scale of its own.

x: [M, K] in fp32, fp16 or bf16, with K a multiple of 128. codes: [N, K] in int8, and scales: [N]
in fp32, as from `quantize` in int8_linear.py. All are contiguous, finite and under 2**31 elements,
which is not checked. Returns F.linear of the two rounded matrices, in x's dtype. No gradient.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
TINY = tl.constexpr(2.0**-126)  # the least scale, so that a block of zeros is not divided by zero
ROUNDER = tl.constexpr(1.5 * 2**23)  # fp32 numbers of this size are one apart


@triton.jit
def quantize_kernel(x_ptr, codes_ptr, scales_ptr, M, K, ROWS: tl.constexpr, BLOCK_K: tl.constexpr):
    """The scales are [K / BLOCK_K, M], so that those of one step along K lie side by side."""
    rows, step = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1)
    places = rows * K + step * BLOCK_K + tl.arange(0, BLOCK_K)
    x = tl.load(x_ptr + places, mask=rows < M).to(tl.float32)
    scales = tl.maximum(tl.max(tl.abs(x), axis=1, keep_dims=True) * (1 / 127), TINY)
    steps = tl.clamp(x * tl.div_rn(1.0, scales), -127.0, 127.0)
    tl.store(codes_ptr + places, (steps + ROUNDER - ROUNDER).to(tl.int8), mask=rows < M)
    tl.store(scales_ptr + step * M + rows, scales, mask=rows < M)


@triton.jit
def product_kernel(
    x_ptr, w_ptr, x_scales_ptr, w_scales_ptr, out_ptr, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    # region: product
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(K // BLOCK_K):
        ks = step * BLOCK_K + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + rows * K + ks[None, :], mask=rows < M)
        w = tl.load(w_ptr + cols * K + ks[:, None], mask=cols < N)
        # region: rescale
        x_scales = tl.load(x_scales_ptr + step * M + rows, mask=rows < M)
        total += tl.dot(x, w, out_dtype=tl.int32).to(tl.float32) * x_scales
        # endregion
    total *= tl.load(w_scales_ptr + cols, mask=cols < N)
    tl.store(out_ptr + rows * N + cols, total, mask=(rows < M) & (cols < N))
    # endregion


def int8_linear(x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    (M, K), N = x.shape, len(codes)
    x_codes, x_scales, out = codes.new_empty(M, K), scales.new_empty(K // 128, M), x.new_empty(M, N)
    quantize_kernel[(triton.cdiv(M, 32), K // 128)](x, x_codes, x_scales, M, K, 32, 128)
    product_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 128))](
        x_codes, codes, x_scales, scales, out, M, N, K, 64, 128, 128, num_warps=4, num_stages=3
    )
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, scales = torch.randn(20, 384, device=device), torch.rand(72, device=device) / 1000
    codes = torch.randint(-127, 128, (72, 384), dtype=torch.int8, device=device)
    blocks = x.view(-1, 128)
    x_scales = blocks.abs().amax(1, keepdim=True) * (1 / 127)
    rounded = ((blocks * x_scales.reciprocal()).round().double() * x_scales).view_as(x)
    expected = rounded @ (codes.double() * scales[:, None]).T
    torch.testing.assert_close(int8_linear(x, codes, scales), expected.float())
    print("int8_linear matches PyTorch with a scale for each 128 values of x")
