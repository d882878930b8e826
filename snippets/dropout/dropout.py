"""Dropout that stores no mask: the backward pass draws the same random numbers again from the seed.

x: a tensor of fp32, fp16 or bf16, in any layout. p: the chance of dropping an element, 0 to 1.
Returns a new contiguous tensor, with the kept elements scaled by 1 / (1 - p), as F.dropout does.

The seed is drawn from torch's generator on x's device, so torch.manual_seed, checkpointing and CUDA
graphs work as with F.dropout. Pass a seed, from 0 to 2**63 - 1, only to get the same mask again.
"""

import zlib
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

INTERPRETED = triton.knobs.runtime.interpret
BLOCK = 2048


@triton.jit
def random_bits(seed, block_index, BLOCK: tl.constexpr):
    """32 random bits for each element of a block. One run of Philox makes enough for four."""
    counters = block_index * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    a, b, c, d = tl.randint4x(seed, counters)
    return tl.interleave(tl.interleave(a, c), tl.interleave(b, d)).to(tl.uint32, bitcast=True)


@triton.jit(do_not_specialize=["seed", "threshold"])
def dropout_kernel(
    x_ptr, y_ptr, n, n_cols, row_stride, col_stride, drawn_ptr, seed, threshold, scale,
    CONTIGUOUS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    block_index = tl.program_id(0).to(tl.int64)
    places = block_index * BLOCK + tl.arange(0, BLOCK)
    offsets = places if CONTIGUOUS else places // n_cols * row_stride + places % n_cols * col_stride
    # region: drop
    if drawn_ptr is not None:
        seed = tl.load(drawn_ptr)
    x = tl.load(x_ptr + offsets, mask=places < n).to(tl.float32)
    keep = random_bits(seed, block_index, BLOCK) >= tl.cast(threshold, tl.uint32)
    tl.store(y_ptr + places, x * tl.where(keep, scale, 0.0), mask=places < n)
    # endregion


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def drop(x: Tensor, drawn: Tensor | None, seed: int, p: float) -> Tensor:
    y, n = contiguous_like(x), x.numel()
    if n == 0:
        return y
    x = x if x.ndim == 2 else x.reshape(-1, x.shape[-1] if x.ndim else 1)
    threshold, scale = (int(p * 2**32), 1 / (1 - p)) if p < 1 else (0, 0.0)
    with torch.cuda.device_of(x):
        dropout_kernel[((n + BLOCK - 1) // BLOCK,)](
            x, y, n, x.shape[1], *x.stride(), drawn, seed, threshold, scale,
            CONTIGUOUS=x.is_contiguous(), BLOCK=BLOCK,
        )  # fmt: skip
    return y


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


drop_op = operator(drop, fake=lambda x, *_: contiguous_like(x))


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, drawn: Tensor | None, seed: int, p: float) -> Tensor:
        ctx.save_for_backward(drawn)
        ctx.seed, ctx.p = seed, p
        return drop_op(x, drawn, seed, p)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None, None]:
        return drop_op(dy, *ctx.saved_tensors, ctx.seed, ctx.p), None, None, None


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def dropout(x: Tensor, p: float, seed: int | None = None) -> Tensor:
    check_tensor("x", x)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, but is {p}")
    if seed is not None and not (isinstance(seed, int) and 0 <= seed < 2**63):
        raise ValueError(f"seed must be None or an integer from 0 to 2**63 - 1, but is {seed!r}")
    # region: draw
    drawn = torch.randint(2**63 - 1, (), device=x.device) if seed is None else None
    # endregion
    return (Dropout.apply if is_watched(x) else drop)(x, drawn, seed or 0, float(p))


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.ones(20000, device=device, requires_grad=True)
    y = dropout(x, p=0.25)
    assert not torch.equal(y, dropout(x, p=0.25))
    assert torch.equal(dropout(x, p=0.25, seed=7), dropout(x, p=0.25, seed=7))
    torch.testing.assert_close(y.unique(), torch.nn.functional.dropout(x, 0.25).unique())
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    dropped = (y == 0).float().mean().item()
    assert abs(dropped - 0.25) < 0.02
    print(f"dropout scales as PyTorch does, dropped {dropped:.1%}, and finds its mask again")
