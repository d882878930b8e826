"""Attention in three kernels, which pass all the scores through GPU memory.

q, k, v: [B, H, N, D], contiguous and of one dtype (fp16 or bf16). N is a multiple of 64 up to
16,384, and D is 16, 32, 64 or 128. No mask, and no gradient. attention.py takes the rest.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def scores_kernel(q_ptr, k_ptr, scores_ptr, N, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    head, offsets = tl.program_id(1).to(tl.int64), tl.arange(0, BLOCK)
    queries, dims = head * N + tl.program_id(0) * BLOCK + offsets[:, None], tl.arange(0, D)[None, :]
    q = tl.load(q_ptr + queries * D + dims)
    for start in range(0, N, BLOCK):
        k = tl.load(k_ptr + (head * N + start + offsets[:, None]) * D + dims)
        tl.store(scores_ptr + queries * N + start + offsets[None, :], tl.dot(q, k.T) * scale)


@triton.jit
def softmax_kernel(scores_ptr, weights_ptr, N, BLOCK: tl.constexpr):
    row, keys = tl.program_id(0).to(tl.int64) * N, tl.arange(0, BLOCK)
    scores = tl.load(scores_ptr + row + keys, mask=keys < N, other=-float("inf"))
    weights = tl.exp(scores - tl.max(scores, axis=0))
    tl.store(weights_ptr + row + keys, weights / tl.sum(weights, axis=0), mask=keys < N)


@triton.jit
def mix_kernel(weights_ptr, v_ptr, out_ptr, N, D: tl.constexpr, BLOCK: tl.constexpr):
    head, offsets = tl.program_id(1).to(tl.int64), tl.arange(0, BLOCK)
    queries, dims = head * N + tl.program_id(0) * BLOCK + offsets[:, None], tl.arange(0, D)[None, :]
    out = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, N, BLOCK):
        weights = tl.load(weights_ptr + queries * N + start + offsets[None, :])
        v = tl.load(v_ptr + (head * N + start + offsets[:, None]) * D + dims)
        out = tl.dot(weights, v, out)
    tl.store(out_ptr + queries * D + dims, out)


def check(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> None:
    for name, x in (("q", q), ("k", k), ("v", v)):
        if getattr(x, "dtype", None) not in (torch.float16, torch.bfloat16):
            raise TypeError(f"{name} must be a tensor of fp16 or bf16")
        if INTERPRETED and x.dtype == torch.bfloat16:
            raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
        if not (x.is_cuda or INTERPRETED):
            raise ValueError(f"{name} is on {x.device}: use a GPU, or set TRITON_INTERPRET=1")
        if x.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
        if (x.shape, x.dtype, x.device) != (q.shape, q.dtype, q.device):
            raise ValueError(f"{name} must have the shape, dtype and device of q")
        if not x.is_contiguous():
            raise ValueError(f"{name} must be contiguous")
    if q.ndim != 4 or q.shape[2] % 64 or q.shape[3] not in (16, 32, 64, 128):
        raise ValueError("q must be [B, H, a multiple of 64, one of 16, 32, 64 and 128]")
    if not 0 < q.numel() < 2**31 or q.shape[0] * q.shape[1] >= 2**16:
        raise ValueError("q must have 1 to 2**31 - 1 elements, in fewer than 2**16 heads")
    if q.shape[2] > 16384:
        raise ValueError("q must have 16,384 tokens at most, since a row of scores is one block")


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    check(q, k, v)
    # region: launch
    B, H, N, D = q.shape
    scores = torch.empty((B, H, N, N), dtype=torch.float32, device=q.device)
    weights = torch.empty_like(scores, dtype=q.dtype)
    out = torch.empty_like(q)
    with torch.cuda.device_of(q):
        scores_kernel[(N // 64, B * H)](q, k, scores, N, D**-0.5, D=D, BLOCK=64)
        softmax_kernel[(B * H * N,)](scores, weights, N, BLOCK=triton.next_power_of_2(N))
        mix_kernel[(N // 64, B * H)](weights, v, out, N, D=D, BLOCK=64)
    # endregion
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    qkv = torch.randn(3, 1, 1, 128, 32, device="cpu" if INTERPRETED else "cuda").half()
    pytorch = torch.nn.functional.scaled_dot_product_attention(*qkv.float())
    torch.testing.assert_close(attention(*qkv).float(), pytorch, rtol=2e-3, atol=1e-3)
    print("attention matches PyTorch on 128 tokens")
