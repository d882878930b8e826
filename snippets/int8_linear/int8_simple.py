"""A linear layer in int8: one kernel quantizes the rows of x, and a second multiplies and rescales.

x: [M, K] in fp32, fp16 or bf16, with K up to 16,384. codes: [N, K] in int8, and scales: [N] in
fp32, as from `quantize` in int8_linear.py. All are contiguous, finite and under 2**31 elements.
Returns F.linear of the two rounded matrices, in x's dtype. No gradient. int8_linear.py takes any
layout, and is tuned.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
# region: constants
TINY = tl.constexpr(2.0**-126)  # the least scale, so that a row of zeros is not divided by zero
ROUNDER = tl.constexpr(1.5 * 2**23)  # fp32 numbers of this size are one apart
# endregion


@triton.jit
def quantize_kernel(x_ptr, codes_ptr, scales_ptr, K, BLOCK: tl.constexpr):
    row, ks = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * K + ks, mask=ks < K, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(x), axis=0) * (1 / 127), TINY)
    steps = tl.clamp(x * tl.div_rn(1.0, scale), -127.0, 127.0)
    tl.store(codes_ptr + row * K + ks, (steps + ROUNDER - ROUNDER).to(tl.int8), mask=ks < K)
    tl.store(scales_ptr + row, scale)


@triton.jit
def product_kernel(x_ptr, w_ptr, x_scales_ptr, w_scales_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
    tile, tiles_n = tl.program_id(0), tl.cdiv(N, BLOCK)
    rows = tile // tiles_n * BLOCK + tl.arange(0, BLOCK)[:, None]
    cols = tile % tiles_n * BLOCK + tl.arange(0, BLOCK)[None, :]
    # region: product
    total = tl.zeros((BLOCK, BLOCK), tl.int32)
    for start in range(0, K, BLOCK):
        ks = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + rows * K + ks[None, :], mask=(rows < M) & (ks[None, :] < K), other=0)
        w = tl.load(w_ptr + cols * K + ks[:, None], mask=(cols < N) & (ks[:, None] < K), other=0)
        total = tl.dot(x, w, total, out_dtype=tl.int32)
    y = total.to(tl.float32) * tl.load(w_scales_ptr + cols, mask=cols < N)
    y *= tl.load(x_scales_ptr + rows, mask=rows < M)
    tl.store(out_ptr + rows * N + cols, y, mask=(rows < M) & (cols < N))
    # endregion


def check_tensor(name: str, tensor: torch.Tensor, x: torch.Tensor, *dtypes: torch.dtype) -> None:
    if getattr(tensor, "dtype", None) not in dtypes:
        raise TypeError(f"{name} must be a tensor of {' or '.join(map(str, dtypes))}")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if tensor.device != x.device:
        raise ValueError(f"{name} is on {tensor.device}, but x is on {x.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} must be contiguous")


def int8_linear(
    x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor, block: int = 128
) -> torch.Tensor:
    check_tensor("x", x, x, torch.float32, torch.float16, torch.bfloat16)
    check_tensor("codes", codes, x, torch.int8)
    check_tensor("scales", scales, x, torch.float32)
    if x.ndim != 2 or codes.shape[1:] != x.shape[1:] or scales.shape != codes.shape[:1]:
        raise ValueError("x, codes and scales must be [M, K], [N, K] and [N]")
    (M, K), N = x.shape, len(codes)
    if min(M, N, K) == 0 or K > 16384 or max(M * K, N * K, M * N) >= 2**31:
        raise ValueError("x, codes and the result need 1 to 2**31 - 1 elements, and K <= 16,384")

    x_codes, x_scales, out = codes.new_empty(M, K), scales.new_empty(M), x.new_empty(M, N)
    with torch.cuda.device_of(x):
        quantize_kernel[(M,)](x, x_codes, x_scales, K, triton.next_power_of_2(K), num_warps=8)
        product_kernel[(triton.cdiv(M, block) * triton.cdiv(N, block),)](
            x_codes, codes, x_scales, scales, out, M, N, K, block, num_warps=8, num_stages=3
        )
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, scales = torch.randn(20, 300, device=device), torch.rand(72, device=device) / 1000
    codes = torch.randint(-127, 128, (72, 300), dtype=torch.int8, device=device)
    x_scales = x.abs().amax(1, keepdim=True) * (1 / 127)
    rounded = (x * x_scales.reciprocal()).round().double() * x_scales
    expected = rounded @ (codes.double() * scales[:, None]).T
    torch.testing.assert_close(int8_linear(x, codes, scales), expected.float())
    print("int8_linear matches PyTorch on the rounded matrices")
