"""The gated delta rule, one token after another.

q, k, v: contiguous [B, T, H, D] of one dtype (fp32, fp16 or bf16), with at most 2**30 elements. D
is 16, 32, 64 or 128. g, the logarithm of the decay, and beta: [B, T, H]. The state starts from
zero, and the scale is D ** -0.5. Returns the output, and the final state in fp32. No gradient.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def recurrent_kernel(
    q_ptr, k_ptr, v_ptr, g_ptr, beta_ptr, out_ptr, final_ptr, n_tokens, n_heads, scale,
    D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    sequence, head = tl.program_id(0) // n_heads, tl.program_id(0) % n_heads
    dims, cols = tl.arange(0, D), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    state = tl.zeros((D, BLOCK), tl.float32)
    for token in range(n_tokens):
        row = (sequence * n_tokens + token) * n_heads + head
        q = tl.load(q_ptr + row * D + dims).to(tl.float32)
        k = tl.load(k_ptr + row * D + dims).to(tl.float32)
        v = tl.load(v_ptr + row * D + cols).to(tl.float32)
        g, beta = tl.load(g_ptr + row).to(tl.float32), tl.load(beta_ptr + row)
        # region: step
        state *= tl.exp(g)
        error = v - tl.sum(k[:, None] * state, 0)
        state += k[:, None] * (beta * error)[None, :]
        out = scale * tl.sum(q[:, None] * state, 0)
        # endregion
        tl.store(out_ptr + row * D + cols, out)
    tl.store(final_ptr + (tl.program_id(0).to(tl.int64) * D + dims[:, None]) * D + cols, state)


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


def gated_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    for name, tensor in {"q": q, "k": k, "v": v, "g": g, "beta": beta}.items():
        check_tensor(name, tensor, q)
    if q.ndim != 4 or q.shape[3] not in (16, 32, 64, 128):
        raise ValueError("q must be [B, T, H, D], where D is 16, 32, 64 or 128")
    if not (q.shape == k.shape == v.shape and q.dtype == k.dtype == v.dtype):
        raise ValueError("q, k and v must have the same shape and dtype")
    if not g.shape == beta.shape == q.shape[:3]:
        raise ValueError("g and beta must be [B, T, H]")
    out, (batch, n_tokens, n_heads, width) = torch.empty_like(v), q.shape
    final = q.new_empty(batch, n_heads, width, width, dtype=torch.float32)
    with torch.cuda.device_of(q):
        recurrent_kernel[batch * n_heads, width // 16](
            q, k, v, g, beta, out, final, n_tokens, n_heads, width**-0.5,
            D=width, BLOCK=16, num_warps=1,
        )  # fmt: skip
    return out, final


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    keys = torch.eye(16, device=device)[[0, 1, 0]].view(1, 3, 1, 16)
    values = torch.tensor([8.0, 4.0, 1.0], device=device).view(1, 3, 1, 1).repeat(1, 1, 1, 16)
    halve, beta = torch.full((1, 3, 1), 0.5, device=device).log(), keys.sum(3)
    found = gated_delta_rule(4 * keys, keys, values, halve, beta)[0][0, :, 0, 0]  # scale is 1/4
    torch.testing.assert_close(found, torch.tensor([8.0, 4.0, 1.0], device=device))
    print("8, 4 and 1 under the keys a, b and a read back as", *(f"{x:.0f}" for x in found))
