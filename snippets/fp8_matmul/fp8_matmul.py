"""A product of fp8 matrices with a scale for each tensor or each row, as torch._scaled_mm.

a: [M, K], b: [K, N], each in float8_e4m3fn or float8_e5m2. scale_a: one number, or [M, 1]. scale_b:
one number, or [1, N]. Both are fp32. Returns (a * scale_a) @ (b * scale_b) in out_dtype, which is
bf16, fp16 or fp32. No gradient. `quantize` makes such operands.

Hopper's tensor cores sum fp8 products in less than fp32. Here they sum only 128 at a time, unless
use_fast_accum=True lets them sum all of K. Both matrices are read along K, so b should be the
transpose of a contiguous matrix. Other layouts, and rows that are not 16-byte aligned, are copied.
It needs an NVIDIA card of compute capability 8.9 or later, and is tuned for the H100. In the
interpreter all sums are in fp32, and that of Triton 3.6 does not recognise a NaN in e4m3.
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
from triton.tools.tensor_descriptor import TensorDescriptor

INTERPRETED = triton.knobs.runtime.interpret
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
GROUP = tl.constexpr(8)

# region: tiles
Tile = tuple[int, int, int, int, int, int]  # BLOCK_M, BLOCK_N, BLOCK_K, warps, stages, programs
# The last number is the programs to start for each SM.
TILES = {
    "fast": (128, 256, 128, 8, 3, 1),
    "precise": (128, 128, 128, 4, 3, 2),
    "little shared memory": (128, 64, 128, 8, 3, 1),
}
# endregion


@triton.jit
def tile_corner(tile, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """Tiles are numbered down the columns of a band of GROUP tile rows, for the cache's sake."""
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    band_top = tile // (GROUP * tiles_n) * GROUP
    band_height = tl.minimum(tiles_m - band_top, GROUP)
    place = tile - band_top * tiles_n
    return (band_top + place % band_height) * BLOCK_M, place // band_height * BLOCK_N


@triton.jit
def load_scales(scale_ptr, indices, size, PER_ROW: tl.constexpr):
    if PER_ROW:
        return tl.load(scale_ptr + indices, mask=indices < size)
    else:
        return tl.load(scale_ptr)


@triton.jit
def store_scaled(c_desc, total, row, col, scale_a_ptr, scale_b_ptr, M, N, A_ROWS, B_ROWS):
    scale_a = load_scales(scale_a_ptr, row + tl.arange(0, total.shape[0])[:, None], M, A_ROWS)
    scale_b = load_scales(scale_b_ptr, col + tl.arange(0, total.shape[1])[None, :], N, B_ROWS)
    c_desc.store([row, col], (total * scale_a * scale_b).to(c_desc.dtype))


@triton.jit
def fast_kernel(
    a_desc, b_desc, c_desc, scale_a_ptr, scale_b_ptr, M, N, K,
    A_ROWS: tl.constexpr, B_ROWS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    n_tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    # region: fast
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=True):
        row, col = tile_corner(tile, M, N, BLOCK_M, BLOCK_N)
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            total = tl.dot(a_desc.load([row, k]), b_desc.load([col, k]).T, total)
        store_scaled(c_desc, total, row, col, scale_a_ptr, scale_b_ptr, M, N, A_ROWS, B_ROWS)
    # endregion


