"""Linear attention with decay, a chunk of tokens at a time: the core of Mamba-2.

q, k, v: contiguous [B, T, H, D] of one dtype (fp32, fp16 or bf16), with at most 2**30 elements. D
is 16, 32, 64 or 128, and T a multiple of `chunk`. g: [B, T, H], the logarithm of the decay, finite
and at most 0. Each head's state S starts from zero, and each token does S = exp(g) * S + outer(k,
v) and out = q @ S. No gradient.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def dot(a, b, total=None):
    return tl.dot(a, b, total, input_precision="ieee")


@triton.jit
def chunked_kernel(
    q_ptr, k_ptr, v_ptr, g_ptr, out_ptr, n_tokens, n_heads,
    D: tl.constexpr, BLOCK: tl.constexpr, CHUNK: tl.constexpr,
):  # fmt: skip
    sequence, head = tl.program_id(0) // n_heads, tl.program_id(0) % n_heads
    dims, cols = tl.arange(0, D), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    steps = tl.arange(0, CHUNK)
    # region: loop
    state = tl.zeros((D, BLOCK), tl.float32)
    for first in range(0, n_tokens, CHUNK):
        rows = (sequence * n_tokens + first + steps) * n_heads + head
        q = tl.load(q_ptr + rows[:, None] * D + dims)
        k = tl.load(k_ptr + rows[:, None] * D + dims)
        v = tl.load(v_ptr + rows[:, None] * D + cols)
        g = tl.load(g_ptr + rows).to(tl.float32)

        log, whole = tl.cumsum(g, 0), tl.sum(g)
        scores = dot(q, k.T) * tl.exp(log[:, None] - log[None, :])
        scores = tl.where(steps[:, None] >= steps[None, :], scores, 0.0)
        out = dot(q, state.to(q.dtype)) * tl.exp(log)[:, None]  # from earlier chunks
        out = dot(scores.to(v.dtype), v, out)  # from this one
        tl.store(out_ptr + rows[:, None] * D + cols, out)

        faded = v * tl.exp(whole - log)[:, None]
        state = dot(k.T, faded.to(v.dtype), state * tl.exp(whole))
    # endregion


def check_tensor(name: str, tensor: Tensor, q: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.device != q.device:
        raise ValueError(f"{name} is on {tensor.device}, but q is on {q.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
    if not tensor.is_contiguous() or not 0 < tensor.numel() <= 2**30:
        raise ValueError(f"{name} must be contiguous, with 1 to 2**30 elements")


def linear_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor, chunk: int = 64) -> Tensor:
    for name, tensor in {"q": q, "k": k, "v": v, "g": g}.items():
        check_tensor(name, tensor, q)
    if q.ndim != 4 or q.shape[3] not in (16, 32, 64, 128):
        raise ValueError("q must be [B, T, H, D], where D is 16, 32, 64 or 128")
    if not (q.shape == k.shape == v.shape and q.dtype == k.dtype == v.dtype):
        raise ValueError("q, k and v must have the same shape and dtype")
    if g.shape != q.shape[:3]:
        raise ValueError("g must be [B, T, H]")
    if chunk not in (16, 32, 64, 128) or q.shape[1] % chunk:
        raise ValueError(f"chunk must be 16, 32, 64 or 128 and divide q's length, but is {chunk}")
    out, (batch, n_tokens, n_heads, width) = torch.empty_like(v), q.shape
    block = min(width, 64)
    if q.dtype == torch.float32:  # no tensor cores, and tiles of twice the bytes
        block, chunk = 16, 16
    with torch.cuda.device_of(q):
        chunked_kernel[batch * n_heads, width // block](
            q, k, v, g, out, n_tokens, n_heads, D=width, BLOCK=block, CHUNK=chunk, num_stages=2
        )
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 48, 1, 16, device=device)
    g = -0.2 * torch.rand(1, 48, 1, device=device)
    log = g.flatten().cumsum(0)
    scores = (q[0, :, 0] @ k[0, :, 0].T * (log[:, None] - log[None, :]).exp()).tril()
    out = linear_attention(q, k, v, g, chunk=16)
    torch.testing.assert_close(out[0, :, 0], scores @ v[0, :, 0], rtol=1e-4, atol=1e-4)
    print("three chunks match PyTorch's 48 × 48 matrix of scores")
