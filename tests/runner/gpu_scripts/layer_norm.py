"""Written for a GPU, with the launch inside a torch.autograd.Function."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def forward_kernel(X, Y, W, B, Rstd, stride, N, eps, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * stride + cols, mask=cols < N, other=0.0).to(tl.float32)
    centered = tl.where(cols < N, x - tl.sum(x, axis=0) / N, 0.0)
    rstd = 1 / tl.sqrt(tl.sum(centered * centered, axis=0) / N + eps)
    tl.store(Rstd + row, rstd)
    w, b = tl.load(W + cols, mask=cols < N), tl.load(B + cols, mask=cols < N)
    tl.store(Y + row * stride + cols, centered * rstd * w + b, mask=cols < N)


class Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps):
        y, rows = torch.empty_like(x), x.reshape(-1, x.shape[-1])
        M, N = rows.shape
        rstd = torch.empty((M,), dtype=torch.float32, device=x.device)
        ctx.block = min(65536 // x.element_size(), triton.next_power_of_2(N))
        forward_kernel[(M,)](
            rows, y, weight, bias, rstd, rows.stride(0), N, eps, BLOCK=ctx.block, num_ctas=1
        )
        ctx.save_for_backward(x, weight, rstd)
        return y


weight, bias = (torch.rand(100, dtype=torch.half, device="cuda", requires_grad=True) for _ in "wb")
x = 3 + 0.25 * torch.randn((2, 5, 100), dtype=torch.float16, device="cuda")
x.requires_grad_(True)
y = Normalize.apply(x, weight, bias, 1e-5)
print(torch.allclose(y, F.layer_norm(x, (100,), weight, bias, 1e-5), atol=1e-2, rtol=0))
print(y.requires_grad, y.device)
