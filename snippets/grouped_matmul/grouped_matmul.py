"""Grouped GEMM for a mixture of experts (MoE): a product for each group of rows, in one launch.

x: [M, K], sorted by group. weights: [G, K, N]. Both of one dtype (fp32, fp16 or bf16), in any
layout. offsets: [G], int32 or int64, the row at which each group ends, as for torch._grouped_mm.
All on one device. Returns [M, N], in which group g's rows are those of x times weights[g]. Groups
may be empty, and rows after the last group are zero. The gradients of x and weights are the same on
every run, and an empty group's is zero. Under autocast both are cast to its dtype.

The host never reads offsets, so a CUDA graph can hold the call while they change. Nor can it check
them: if they are negative, decrease or pass M, the result and the gradients are all NaN. Every
program holds all the offsets in registers, which suits up to a few thousand groups.

On Hopper and data-center Blackwell, 16-bit tensors are read through tensor descriptors if their
rows start at multiples of 16 bytes. weights may also be the transpose of such a [G, N, K].
"""

import math
import zlib
from functools import lru_cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from triton.tools.ragged_tma import create_ragged_descriptor, load_ragged
from triton.tools.tensor_descriptor import TensorDescriptor

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"
BAND = tl.constexpr(8)

Tile = tuple[int, int, int, int, int]  # BLOCK_M, BLOCK_N, BLOCK_K, warps, stages
# region: tiles
# For groups that average at least SMALL_GROUP rows, and for smaller ones.
SMALL_GROUP = 48
DESCRIPTOR_TILES = (128, 256, 64, 8, 4), (64, 128, 64, 4, 7)
POINTER_TILES = (128, 128, 32, 8, 3), (32, 64, 128, 4, 3)
# endregion
# For the weights' gradient, where a tile is BLOCK_K × BLOCK_N, and BLOCK_M rows make a step.
DESCRIPTOR_DW_TILE, POINTER_DW_TILE = (64, 256, 128, 8, 3), (32, 128, 128, 8, 3)


@triton.jit
def read_offsets(offsets_ptr, M, G, BLOCK_G: tl.constexpr):
    """Where each group starts and ends. If any offset is impossible, all groups become empty."""
    groups = tl.arange(0, BLOCK_G)
    starts = tl.load(offsets_ptr + groups - 1, mask=(groups > 0) & (groups < G), other=0)
    ends = tl.load(offsets_ptr + groups, mask=groups < G, other=0)
    is_sound = tl.sum(((ends < starts) | (ends > M)).to(tl.int32)) == 0
    starts, ends = tl.where(is_sound, starts, 0), tl.where(is_sound, ends, 0)
    return starts.to(tl.int32), ends.to(tl.int32), is_sound


@triton.jit
def locate(strip, starts, ends, strips_before, strips_through, BLOCK_M: tl.constexpr):
    """The group that owns a strip of BLOCK_M rows, the strip's first row, and the group's end."""
    is_owner = (strips_before <= strip) & (strip < strips_through)
    group = tl.sum((strips_through <= strip).to(tl.int32))
    row = tl.sum(tl.where(is_owner, starts + (strip - strips_before) * BLOCK_M, 0))
    return group, row, tl.sum(tl.where(is_owner, ends, 0))


@triton.jit
def banded_order(tile, n_strips, tiles_n):
    """Number the tiles down the columns of a band of BAND strips, then the next band."""
    band_top = tile // (BAND * tiles_n) * BAND
    band_height = tl.minimum(n_strips - band_top, BAND)  # the last band may be shorter
    place = tile - band_top * tiles_n
    return band_top + place % band_height, place // band_height


@triton.jit
def tile_pointers(ptr, shape, strides, row, col, ROWS: tl.constexpr, COLS: tl.constexpr):
    """A tile's pointers and their mask. Indices are widened, or offsets would wrap at 2**31."""
    rows = tl.cast(row, tl.int64) + tl.arange(0, ROWS)[:, None]
    cols = tl.cast(col, tl.int64) + tl.arange(0, COLS)[None, :]
    return ptr + rows * strides[0] + cols * strides[1], (rows < shape[0]) & (cols < shape[1])


@triton.jit
def load_tile(ptr, shape, strides, row, col, ROWS: tl.constexpr, COLS: tl.constexpr):
    ptrs, inside = tile_pointers(ptr, shape, strides, row, col, ROWS, COLS)
    return tl.load(ptrs, mask=inside, other=0.0)


