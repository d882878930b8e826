"""WRONG ON PURPOSE: attention's gradient for q, with softmax's backward pass applied tile by tile.

q, d_out: [16, 16]. k, v: [N, 16], with N a multiple of 16. All contiguous and fp32. The scores are
not scaled.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def dq_kernel(q_ptr, k_ptr, v_ptr, out_ptr, d_out_ptr, lse_ptr, dq_ptr, N, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)
    tile = offsets[:, None] * SIZE + offsets[None, :]
    q, d_out, lse = tl.load(q_ptr + tile), tl.load(d_out_ptr + tile), tl.load(lse_ptr + offsets)
    dq = tl.zeros((SIZE, SIZE), tl.float32)
    # region: loop
    for start in range(0, N, SIZE):
        k, v = tl.load(k_ptr + start * SIZE + tile), tl.load(v_ptr + start * SIZE + tile)
        weights = tl.exp(tl.dot(q, k.T, input_precision="ieee") - lse[:, None])
        d_weights = tl.dot(d_out, v.T, input_precision="ieee")
        # region: fault
        delta = tl.sum(weights * d_weights, axis=1)
        # endregion
        dq = tl.dot(weights * (d_weights - delta[:, None]), k, dq, input_precision="ieee")
    # endregion
    tl.store(dq_ptr + tile, dq)


def gradient(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, d_out: torch.Tensor
) -> torch.Tensor:
    scores, dq = q @ k.T, torch.empty_like(q)
    out, lse = scores.softmax(1) @ v, scores.logsumexp(1)  # as a forward pass would leave them
    dq_kernel[(1,)](q, k, v, out, d_out, lse, dq, len(k), SIZE=16)
    return dq


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    device = "cpu" if INTERPRETED else "cuda"
    for n_keys in (16, 32):
        q, k, v, d_out = (torch.randn(n, 16).to(device) / 2 for n in (16, n_keys, n_keys, 16))
        (right,) = torch.autograd.grad((q.requires_grad_() @ k.T).softmax(1) @ v, q, d_out)
        error = (gradient(q.detach(), k, v, d_out) - right).norm() / right.norm()
        print(f"{n_keys} keys: dq is off by {error:.0%}")
