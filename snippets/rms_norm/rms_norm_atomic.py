"""RMSNorm with one program for each row in both directions, and atomics for the weight gradient.

x: a contiguous matrix (fp32, fp16 or bf16) of up to 8,192 columns. weight: a contiguous vector in
any of those. Returns F.rms_norm(x, weight.shape, weight, eps). The weight gradient's last digits
change from run to run. rms_norm.py is faster, repeatable, and takes any width and layout.
"""

from typing import Any

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def rms_norm_kernel(x_ptr, weight_ptr, y_ptr, rstd_ptr, n_cols, eps, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + cols, mask=cols < n_cols).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x) / n_cols + eps)
    tl.store(y_ptr + row * n_cols + cols, x * rstd * weight, mask=cols < n_cols)
    tl.store(rstd_ptr + row, rstd)


@triton.jit
def rms_norm_backward_kernel(
    x_ptr, weight_ptr, rstd_ptr, dy_ptr, dx_ptr, d_weight_ptr, n_cols, BLOCK: tl.constexpr
):
    row, cols = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n_cols + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * n_cols + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + cols, mask=cols < n_cols, other=0.0).to(tl.float32)
    rstd = tl.load(rstd_ptr + row)
    normed, d_normed = x * rstd, dy * weight
    dx = (d_normed - normed * (tl.sum(d_normed * normed) / n_cols)) * rstd
    tl.store(dx_ptr + row * n_cols + cols, dx, mask=cols < n_cols)
    # region: atomic
    tl.atomic_add(d_weight_ptr + cols, dy * normed, mask=cols < n_cols, sem="relaxed")
    # endregion


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
        (n_rows, n_cols), y = x.shape, torch.empty_like(x)
        rstd = torch.empty(n_rows, dtype=torch.float32, device=x.device)
        block = triton.next_power_of_2(n_cols)
        with torch.cuda.device(x.get_device()):
            rms_norm_kernel[(n_rows,)](x, weight, y, rstd, n_cols, eps, BLOCK=block, num_warps=8)
        ctx.save_for_backward(x, weight, rstd)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        if torch.is_grad_enabled():  # create_graph=True, and autograd cannot see this kernel
            raise NotImplementedError("rms_norm has no second derivative")
        x, weight, rstd = ctx.saved_tensors
        (n_rows, n_cols), dx = x.shape, torch.empty_like(x)
        d_weight = torch.zeros_like(weight, dtype=torch.float32)
        with torch.cuda.device(x.get_device()):
            rms_norm_backward_kernel[(n_rows,)](
                x, weight, rstd, dy.contiguous(), dx, d_weight, n_cols,
                BLOCK=triton.next_power_of_2(n_cols), num_warps=8,
            )  # fmt: skip
        return dx, d_weight.to(weight.dtype), None


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} must be contiguous")


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    check_tensor("x", x)
    check_tensor("weight", weight)
    if x.ndim != 2 or not 0 < x.shape[1] <= 8192:
        raise ValueError(f"x must be a matrix of 1 to 8,192 columns, but is {tuple(x.shape)}")
    if (weight.shape, weight.device) != (x.shape[1:], x.device):
        raise ValueError("weight must have the shape and device of a row of x")
    return RMSNorm.apply(x, weight, eps)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.randn(20, 300, device=device, requires_grad=True)
    weight = torch.randn(300, device=device, requires_grad=True)
    ours, pytorch = rms_norm(x, weight), torch.nn.functional.rms_norm(x, [300], weight, 1e-6)
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(y, (x, weight), x.cos()) for y in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    print("rms_norm and its gradients match PyTorch")
