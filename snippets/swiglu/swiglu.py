"""SwiGLU, the gate of a Llama-style feed-forward layer: F.silu(gate) * up, with gradients.

gate, up: tensors of one shape, dtype (fp32, fp16 or bf16) and device, in any layout. The two halves
of one fused projection are read in place. Returns a new contiguous tensor, computed in fp32.
An input is copied first if its leading dimensions cannot be viewed as one.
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
TILE = 2048  # elements for each program


@triton.jit
def locate_tile(n_rows, n_cols, BLOCK_ROWS: tl.constexpr, BLOCK_COLS: tl.constexpr):
    tile, tiles_across = tl.program_id(0), tl.cdiv(n_cols, BLOCK_COLS)
    rows = (tile // tiles_across).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    cols = (tile % tiles_across).to(tl.int64) * BLOCK_COLS + tl.arange(0, BLOCK_COLS)[None, :]
    return rows, cols, (rows < n_rows) & (cols < n_cols)


@triton.jit
def load_tile(ptr, strides, rows, cols, in_range):
    return tl.load(ptr + rows * strides[0] + cols * strides[1], mask=in_range).to(tl.float32)


@triton.jit
def swiglu_kernel(
    gate_ptr, up_ptr, y_ptr, gate_strides, up_strides, n_rows, n_cols,
    BLOCK_ROWS: tl.constexpr, BLOCK_COLS: tl.constexpr,
):  # fmt: skip
    rows, cols, in_range = locate_tile(n_rows, n_cols, BLOCK_ROWS, BLOCK_COLS)
    # region: forward
    gate = load_tile(gate_ptr, gate_strides, rows, cols, in_range)
    up = load_tile(up_ptr, up_strides, rows, cols, in_range)
    tl.store(y_ptr + rows * n_cols + cols, gate * tl.sigmoid(gate) * up, mask=in_range)
    # endregion


@triton.jit
def swiglu_backward_kernel(
    gate_ptr, up_ptr, dy_ptr, d_gate_ptr, d_up_ptr, gate_strides, up_strides, dy_strides,
    n_rows, n_cols, BLOCK_ROWS: tl.constexpr, BLOCK_COLS: tl.constexpr,
):  # fmt: skip
    rows, cols, in_range = locate_tile(n_rows, n_cols, BLOCK_ROWS, BLOCK_COLS)
    # region: backward
    gate = load_tile(gate_ptr, gate_strides, rows, cols, in_range)
    up = load_tile(up_ptr, up_strides, rows, cols, in_range)
    dy = load_tile(dy_ptr, dy_strides, rows, cols, in_range)
    sigmoid = tl.sigmoid(gate)  # computed again, which is cheaper than saving and loading it
    d_gate = dy * up * sigmoid * (1 + gate * (1 - sigmoid))
    tl.store(d_gate_ptr + rows * n_cols + cols, d_gate, mask=in_range)
    tl.store(d_up_ptr + rows * n_cols + cols, dy * (gate * sigmoid), mask=in_range)
    # endregion


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1] if x.ndim else 1)


@lru_cache
def plan(n_rows: int, n_cols: int, is_transposed: bool) -> tuple[tuple[int], dict[str, int]]:
    """Long runs along a row, unless some input has its neighbours in the next row."""
    block_cols = min(triton.next_power_of_2(n_cols), 64 if is_transposed else TILE)
    block_rows = TILE // block_cols
    grid = (triton.cdiv(n_rows, block_rows) * triton.cdiv(n_cols, block_cols),)
    return grid, {"BLOCK_ROWS": block_rows, "BLOCK_COLS": block_cols, "num_warps": 8}


def launch(kernel: Any, inputs: list[Tensor], *outputs: Tensor) -> Any:
    if outputs[0].numel() > 0:
        matrices = [as_rows(tensor) for tensor in inputs]
        shape, strides = matrices[0].shape, [matrix.stride() for matrix in matrices]
        grid, tile = plan(*shape, 1 in [row_stride for row_stride, _ in strides])
        with torch.cuda.device_of(inputs[0]):
            kernel[grid](*matrices, *outputs, *strides, *shape, **tile)
    return outputs


def swiglu_forward(gate: Tensor, up: Tensor) -> Tensor:
    return launch(swiglu_kernel, [gate, up], contiguous_like(gate))[0]


def swiglu_backward(gate: Tensor, up: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    return launch(swiglu_backward_kernel, [gate, up, dy], *map(contiguous_like, (gate, up)))


def is_watched(*inputs: Any) -> bool:
    """Whether a tracer or autograd has to see this call. If not, it can skip their layers."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or get_proxy_mode():
        return True
    for x in [x for x in inputs if isinstance(x, Tensor)]:
        if unpack_dual(x).tangent is not None:
            raise NotImplementedError("this kernel has no forward-mode derivative")
        if type(x) not in (Tensor, nn.Parameter) or (x.requires_grad and torch.is_grad_enabled()):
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


forward_op = operator(swiglu_forward, fake=lambda gate, up: contiguous_like(gate))
backward_op = operator(swiglu_backward, fake=lambda *given: tuple(map(contiguous_like, given[:2])))


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return forward_op(gate, up)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        return backward_op(*ctx.saved_tensors, dy)


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    check_tensor("gate", gate)
    check_tensor("up", up)
    if (gate.shape, gate.dtype, gate.device) != (up.shape, up.dtype, up.device):
        raise ValueError(
            f"gate and up must match, but gate is {tuple(gate.shape)} {gate.dtype} on "
            f"{gate.device} and up is {tuple(up.shape)} {up.dtype} on {up.device}"
        )
    return SwiGLU.apply(gate, up) if is_watched(gate, up) else swiglu_forward(gate, up)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    both = torch.randn(8, 600, device=device, requires_grad=True)
    gate, up = both.chunk(2, dim=-1)
    ours, pytorch = swiglu(gate, up), torch.nn.functional.silu(gate) * up
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, (gate, up), upstream) for y in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    print("swiglu and its gradients match PyTorch")
