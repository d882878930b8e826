"""FlashAttention at its smallest: one pass over the keys, rescaling the output as it goes.

q, k, v: [B, H, N, D], contiguous and of one dtype (fp16 or bf16). N is a multiple of 64,
and D is 16, 32, 64 or 128. No mask, and no gradient. attention.py takes the rest.

Most attention kernels call top, total, out and shrink by the names m_i, l_i, acc and alpha.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, N, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    # region: tile
    head_start, q_start = tl.program_id(1) * N * D, tl.program_id(0) * BLOCK
    tile = head_start + tl.arange(0, BLOCK)[:, None] * D + tl.arange(0, D)[None, :]
    q = tl.load(q_ptr + tile + q_start * D)
    # endregion

    # region: loop
    top = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    out = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, N, BLOCK):
        scores = tl.dot(q, tl.load(k_ptr + tile + start * D).T) * scale
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_top[:, None])
        shrink = tl.exp(top - new_top)
        top, total = new_top, total * shrink + tl.sum(weights, axis=1)
        # region: mix
        v = tl.load(v_ptr + tile + start * D)
        out = tl.dot(weights.to(v.dtype), v, out * shrink[:, None])
        # endregion
    tl.store(out_ptr + tile + q_start * D, out / total[:, None])
    # endregion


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


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    check(q, k, v)
    # region: launch
    B, H, N, D = q.shape
    out = torch.empty_like(q)
    with torch.cuda.device_of(q):
        attention_kernel[(N // 64, B * H)](q, k, v, out, N, D**-0.5, D=D, BLOCK=64)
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
