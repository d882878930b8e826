"""Rotary position embeddings (RoPE): turn pairs of features by an angle set by the position.

x: [B, H, S, D] of fp32, fp16 or bf16, in any layout. cos, sin: tables [P, R / 2] with R <= D, in
any of those dtypes. positions: integers [B, S], each a row of the tables. Feature i pairs with
feature i + R / 2, as in Llama, or with interleaved=True feature 2i with 2i + 1. Features from R on
are copied. Returns a new contiguous tensor, computed in fp32 and differentiable in x.

A position outside 0 to P - 1 turns its token's rotated features into NaN.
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
def rotary_kernel(
    x_ptr, cos_ptr, sin_ptr, positions_ptr, y_ptr,
    x_strides, cos_strides, sin_strides, positions_strides, n_heads, n_tokens, n_positions,
    D: tl.constexpr, PAIRS: tl.constexpr, INTERLEAVED: tl.constexpr, INVERSE: tl.constexpr,
    BLOCK_TOKENS: tl.constexpr, BLOCK_PAIRS: tl.constexpr, BLOCK_REST: tl.constexpr,
):  # fmt: skip
    # One grid axis, because only the first may hold more than 65,535 programs.
    blocks = tl.cdiv(n_tokens, BLOCK_TOKENS)
    batch_head = tl.program_id(0) // blocks
    batch, head = (batch_head // n_heads).to(tl.int64), (batch_head % n_heads).to(tl.int64)
    first_token = (tl.program_id(0) % blocks).to(tl.int64) * BLOCK_TOKENS
    tokens = first_token + tl.arange(0, BLOCK_TOKENS)
    positions_ptr += batch * positions_strides[0] + tokens * positions_strides[1]
    # region: angles
    positions = tl.load(positions_ptr, mask=tokens < n_tokens, other=0).to(tl.int64)[:, None]
    tokens = tokens[:, None]
    is_token = tokens < n_tokens
    # endregion
    x_ptr += batch * x_strides[0] + head * x_strides[1] + tokens * x_strides[2]
    y_ptr += (batch_head.to(tl.int64) * n_tokens + tokens) * D

    # region: angles
    pairs = tl.arange(0, BLOCK_PAIRS).to(tl.int64)[None, :]
    is_pair = is_token & (pairs < PAIRS)
    in_table = is_pair & (positions >= 0) & (positions < n_positions)
    cos = look_up(cos_ptr, cos_strides, positions, pairs, in_table)
    sin = look_up(sin_ptr, sin_strides, positions, pairs, in_table)
    if INVERSE:
        sin = -sin
    # endregion

    if INTERLEAVED:
        # region: interleaved
        # A load of every other feature is not vectorized, so load all and split them here.
        features = tl.arange(0, 2 * BLOCK_PAIRS).to(tl.int64)[None, :]
        is_turned = is_token & (features < 2 * PAIRS)
        x = tl.load(x_ptr + features * x_strides[3], mask=is_turned).to(tl.float32)
        a, b = tl.split(tl.reshape(x, (BLOCK_TOKENS, BLOCK_PAIRS, 2)))
        y = tl.interleave(a * cos - b * sin, b * cos + a * sin)
        tl.store(y_ptr + features, y, mask=is_turned)
        # endregion
    else:
        # region: halves
        a = tl.load(x_ptr + pairs * x_strides[3], mask=is_pair).to(tl.float32)
        b = tl.load(x_ptr + (PAIRS + pairs) * x_strides[3], mask=is_pair).to(tl.float32)
        tl.store(y_ptr + pairs, a * cos - b * sin, mask=is_pair)
        tl.store(y_ptr + PAIRS + pairs, b * cos + a * sin, mask=is_pair)
        # endregion

    if 2 * PAIRS < D:
        rest = 2 * PAIRS + tl.arange(0, BLOCK_REST).to(tl.int64)[None, :]
        is_rest = is_token & (rest < D)
        tl.store(y_ptr + rest, tl.load(x_ptr + rest * x_strides[3], mask=is_rest), mask=is_rest)


@triton.jit
def look_up(table_ptr, strides, positions, pairs, in_table):
    ptrs = table_ptr + positions * strides[0] + pairs * strides[1]
    return tl.load(ptrs, mask=in_table, other=float("nan")).to(tl.float32)


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


@lru_cache
def plan(x_shape: Any, table_shape: Any, strides: Any, interleaved: bool, inverse: bool) -> Any:
    (batch, n_heads, n_tokens, d), (n_positions, pairs) = x_shape, table_shape
    block_tokens = max(1024 // triton.next_power_of_2(d), 1)
    return prepare(
        rotary_kernel, (batch * n_heads * triton.cdiv(n_tokens, block_tokens),),
        *strides, n_heads, n_tokens, n_positions,
        D=d, PAIRS=pairs, INTERLEAVED=interleaved, INVERSE=inverse, BLOCK_TOKENS=block_tokens,
        BLOCK_PAIRS=triton.next_power_of_2(max(pairs, 1)),
        BLOCK_REST=triton.next_power_of_2(max(d - 2 * pairs, 1)),
    )  # fmt: skip


def rotate(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool, inverse: bool
) -> Tensor:
    y = contiguous_like(x)
    if y.numel() > 0:
        strides = x.stride(), cos.stride(), sin.stride(), positions.stride()
        plan(x.shape, cos.shape, strides, interleaved, inverse)(x, cos, sin, positions, y)
    return y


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


rotate_op = operator(rotate, fake=lambda x, *_: contiguous_like(x))


class Rotary(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool
    ) -> Tensor:
        ctx.save_for_backward(cos, sin, positions)
        ctx.interleaved = interleaved
        return rotate_op(x, cos, sin, positions, interleaved, False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        inverse = True
        return rotate_op(dy, *ctx.saved_tensors, ctx.interleaved, inverse), None, None, None, None


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def rotary(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool = False
) -> Tensor:
    check_tensor("x", x)
    if x.ndim != 4:
        raise ValueError(f"x must be [B, H, S, D], but is {tuple(x.shape)}")
    batch, _, n_tokens, d = x.shape
    for name, table in (("cos", cos), ("sin", sin)):
        check_tensor(name, table)
        if table.ndim != 2 or table.shape != cos.shape or 2 * table.shape[1] > d:
            shape = tuple(table.shape)
            raise ValueError(f"{name} is {shape}; both tables must be [P, R / 2], with R <= {d}")
        if table.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, and only x gets one")
    if getattr(positions, "dtype", None) not in (torch.int32, torch.int64):
        raise TypeError("positions must be a tensor of int32 or int64")
    if positions.shape != (batch, n_tokens):
        raise ValueError(f"positions must be {(batch, n_tokens)}, but is {tuple(positions.shape)}")
    for name, tensor in (("cos", cos), ("sin", sin), ("positions", positions)):
        if tensor.device != x.device:
            raise ValueError(f"{name} is on {tensor.device}, but x is on {x.device}")
    inputs = x, cos, sin, positions, bool(interleaved)
    return Rotary.apply(*inputs) if is_watched(*inputs) else rotate(*inputs, inverse=False)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x = torch.randn(2, 3, 10, 64, device=device, requires_grad=True)
    angles = torch.outer(torch.arange(10.0), 10000 ** -(torch.arange(32) / 32)).to(device)
    cos, sin, positions = angles.cos(), angles.sin(), torch.arange(10, device=device).expand(2, 10)
    a, b = x.chunk(2, dim=-1)
    turned = torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)
    ours, pytorch = rotary(x, cos, sin, positions), turned
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, x, upstream) for y in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    print("rotary and its gradients match PyTorch")
