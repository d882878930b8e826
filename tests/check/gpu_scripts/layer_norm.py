"""Written for a GPU: a layer norm in a module, whose backward pass sums under a lock."""

import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.libdevice import rsqrt


@triton.jit
def standardized(x_ptr, at, inside, width, eps):
    x = tl.load(x_ptr + at, mask=inside, other=0.0).to(tl.float32)
    centered = tl.where(inside, x - tl.sum(x) / width, 0.0)
    scale = rsqrt(tl.sum(centered * centered) / width + eps.to(tl.float32))
    return centered * scale, scale


@triton.jit
def forward_kernel(x_ptr, w_ptr, y_ptr, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    unit, _ = standardized(x_ptr, at, inside, width, eps)
    tl.store(y_ptr + at, unit * tl.load(w_ptr + columns, mask=inside), mask=inside)


@triton.jit
def backward_kernel(x_ptr, w_ptr, dy_ptr, dx_ptr, dw_ptr, locks, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    unit, scale = standardized(x_ptr, at, inside, width, eps)
    dy = tl.load(dy_ptr + at, mask=inside, other=0.0).to(tl.float32)
    g = dy * tl.load(w_ptr + columns, mask=inside, other=0.0)
    tl.store(dx_ptr + at, scale * (g - (unit * tl.sum(unit * g) + tl.sum(g)) / width), mask=inside)

    group = tl.program_id(0) % 8
    part_ptr = dw_ptr + group * width + columns
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    tl.store(part_ptr, tl.load(part_ptr, mask=inside) + dy * unit, mask=inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


class Normalize(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        y, (rows, width) = torch.empty_like(x), x.shape
        with torch.cuda.device(x.device):
            forward_kernel[(rows,)](x, weight, y, width, 1e-5, triton.next_power_of_2(width))
        return y

    @staticmethod
    def backward(context, dy):
        x, weight = context.saved_tensors
        assert dy.device.type == "cuda"
        dx, (rows, width) = torch.empty_like(x), x.shape
        parts = torch.zeros(8, width, device=dy.device)
        locks = torch.zeros(8, dtype=torch.int32, device="cuda")
        block = triton.next_power_of_2(width)
        backward_kernel[(rows,)](x, weight, dy, dx, parts, locks, width, 1e-5, block, num_warps=8)
        return dx, parts.sum(0).to(weight.dtype)


rows, width = map(int, sys.argv[1:] or (40, 1008))
theirs = torch.nn.LayerNorm(width, bias=False).to("cuda")
random = torch.Generator(device="cuda").manual_seed(0)
x, dy = torch.randn(2, rows, width, device="cuda", generator=random)
inputs = x.requires_grad_(), theirs.weight
ours, expected = Normalize.apply(*inputs), theirs(x)
assert torch.allclose(ours, expected, atol=1e-4)
gradients = [torch.autograd.grad(y, inputs, dy) for y in (ours, expected)]
torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
print("the end")
