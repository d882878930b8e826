"""A kernel as a PyTorch operator that torch.compile leaves closed: torch.library.custom_op.

x: a tensor of fp32, fp16 or bf16, copied first unless it is contiguous. Returns relu(x) ** 2.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch.autograd.forward_ad import unpack_dual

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


def unused(name: str) -> str:
    """To register a name again would replace the operator of another copy of this file."""
    while hasattr(torch.ops.triton_measured, name):
        name += "_again"
    return f"triton_measured::{name}"


# region: operator
@torch.library.custom_op(unused("closed_squared_relu"), mutates_args=())
def forward_op(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    y, n = torch.empty_like(x), x.numel()
    with torch.cuda.device_of(x):
        forward_kernel[(triton.cdiv(n, 1024),)](x, y, n, BLOCK=1024)
    return y


# endregion
@torch.library.custom_op(unused("closed_squared_relu_backward"), mutates_args=())
def backward_op(x: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
    x, dy = x.contiguous(), dy.contiguous()
    dx, n = torch.empty_like(x), x.numel()
    with torch.cuda.device_of(x):
        backward_kernel[(triton.cdiv(n, 1024),)](x, dy, dx, n, BLOCK=1024)
    return dx


# region: fake
@forward_op.register_fake
def output_of(x: torch.Tensor, *_: Any) -> torch.Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


# endregion
backward_op.register_fake(output_of)


# region: autograd
def keep_input(ctx: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def backward(ctx: Any, dy: torch.Tensor) -> torch.Tensor:
    return backward_op(*ctx.saved_tensors, dy)


forward_op.register_autograd(backward, setup_context=keep_input)
# endregion


def check_tensor(name: str, tensor: torch.Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def squared_relu(x: torch.Tensor) -> torch.Tensor:
    check_tensor("x", x)
    if unpack_dual(x).tangent is not None:
        raise NotImplementedError("squared_relu has no forward-mode derivative")  # or it would be 0
    return forward_op(x)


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
    # region: opcheck
    for test, outcome in torch.library.opcheck(forward_op, (x,)).items():
        print(f"{test}: {outcome}")
    # endregion
