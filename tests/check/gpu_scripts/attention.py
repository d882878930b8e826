"""Written for a GPU: causal attention in bf16, through descriptors where the card has TMA."""

import sys

import torch
import triton
import triton.language as tl

if not torch.cuda.is_available():
    sys.exit("This needs a GPU.")
if "--no-allocator" not in sys.argv:
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
TILE = 64 if torch.cuda.get_device_capability() >= (9, 0) else 32


@triton.jit
def attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, length, scale, TILE: tl.constexpr):
    head, first = tl.program_id(1) * length * 64, tl.program_id(0) * TILE
    keys = tl.make_tensor_descriptor(k_ptr + head, [length, 64], [64, 1], [TILE, 64])
    values = tl.make_tensor_descriptor(v_ptr + head, [length, 64], [64, 1], [TILE, 64])
    rows = first + tl.arange(0, TILE)[:, None]
    at = head + rows * 64 + tl.arange(0, 64)[None, :]
    q = tl.load(q_ptr + at, mask=rows < length, other=0.0)
    peak, mass = tl.full((TILE, 1), -1e30, tl.float32), tl.zeros((TILE, 1), tl.float32)
    mixed = tl.zeros((TILE, 64), tl.float32)
    for start in range(0, min(first + TILE, length), TILE):
        scores = tl.dot(q, keys.load([start, 0]).T) * scale
        scores = tl.where(start + tl.arange(0, TILE)[None, :] <= rows, scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        weights, fading = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        mass = mass * fading + tl.sum(weights, 1, keep_dims=True)
        mixed = tl.dot(weights.to(q.dtype), values.load([start, 0]), mixed * fading)
        peak = new_peak
    tl.store(out_ptr + at, mixed / mass, mask=rows < length)


with torch.device("cuda"):
    q, k, v = torch.randn(3, 2, 200, 64, dtype=torch.bfloat16)
out = torch.empty_like(q)
attention_kernel[(triton.cdiv(200, TILE), 2)](q, k, v, out, 200, 64**-0.5, TILE)
expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
torch.testing.assert_close(out, expected, atol=2e-2, rtol=2e-2)
