"""Softmax with a gradient: one row a program in both directions, joined by an autograd.Function.

x: a contiguous tensor (fp32, fp16 or bf16) whose last dimension is at most 16,384.
Returns x.softmax(-1), differentiable once. softmax.py takes any width and layout.
"""

from typing import Any

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
MAX_COLS = 16384  # the backward pass holds two rows in registers


@triton.jit
def softmax_kernel(x_ptr, out_ptr, n_cols, BLOCK: tl.constexpr):
    row_start = tl.program_id(0).to(tl.int64) * n_cols
    cols = tl.arange(0, BLOCK)
    in_row = cols < n_cols
    # region: load
    # Elements past the end hold -inf: it never wins the maximum, and its exponential adds 0.
    x = tl.load(x_ptr + row_start + cols, mask=in_row, other=float("-inf")).to(tl.float32)
    # endregion
    # region: compute
    numerator = tl.exp(x - tl.max(x))
    result = numerator / tl.sum(numerator)
    # endregion
    tl.store(out_ptr + row_start + cols, result, mask=in_row)


@triton.jit
def softmax_backward_kernel(y_ptr, dy_ptr, dx_ptr, n_cols, BLOCK: tl.constexpr):
    row_start = tl.program_id(0).to(tl.int64) * n_cols
    cols = tl.arange(0, BLOCK)
    in_row = cols < n_cols
    y = tl.load(y_ptr + row_start + cols, mask=in_row, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row_start + cols, mask=in_row, other=0.0).to(tl.float32)
    tl.store(dx_ptr + row_start + cols, y * (dy - tl.sum(y * dy)), mask=in_row)


def launch_by_row(kernel: triton.JITFunction, *inputs: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(inputs[0])
    n_cols = out.shape[-1]
    block = triton.next_power_of_2(n_cols)
    warps = min(max(block // 512, 1), 16)
    with torch.cuda.device(out.get_device()):
        kernel[(out.numel() // n_cols,)](*inputs, out, n_cols, BLOCK=block, num_warps=warps)
    return out


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        y = launch_by_row(softmax_kernel, x)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled():  # create_graph=True, and autograd cannot see this kernel
            raise NotImplementedError("softmax has no second derivative")
        (y,) = ctx.saved_tensors
        # Autograd chooses dy's layout. After y.sum() it is a single number with strides of 0.
        return launch_by_row(softmax_backward_kernel, y, dy.contiguous())


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} must be contiguous")


def softmax(x: torch.Tensor) -> torch.Tensor:
    check_tensor("x", x)
    if x.ndim == 0 or not 0 < x.shape[-1] <= MAX_COLS:
        raise ValueError(f"x must have rows of 1 to {MAX_COLS} elements")
    return Softmax.apply(x)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.randn(4, 1000, device=device, requires_grad=True)
    dy = torch.randn_like(x)
    ours, pytorch = (torch.autograd.grad(y, x, dy) for y in (softmax(x), x.softmax(-1)))
    torch.testing.assert_close(ours, pytorch)
    print("softmax's gradient matches PyTorch on 4 rows of 1,000")