@triton.jit
def grouped_kernel(
    x, weights, offsets_ptr, y_ptr, M, N, K, G, x_strides, group_stride, weight_strides,
    DESCRIPTORS: tl.constexpr, TRANSPOSED: tl.constexpr, BLOCK_G: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """x and weights are both tensor descriptors, or both pointers."""
    program, n_programs = tl.program_id(0), tl.num_programs(0)
    # region: schedule
    starts, ends, is_sound = read_offsets(offsets_ptr, M, G, BLOCK_G)
    strips = tl.cdiv(ends - starts, BLOCK_M)
    strips_through = tl.cumsum(strips, 0)
    strips_before = strips_through - strips
    n_strips, tiles_n = tl.sum(strips), tl.cdiv(N, BLOCK_N)

    for tile in tl.range(program, n_strips * tiles_n, n_programs, flatten=DESCRIPTORS):
        strip, tile_n = banded_order(tile, n_strips, tiles_n)
        group, row, end = locate(strip, starts, ends, strips_before, strips_through, BLOCK_M)
        # endregion
        col = tile_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            if DESCRIPTORS:
                # region: load
                a = load_ragged(x, row, end - row, [0, k])
                if TRANSPOSED:
                    b = weights.load([group, col, k]).reshape(BLOCK_N, BLOCK_K).T
                else:
                    b = weights.load([group, k, col]).reshape(BLOCK_K, BLOCK_N)
                # endregion
            else:
                weight_ptr = weights + group.to(tl.int64) * group_stride
                a = load_tile(x, (end, K), x_strides, row, k, BLOCK_M, BLOCK_K)
                b = load_tile(weight_ptr, (K, N), weight_strides, k, col, BLOCK_K, BLOCK_N)
            total = tl.dot(a, b, total, input_precision="ieee")
        # region: store
        ptrs, in_group = tile_pointers(y_ptr, (end, N), (N, 1), row, col, BLOCK_M, BLOCK_N)
        tl.store(ptrs, total, mask=in_group)
        # endregion

    fill_rest(y_ptr, M, N, tl.max(ends), tl.where(is_sound, 0.0, float("nan")), BLOCK=4096)


@triton.jit
def fill_rest(y_ptr, M, N, first_row, value, BLOCK: tl.constexpr):
    """The programs share out the rows that belong to no group."""
    start, end = first_row.to(tl.int64) * N, tl.cast(M, tl.int64) * N
    for block in range(tl.program_id(0), tl.cdiv(end - start, BLOCK), tl.num_programs(0)):
        places = start + tl.cast(block, tl.int64) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y_ptr + places, value, mask=places < end)


