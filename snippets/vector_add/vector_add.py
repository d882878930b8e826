"""Elementwise x + y for tensors of any size and layout.

x, y: tensors of one shape, dtype (fp32, fp16 or bf16) and device. There is no broadcasting, but
an expanded view works. Returns a new contiguous tensor. No gradient.

Transposed, sliced and expanded matrices are read in place. With three or more dimensions, an
input is copied first if its leading dimensions cannot be viewed as one.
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
TILE = 4096  # elements for each program


@triton.jit
def add_contiguous_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    # Widen before multiplying: in 32 bits the product wraps at 2**31, before any mask is tested.
    start = tl.program_id(0).to(tl.int64) * BLOCK
    offsets = start + tl.arange(0, BLOCK)
    # region: branch
    if start + BLOCK <= n:
        # A full block needs no mask, and with no mask the loads stay 16 bytes wide for any n.
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) + tl.load(y_ptr + offsets))
    else:
        in_range = offsets < n
        x = tl.load(x_ptr + offsets, mask=in_range)
        y = tl.load(y_ptr + offsets, mask=in_range)
        tl.store(out_ptr + offsets, x + y, mask=in_range)
    # endregion


@triton.jit
def add_strided_kernel(
    x_ptr, y_ptr, out_ptr, n_rows, n_cols,
    x_row_stride, x_col_stride, y_row_stride, y_col_stride,
    BLOCK_ROWS: tl.constexpr, BLOCK_COLS: tl.constexpr,
):  # fmt: skip
    # One grid axis, because only the first may hold more than 65,535 programs.
    tile = tl.program_id(0).to(tl.int64)
    tiles_across = tl.cdiv(n_cols, BLOCK_COLS)
    rows = (tile // tiles_across * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS))[:, None]
    cols = (tile % tiles_across * BLOCK_COLS + tl.arange(0, BLOCK_COLS))[None, :]
    in_range = (rows < n_rows) & (cols < n_cols)
    x = tl.load(x_ptr + rows * x_row_stride + cols * x_col_stride, mask=in_range)
    y = tl.load(y_ptr + rows * y_row_stride + cols * y_col_stride, mask=in_range)
    tl.store(out_ptr + rows * n_cols + cols, x + y, mask=in_range)


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def launch_add(x: Tensor, y: Tensor) -> Tensor:
    out, n = contiguous_like(x), x.numel()
    # region: dispatch
    with torch.cuda.device_of(x):  # Triton launches on the current GPU, wherever the tensors are
        if x.is_contiguous() and y.is_contiguous():
            grid = ((n + TILE - 1) // TILE,)
            add_contiguous_kernel[grid](x, y, out, n, BLOCK=TILE, num_warps=8)
        else:
            x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
            grid, tile = strided_plan(*x.shape)
            add_strided_kernel[grid](x, y, out, *x.shape, *x.stride(), *y.stride(), **tile)
    # endregion
    return out


@lru_cache
def strided_plan(n_rows: int, n_cols: int) -> tuple[tuple[int], dict[str, int]]:
    # A square tile reads long runs of memory whichever way a matrix is laid out. Where the matrix
    # is thinner than the tile, the tile grows the other way.
    widest = TILE // min(triton.next_power_of_2(n_rows), 64)
    block_cols = min(triton.next_power_of_2(n_cols), widest)
    block_rows = TILE // block_cols
    grid = (triton.cdiv(n_rows, block_rows) * triton.cdiv(n_cols, block_cols),)
    return grid, {"BLOCK_ROWS": block_rows, "BLOCK_COLS": block_cols, "num_warps": 8}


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


add_op = operator(launch_add, fake=lambda x, y: contiguous_like(x))


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def add(x: Tensor, y: Tensor) -> Tensor:
    check_tensor("x", x)
    check_tensor("y", y)
    if (x.shape, x.dtype, x.device) != (y.shape, y.dtype, y.device):
        raise ValueError(
            f"x and y must match, but x is {tuple(x.shape)} {x.dtype} on {x.device} "
            f"and y is {tuple(y.shape)} {y.dtype} on {y.device}"
        )
    return add_op(x, y)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, y = torch.randn(2, 100, 100, device=device)
    torch.testing.assert_close(add(x, y), x + y)
    torch.testing.assert_close(add(x.T, y), x.T + y)
    print("add matches PyTorch on contiguous and transposed inputs")
