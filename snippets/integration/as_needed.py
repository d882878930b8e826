"""A kernel that meets only those layers of PyTorch that a call needs, as every file to copy does.

x: a tensor of fp32, fp16 or bf16, copied first unless it is contiguous. Returns relu(x) ** 2.
"""

import zlib
from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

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


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


@lru_cache
def plan(kernel: Any, n: int) -> Any:
    return prepare(kernel, (triton.cdiv(n, 1024),), n, BLOCK=1024)


def squared_relu_forward(x: Tensor) -> Tensor:
    y = contiguous_like(x)
    plan(forward_kernel, x.numel())(x.contiguous(), y)
    return y


def squared_relu_backward(x: Tensor, dy: Tensor) -> Tensor:
    dx = contiguous_like(x)
    plan(backward_kernel, x.numel())(x.contiguous(), dy.contiguous(), dx)
    return dx


@lru_cache
def prepare(kernel: Any, grid: tuple[int, ...], *numbers: Any, **settings: Any) -> Any:
    """A launch that lacks only its tensors. It keeps what kernel[grid] looks up on every call."""
    rest = *numbers, *(settings[name] for name in kernel.arg_names if name in settings)
    kept: dict[Any, Any] = {}

    def launch(*tensors: Any) -> None:
        device = tensors[0].get_device()
        kinds = device, *[t if t is None else (t.dtype, t.data_ptr() % 16) for t in tensors]
        if (run := kept.get(kinds)) and device == torch.cuda.current_device():
            stream = triton.runtime.driver.active.get_current_stream(device)
            run(*[t if t is None else t.data_ptr() for t in tensors], *rest, stream=stream)
            return
        with torch.cuda.device(device):
            if compiled := kernel[grid](*tensors, *numbers, **settings):  # None if interpreted
                kept[kinds] = compiled[(*grid, 1, 1)]

    return launch


def is_watched(*inputs: Any) -> bool:
    """Whether a tracer or autograd has to see this call. If not, it can skip their layers."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or get_proxy_mode():
        return True
    for x in [x for x in inputs if isinstance(x, Tensor)]:
        if unpack_dual(x).tangent is not None:
            raise NotImplementedError("this kernel has no forward-mode derivative")
        is_plain = type(x) in (Tensor, nn.Parameter) and torch.func.debug_unwrap(x) is x
        if not is_plain or (x.requires_grad and torch.is_grad_enabled()):
            return True
    return False


def operator(function: Any, fake: Any) -> Any:
    """`function`, as a custom operator when it is watched. `fake` gives the results' shapes."""
    name = f"{function.__name__}_{zlib.crc32(__name__.encode())}"
    while hasattr(torch.ops.triton_measured, name):  # never replace another copy's operator
        name += "0"
    op = torch.library.custom_op(f"triton_measured::{name}", function, mutates_args=())
    op.register_fake(fake)
    return lambda *inputs: op(*inputs) if is_watched(*inputs) else function(*inputs)


# region: operators
forward_op = operator(squared_relu_forward, fake=contiguous_like)
backward_op = operator(squared_relu_backward, fake=lambda x, dy: contiguous_like(x))
# endregion


class SquaredReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return forward_op(x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return backward_op(*ctx.saved_tensors, dy)


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def squared_relu(x: Tensor) -> Tensor:
    check_tensor("x", x)
    return SquaredReLU.apply(x) if is_watched(x) else squared_relu_forward(x)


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