@triton.jit
def locate_dw_tile(tile, N, K, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    """Tiles of the weights' gradient are numbered group by group. This one's group and corner."""
    tiles_n = tl.cdiv(N, BLOCK_N)
    per_group = tl.cdiv(K, BLOCK_K) * tiles_n
    return tile // per_group, tile % per_group // tiles_n * BLOCK_K, tile % tiles_n * BLOCK_N


@triton.jit
def read_group(offsets_ptr, group, is_sound):
    """One group's first row and size, which agree with read_offsets."""
    start = tl.load(offsets_ptr + group - 1, mask=(group > 0) & is_sound, other=0).to(tl.int32)
    return start, tl.load(offsets_ptr + group, mask=is_sound, other=0).to(tl.int32) - start


@triton.jit
def dw_kernel(
    x_ptr, dy_ptr, dw_ptr, offsets_ptr, M, N, K, G, x_strides, dy_strides, BLOCK_G: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """dw[g] = x[g's rows].T @ dy[g's rows], with one program for each tile of dw."""
    starts, ends, is_sound = read_offsets(offsets_ptr, M, G, BLOCK_G)
    # region: dw
    group, k, n = locate_dw_tile(tl.program_id(0), N, K, BLOCK_N, BLOCK_K)
    is_mine = tl.arange(0, BLOCK_G) == group
    start, end = tl.sum(tl.where(is_mine, starts, 0)), tl.sum(tl.where(is_mine, ends, 0))
    total = tl.zeros((BLOCK_K, BLOCK_N), tl.float32)
    for row in range(start, end, BLOCK_M):
        a = load_tile(x_ptr, (end, K), x_strides, row, k, BLOCK_M, BLOCK_K)
        b = load_tile(dy_ptr, (end, N), dy_strides, row, n, BLOCK_M, BLOCK_N)
        total = tl.dot(a.T, b, total, input_precision="ieee")
    # endregion
    dw_ptr += group.to(tl.int64) * K * N
    ptrs, inside = tile_pointers(dw_ptr, (K, N), (N, 1), k, n, BLOCK_K, BLOCK_N)
    tl.store(ptrs, tl.where(is_sound, total, float("nan")), mask=inside)


@triton.jit
def persistent_dw_kernel(
    x, dy, dw, offsets_ptr, M, N, K, G, BLOCK_G: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """As dw_kernel, through descriptors. One loop takes all the steps of all a program's tiles."""
    program, n_programs = tl.program_id(0), tl.num_programs(0)
    starts, ends, is_sound = read_offsets(offsets_ptr, M, G, BLOCK_G)
    poison = tl.where(is_sound, 0.0, float("nan"))
    # region: count
    groups, per_group = tl.arange(0, BLOCK_G), tl.cdiv(K, BLOCK_K) * tl.cdiv(N, BLOCK_N)
    mine_before = tl.cdiv(groups * per_group - program, n_programs)
    mine_through = tl.cdiv((groups + 1) * per_group - program, n_programs)
    steps = tl.maximum(tl.cdiv(ends - starts, BLOCK_M), 1)
    n_steps = tl.sum(tl.where(groups < G, (mine_through - mine_before) * steps, 0))
    # endregion

    # region: flat
    tile, done, start, size, group, k, n = program - n_programs, 0, 0, 0, 0, 0, 0
    total = tl.zeros((BLOCK_K, BLOCK_N), tl.float32)
    for _ in range(n_steps):
        if done == 0:
            tile += n_programs
            group, k, n = locate_dw_tile(tile, N, K, BLOCK_N, BLOCK_K)
            start, size = read_group(offsets_ptr, group, is_sound)
        a = load_ragged(x, start, size, [done, k])
        b = load_ragged(dy, start, size, [done, n])
        total = tl.dot(a.T, b, total)
        is_last = done + BLOCK_M >= size
        done = tl.where(is_last, 0, done + BLOCK_M)
        if is_last:
            dw.store([group, k, n], (total + poison).to(dw.dtype).reshape(1, BLOCK_K, BLOCK_N))
            total = tl.zeros((BLOCK_K, BLOCK_N), tl.float32)
    # endregion


@lru_cache
def descriptor_slots(device: torch.device) -> int:
    """The card's SMs, or 0 if it lacks TMA or the room for the tiles."""
    if INTERPRETED:
        return 4
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major in (9, 10) and not torch.version.hip else 0


def is_describable(tensor: Tensor) -> bool:
    """Whether TMA can address it: 16-bit elements in rows aligned to 16 bytes."""
    *pitches, step = tensor.stride()
    aligned = tensor.data_ptr() % 16 == 0 and all(p > 0 and p % 8 == 0 for p in pitches)
    return tensor.itemsize == 2 and step == 1 and aligned and tensor.numel() > 0


def launch(x: Tensor, weights: Tensor, offsets: Tensor, y: Tensor, tile: Tile, slots: int) -> None:
    """With `slots`, that many programs read through descriptors. With 0, each tile has its own."""
    M, (G, K, N), (block_m, block_n, block_k, warps, stages) = len(x), weights.shape, tile
    most_tiles = (M // block_m + min(G, M)) * math.ceil(N / block_n)
    transposed = bool(slots) and weights.stride(2) != 1
    a, b = x, weights
    if slots:
        a = create_ragged_descriptor(x, [block_m, block_k])
        block = [1, block_n, block_k] if transposed else [1, block_k, block_n]
        b = TensorDescriptor.from_tensor(weights.mT if transposed else weights, block)
    grouped_kernel[(min(slots or most_tiles, most_tiles),)](
        a, b, offsets, y, M, N, K, G, x.stride(), weights.stride(0), weights.stride()[1:],
        DESCRIPTORS=bool(slots), TRANSPOSED=transposed, BLOCK_G=2 ** (G - 1).bit_length(),
        BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k * 2 // x.itemsize,
        num_warps=warps, num_stages=stages,
    )  # fmt: skip


def multiply(x: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    M, (G, _, N) = x.shape[0], weights.shape
    y = x.new_empty(M, N)
    if min(M, N, G) == 0:
        return y.zero_()
    describable = is_describable(x) and (is_describable(weights) or is_describable(weights.mT))
    slots = descriptor_slots(x.device) if describable else 0
    large, small = DESCRIPTOR_TILES if slots else POINTER_TILES
    with torch.cuda.device_of(x):
        torch.cuda.set_device(x.get_device())  # gives a new thread a context for descriptors
        launch(x, weights, offsets.contiguous(), y, small if M < SMALL_GROUP * G else large, slots)
    return y


def weight_gradient(x: Tensor, dy: Tensor, offsets: Tensor) -> Tensor:
    (M, K), N, G = x.shape, dy.shape[1], len(offsets)
    dw = x.new_empty(G, K, N)
    if dw.numel() == 0:
        return dw
    slots = descriptor_slots(x.device) if all(map(is_describable, (x, dy, dw))) else 0
    block_m, block_n, block_k, warps, stages = DESCRIPTOR_DW_TILE if slots else POINTER_DW_TILE
    tiles = G * math.ceil(K / block_k) * math.ceil(N / block_n)
    groups_and_sizes = offsets.contiguous(), M, N, K, G
    settings = {
        "BLOCK_G": 2 ** (G - 1).bit_length(), "BLOCK_M": block_m * 2 // x.itemsize,
        "BLOCK_N": block_n, "BLOCK_K": block_k, "num_warps": warps, "num_stages": stages,
    }  # fmt: skip
    with torch.cuda.device_of(x):
        torch.cuda.set_device(x.get_device())  # autograd has a thread of its own
        if slots:
            a = create_ragged_descriptor(x, [block_m, block_k])
            b = create_ragged_descriptor(dy, [block_m, block_n])
            c = TensorDescriptor.from_tensor(dw, [1, block_k, block_n])
            persistent_dw_kernel[(min(slots, tiles),)](a, b, c, *groups_and_sizes, **settings)
        else:
            dw_kernel[(tiles,)](x, dy, dw, *groups_and_sizes, x.stride(), dy.stride(), **settings)
    return dw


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


multiply_op = operator(multiply, lambda x, weights, _: x.new_empty(x.shape[0], weights.shape[2]))
weight_gradient_op = operator(
    weight_gradient, lambda x, dy, offsets: x.new_empty(offsets.shape[0], x.shape[1], dy.shape[1])
)


class GroupedMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        needs_dx, needs_dw, _ = ctx.needs_input_grad  # each gradient needs only the other input
        ctx.save_for_backward(x if needs_dw else None, weights if needs_dx else None, offsets)
        ctx.is_transposed = weights.stride(1) == 1
        return multiply_op(x, weights, offsets)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        # region: gradients
        x, weights, offsets = ctx.saved_tensors
        dx = dw = None
        if weights is not None:
            dx = multiply_op(dy, weights.mT, offsets)
        if x is not None and ctx.is_transposed:
            dw = weight_gradient_op(dy, x, offsets).mT
        elif x is not None:
            dw = weight_gradient_op(x, dy, offsets)
        # endregion
        return dx, dw, None


def checked(name: str, tensor: Tensor) -> Tensor:
    """The tensor, in autocast's dtype if that is on."""
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if torch.is_autocast_enabled(DEVICE):
        tensor = tensor.to(torch.get_autocast_dtype(DEVICE))
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if any(size >= 2**30 for size in tensor.shape):
        raise ValueError(f"each size of {name} must be under 2**30")
    return tensor


def grouped_matmul(x: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    x, weights = checked("x", x), checked("weights", weights)
    if x.ndim != 2 or weights.ndim != 3 or x.shape[1] != weights.shape[1]:
        shapes = f"{tuple(x.shape)} and {tuple(weights.shape)}"
        raise ValueError(f"x and weights must be [M, K] and [G, K, N], but are {shapes}")
    if (x.dtype, x.device) != (weights.dtype, weights.device):
        found = f"{weights.dtype} on {weights.device}"
        raise ValueError(f"x is {x.dtype} on {x.device}, but weights is {found}")
    G = weights.shape[0]
    if getattr(offsets, "dtype", None) not in (torch.int32, torch.int64):
        raise TypeError("offsets must be a tensor of int32 or int64")
    if (offsets.shape, offsets.device) != ((G,), x.device):
        found = f"{tuple(offsets.shape)} on {offsets.device}"
        raise ValueError(f"offsets must be [{G}] on {x.device}, but is {found}")
    if torch.is_grad_enabled() and (x.requires_grad or weights.requires_grad):
        return GroupedMatmul.apply(x, weights, offsets)
    return multiply_op(x, weights, offsets)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    tokens = torch.randn(30, 80, device=device, dtype=torch.float16)
    weights = torch.randn(4, 80, 48, device=device, dtype=torch.float16)
    choices = torch.randn(30, 4, device=device).topk(2).indices  # two experts for each token
    # region: route
    experts, order = choices.flatten().sort()
    offsets = torch.searchsorted(experts, torch.arange(len(weights), device=device), right=True)
    sorted_results = grouped_matmul(tokens[order // 2], weights, offsets)
    results = torch.empty_like(sorted_results).index_copy_(0, order, sorted_results)
    # endregion
    expected = torch.einsum("tk,tckn->tcn", tokens.double(), weights.double()[choices]).half()
    torch.testing.assert_close(results, expected.flatten(0, 1), rtol=2e-3, atol=2e-3)
    print("grouped_matmul matches PyTorch on 30 tokens, each sent to 2 of 4 experts")

    x, dy = tokens[order // 2].requires_grad_(), torch.randn_like(results)
    leaves = x, weights.requires_grad_()
    ours = torch.autograd.grad(grouped_matmul(x, weights, offsets), leaves, dy)
    y = torch.einsum("mk,mkn->mn", x.double(), weights.double()[experts])
    pytorch = torch.autograd.grad(y, leaves, dy.double())
    torch.testing.assert_close(ours, pytorch, rtol=2e-3, atol=2e-3)
    print("So do its gradients")