@triton.jit
def precise_kernel(
    a_desc, b_desc, c_desc, scale_a_ptr, scale_b_ptr, M, N, K,
    A_ROWS: tl.constexpr, B_ROWS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    n_tiles = tl.cdiv(M, BLOCK_M) * tl.cdiv(N, BLOCK_N)
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=True):
        row, col = tile_corner(tile, M, N, BLOCK_M, BLOCK_N)
        # region: halves
        # A step's sum needs registers of its own. The tile's two halves take turns to use them.
        middle = row + BLOCK_M // 2
        top = tl.zeros((BLOCK_M // 2, BLOCK_N), tl.float32)
        bottom = tl.zeros((BLOCK_M // 2, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            a_top, a_bottom = a_desc.load([row, k]), a_desc.load([middle, k])
            b = b_desc.load([col, k]).T
            top += tl.dot(a_top, b, max_num_imprecise_acc=BLOCK_K)
            bottom += tl.dot(a_bottom, b, max_num_imprecise_acc=BLOCK_K)
        # endregion
        store_scaled(c_desc, top, row, col, scale_a_ptr, scale_b_ptr, M, N, A_ROWS, B_ROWS)
        store_scaled(c_desc, bottom, middle, col, scale_a_ptr, scale_b_ptr, M, N, A_ROWS, B_ROWS)


def quantize(x: Tensor, dim: int | None = None) -> tuple[Tensor, Tensor]:
    """x in e4m3, and the scales that undo it: one in all, or one for each line along `dim`."""
    largest = x.detach().abs().amax(() if dim is None else dim, keepdim=True).float()
    scale = (largest / torch.finfo(FP8[0]).max).clamp(min=torch.finfo(torch.float32).tiny)
    return (x.detach() / scale).to(FP8[0]), scale


def is_describable(matrix: Tensor) -> bool:
    """Whether TMA can address it: contiguous rows that start 16 bytes aligned."""
    pitch = matrix.stride(0) * matrix.itemsize
    return matrix.stride(1) == 1 and pitch > 0 and pitch % 16 == 0 and matrix.data_ptr() % 16 == 0


def padded_like(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    n_rows, n_cols = matrix.shape
    return matrix.new_empty(n_rows, triton.cdiv(n_cols, 128) * 128, dtype=dtype)[:, :n_cols]


def describe(matrix: Tensor, rows: int, cols: int) -> TensorDescriptor:
    if not is_describable(matrix):
        matrix = padded_like(matrix, matrix.dtype).copy_(matrix)
    return TensorDescriptor.from_tensor(matrix, [rows, cols])


@lru_cache
def card_of(device: torch.device) -> tuple[bool, int]:
    """Whether it has the H100's shared memory, and its SMs. Old cards are refused."""
    if INTERPRETED:
        return True, 2
    card = torch.cuda.get_device_properties(device)
    if torch.version.hip or (card.major, card.minor) < (8, 9):
        raise ValueError("a is on a card without these fp8 formats: use NVIDIA's Ada or later")
    return card.major in (9, 10), card.multi_processor_count


def multiply(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out_dtype: torch.dtype, fast: bool
) -> Tensor:
    (M, K), N, (is_large, slots) = a.shape, b.shape[1], card_of(a.device)
    c = product = a.new_empty(M, N, dtype=out_dtype)
    if min(M, N, K) == 0:
        return c.zero_()
    if INTERPRETED and out_dtype == torch.bfloat16:  # the interpreter rounds to bf16 wrongly
        product = padded_like(c, torch.float32)
    elif not is_describable(c):
        product = padded_like(c, out_dtype)

    # The fast kernel's tile fits in shared memory only on a large card, and only in 16 bits.
    is_fast = fast and is_large and out_dtype != torch.float32
    tile = TILES["fast" if is_fast else "precise" if is_large else "little shared memory"]
    block_m, block_n, block_k, warps, stages, programs = tile
    kernel, rows = (fast_kernel, block_m) if is_fast else (precise_kernel, block_m // 2)
    n_tiles = math.ceil(M / block_m) * math.ceil(N / block_n)
    with torch.cuda.device_of(a):
        kernel[(min(n_tiles, programs * slots),)](
            describe(a, rows, block_k), describe(b.T, block_n, block_k),
            describe(product, rows, block_n), scale_a.contiguous(), scale_b.contiguous(), M, N, K,
            A_ROWS=scale_a.numel() > 1, B_ROWS=scale_b.numel() > 1,
            BLOCK_M=block_m, BLOCK_N=block_n, BLOCK_K=block_k, num_warps=warps, num_stages=stages,
        )  # fmt: skip
    return c if product is c else c.copy_(product)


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


multiply_op = operator(
    multiply, fake=lambda a, b, *rest: a.new_empty(a.shape[0], b.shape[1], dtype=rest[2])
)


def check_tensor(name: str, tensor: Tensor, a: Tensor, *dtypes: torch.dtype) -> None:
    if getattr(tensor, "dtype", None) not in dtypes:
        raise TypeError(f"{name} must be a tensor of {' or '.join(map(str, dtypes))}")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.device != a.device:
        raise ValueError(f"{name} is on {tensor.device}, but a is on {a.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def check_scale(name: str, scale: Tensor, a: Tensor, shape: tuple[int, int]) -> None:
    check_tensor(name, scale, a, torch.float32)
    if scale.numel() != 1 and scale.shape != shape:
        raise ValueError(f"{name} must be one number or {shape}, but is {tuple(scale.shape)}")


def fp8_matmul(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor,
    out_dtype: torch.dtype = torch.bfloat16, use_fast_accum: bool = False,
) -> Tensor:  # fmt: skip
    check_tensor("a", a, a, *FP8)
    check_tensor("b", b, a, *FP8)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] or max(*a.shape, *b.shape) > 2**30:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise ValueError(f"a and b must be [M, K] and [K, N], each up to 2**30, but are {shapes}")
    check_scale("scale_a", scale_a, a, (a.shape[0], 1))
    check_scale("scale_b", scale_b, a, (1, b.shape[1]))
    if out_dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise TypeError(f"out_dtype must be bf16, fp16 or fp32, but is {out_dtype}")
    return multiply_op(a, b, scale_a, scale_b, out_dtype, bool(use_fast_accum))


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, weight = torch.randn(200, 144, device=device), torch.randn(136, 144, device=device) / 12
    for dim, words in ((None, "each tensor"), (1, "each row")):
        (a, scale_a), (b, scale_b) = quantize(x, dim), quantize(weight, dim)
        expected = (a.double() * scale_a) @ (b.double() * scale_b).T
        found = fp8_matmul(a, b.T, scale_a, scale_b.T)
        torch.testing.assert_close(found.double(), expected, rtol=5e-3, atol=5e-3)
        print(f"fp8_matmul matches PyTorch with a scale for {words}")
