"""A kernel and its backward pass, joined by a torch.autograd.Function.

x: a tensor of fp32, fp16 or bf16, copied first unless it is contiguous. Returns relu(x) ** 2.
"""

from typing import Any

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def forward_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + places, mask=places < n).to(tl.float32)
    tl.store(y_ptr + places, tl.where(x <= 0, 0.0, x * x), mask=places < n)


@triton.jit
def backward_kernel(x_ptr, dy_ptr, dx_ptr, n, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + places, mask=places < n).to(tl.float32)
    dy = tl.load(dy_ptr + places, mask=places < n).to(tl.float32)
    tl.store(dx_ptr + places, tl.where(x <= 0, 0.0, 2 * x * dy), mask=places < n)


class SquaredReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        y, n = torch.empty_like(x), x.numel()
        with torch.cuda.device(x.get_device()):
            forward_kernel[(triton.cdiv(n, 1024),)](x, y, n, BLOCK=1024)
        ctx.save_for_backward(x)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled():  # create_graph=True, and autograd cannot see this kernel
            raise NotImplementedError("squared_relu has no second derivative")
        (x,) = ctx.saved_tensors
        dx, n = torch.empty_like(x), x.numel()
        with torch.cuda.device(x.get_device()):
            backward_kernel[(triton.cdiv(n, 1024),)](x, dy.contiguous(), dx, n, BLOCK=1024)
        return dx


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def squared_relu(x: torch.Tensor) -> torch.Tensor:
    check_tensor("x", x)
    return SquaredReLU.apply(x.contiguous())


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.randn(3000, device=device, requires_grad=True)
    ours, pytorch = squared_relu(x), x.relu().square()
    torch.testing.assert_close(ours, pytorch)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, pytorch)))
    print("squared_relu and its gradient match PyTorch")
