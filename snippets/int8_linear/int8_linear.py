"""A linear layer on the integer tensor cores, with both sides quantized by row (W8A8).

quantize(weight) takes [N, K] in fp32, fp16 or bf16, on any device. It returns codes: [N, K] in
int8, and scales: [N] in fp32. A weight is its code times its row's scale.

int8_linear(x, codes, scales, bias=None) takes x: [..., K] in fp32, fp16 or bf16, and bias: [N] in
any of those. It quantizes each row of x in the same way, and returns F.linear of the two rounded
matrices in x's dtype, under autocast too. The sums are exact, for K up to 131,072, so a row gives
the same bits in any batch. A row with an infinity or a NaN gives a row of NaN. No gradient.

The codes of x take a byte for each element during the call. An x that is not contiguous is copied,
and so are codes whose rows are not 16-byte aligned: `quantize` aligns them. Tuned for Hopper.
"""

import math
import zlib
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from triton.tools.tensor_descriptor import TensorDescriptor

INTERPRETED = triton.knobs.runtime.interpret
FLOATS = (torch.float32, torch.float16, torch.bfloat16)
MAX_K = 2**17  # this many products of 127 and -128 still fit in an int32
TINY = tl.constexpr(2.0**-126)  # the least scale, so that a row of zeros is not divided by zero
ROUNDER = tl.constexpr(1.5 * 2**23)  # fp32 numbers of this size are one apart
GROUP = tl.constexpr(8)
Sizes = tuple[int, ...]


class Tile(NamedTuple):
    rows: int
    cols: int
    depth: int
    warps: int
    stages: int


# µs for each 1,000 of K: for a tile alone on its SM, and for each of several there.
TILES = {
    # Times from an H200. Those of the tiles with 16 rows are estimates.
    "TMA": {
        # region: tiles
        Tile(128, 128, 128, 4, 3): (5.4, 3.2),
        Tile(64, 128, 128, 4, 4): (3.0, 2.3),
        Tile(64, 128, 256, 4, 4): (2.5, 2.5),
        Tile(64, 64, 256, 4, 6): (1.7, 1.7),
        Tile(16, 64, 256, 4, 5): (1.4, 1.0),
        Tile(16, 32, 512, 4, 4): (1.1, 0.8),
        # endregion
    },
    # These fit every card's shared memory. Their times are estimates, which only have to rank them.
    "pointers": {
        Tile(128, 128, 64, 4, 3): (5.4, 3.5),
        Tile(64, 64, 128, 4, 3): (2.3, 1.7),
        Tile(16, 64, 256, 4, 3): (1.4, 1.0),
    },
}


@triton.jit
def quantize_kernel(
    x_ptr, codes_ptr, scales_ptr, K, codes_stride, BLOCK: tl.constexpr, EARLY: tl.constexpr
):
    """One program for each row. It reads the row twice, the second time from the cache."""
    if EARLY:  # the product may be launched now, and will wait for our results
        tl.extra.cuda.gdc_launch_dependents()
    row, offsets = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    sizes = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, K, BLOCK):
        ks = start + offsets
        x = tl.load(x_ptr + row * K + ks, mask=ks < K, other=0.0).to(tl.float32)
        sizes = tl.maximum(sizes, tl.where(x == x, tl.abs(x), float("inf")))  # max would skip NaN
    largest = tl.max(sizes, axis=0)
    scale = tl.where(largest < float("inf"), tl.maximum(largest * (1 / 127), TINY), float("nan"))
    tl.store(scales_ptr + row, scale)
    inverse = tl.div_rn(1.0, scale)
    for start in range(0, K, BLOCK):
        ks = start + offsets
        x = tl.load(x_ptr + row * K + ks, mask=ks < K).to(tl.float32)
        codes = tl.clamp(x * inverse, -127.0, 127.0) + ROUNDER - ROUNDER
        tl.store(codes_ptr + row * codes_stride + ks, codes.to(tl.int8), mask=ks < K)


@triton.jit
def tile_corner(tile, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """Tiles are numbered down the columns of a band of GROUP tile rows, for the cache's sake."""
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    band_top = tile // (GROUP * tiles_n) * GROUP
    band_height = tl.minimum(tiles_m - band_top, GROUP)
    place = tile - band_top * tiles_n
    return (band_top + place % band_height) * BLOCK_M, place // band_height * BLOCK_N


@triton.jit
def load_tile(matrix, n_rows, K, stride, row, k, ROWS: tl.constexpr, BLOCK_K: tl.constexpr):
    if isinstance(matrix, tl.tensor_descriptor):
        return matrix.load([row, k])
    else:
        rows, ks = row.to(tl.int64) + tl.arange(0, ROWS)[:, None], k + tl.arange(0, BLOCK_K)
        return tl.load(matrix + rows * stride + ks, mask=(rows < n_rows) & (ks < K), other=0)


@triton.jit(do_not_specialize=["M"])  # or 1, 16 and 17 rows would each be compiled anew
def product_kernel(
    x, w, out_ptr, x_scales_ptr, w_scales_ptr, bias_ptr, M, N, K, x_stride, w_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """x: [M, K] and w: [N, K] are codes, behind descriptors or pointers."""
    # region: loop
    if EARLY:  # launched with launch_pdl, so the codes of x may not all be stored yet
        tl.extra.cuda.gdc_wait()
    row, col = tile_corner(tl.program_id(0), M, N, BLOCK_M, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.int32)
    for k in range(0, K, BLOCK_K):
        x_tile = load_tile(x, M, K, x_stride, row, k, BLOCK_M, BLOCK_K)
        w_tile = load_tile(w, N, K, w_stride, col, k, BLOCK_N, BLOCK_K)
        total = tl.dot(x_tile, w_tile.T, total, out_dtype=tl.int32)
    # endregion
    rows = row + tl.arange(0, BLOCK_M)[:, None]
    cols = col + tl.arange(0, BLOCK_N)[None, :]
    y = total.to(tl.float32) * tl.load(w_scales_ptr + cols, mask=cols < N)
    y *= tl.load(x_scales_ptr + rows, mask=rows < M)
    if bias_ptr is not None:
        y += tl.load(bias_ptr + cols, mask=cols < N).to(tl.float32)
    tl.store(out_ptr + rows.to(tl.int64) * N + cols, y, mask=(rows < M) & (cols < N))


def padded_like(matrix: Tensor) -> Tensor:
    """An empty int8 matrix of the same shape, whose rows start on 128-byte cache lines."""
    n_rows, n_cols = matrix.shape
    return matrix.new_empty(n_rows, math.ceil(n_cols / 128) * 128, dtype=torch.int8)[:, :n_cols]


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Round each row to whole multiples of its scale. A row with an inf or NaN becomes NaN."""
    if getattr(weight, "dtype", None) not in FLOATS:
        raise TypeError("weight must be a tensor of fp32, fp16 or bf16")
    if weight.ndim != 2 or weight.shape[1] == 0:
        raise ValueError(f"weight must be [N, K] with K above 0, but is {tuple(weight.shape)}")
    weight = weight.detach().float()
    # region: round
    scales = (weight.abs().amax(1) * (1 / 127)).clamp(min=TINY.value)
    codes = (weight * scales.reciprocal()[:, None]).round()
    # endregion
    return padded_like(codes).copy_(codes.nan_to_num(0)), scales.where(scales.isfinite(), torch.nan)


@lru_cache
def card_of(device: torch.device) -> tuple[int, bool]:
    """Its SMs, and whether it has TMA and the shared memory for those tiles."""
    if INTERPRETED:
        return 2, True
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count, card.major in (9, 10) and not torch.version.hip


def count_tiles(M: int, N: int, tile: Tile) -> int:
    return math.ceil(M / tile.rows) * math.ceil(N / tile.cols)


def plan(M: int, N: int, slots: int, kind: str) -> Tile:
    """The tile with which the busiest SM should finish first."""

    def estimate(tile: Tile) -> float:
        alone, each = TILES[kind][tile]
        return max(alone, each * math.ceil(count_tiles(M, N, tile) / slots))

    return min(TILES[kind], key=estimate)


@lru_cache(maxsize=4096)
def prepare_launches(
    M: int, N: int, K: int, x_stride: int, w_stride: int, device: torch.device
) -> tuple[Any, Any]:
    """The two launches, worked out once for each shape."""
    slots, has_tma = card_of(device)
    tile = plan(M, N, slots, "TMA" if has_tma else "pointers")
    early, block = has_tma and not INTERPRETED, min(triton.next_power_of_2(K), 4096)
    settings: dict[str, Any] = {
        "BLOCK_M": tile.rows, "BLOCK_N": tile.cols, "BLOCK_K": tile.depth, "EARLY": early,
        "num_warps": tile.warps, "num_stages": tile.stages,
    }  # fmt: skip
    if early:
        settings["launch_pdl"] = True
    # Pointers cost Python less, and will do for a small tile unless K cuts their loads short.
    if has_tma and (tile.rows >= 64 or K % 16):
        settings["forms"] = (
            ((M, K), (x_stride, 1), (tile.rows, tile.depth)),
            ((N, K), (w_stride, 1), (tile.cols, tile.depth)),
        )
    return (
        keep(quantize_kernel, (M,), K, x_stride, BLOCK=block, EARLY=early, num_warps=8),
        keep(product_kernel, (count_tiles(M, N, tile),), M, N, K, x_stride, w_stride, **settings),
    )


def aligned(codes: Tensor) -> Tensor:
    """The codes, or a copy of them, in contiguous rows that start 16 bytes aligned."""
    down, across = codes.stride()
    is_aligned = across == 1 and down > 0 and down % 16 == 0 and codes.data_ptr() % 16 == 0
    return codes if is_aligned else padded_like(codes).copy_(codes)


def multiply(x: Tensor, codes: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
    (N, K), out = codes.shape, x.new_empty(*x.shape[:-1], codes.shape[0])
    if out.numel() == 0:
        return out
    if K == 0:
        return out.zero_() if bias is None else out.copy_(bias)
    M, codes, x_stride = x.numel() // K, aligned(codes), math.ceil(K / 128) * 128
    bias = None if bias is None else bias.contiguous()
    x_codes, x_scales = codes.new_empty(M, x_stride), scales.new_empty(M)
    quantize_rows, product = prepare_launches(M, N, K, x_stride, codes.stride(0), x.device)
    scales = scales.contiguous()
    quantize_rows(x.contiguous(), x_codes, x_scales)
    product(x_codes, codes, out, x_scales, scales, bias)
    return out


@lru_cache
def keep(kernel: Any, grid: Sizes, *numbers: Any, forms: Any = (), **settings: Any) -> Any:
    """A launch that lacks only its tensors. It keeps what kernel[grid] looks up on every call.

    A tensor that has a form (a shape, strides and a block) is passed as a descriptor.
    """
    rest = *numbers, *(settings[name] for name in kernel.arg_names if name in settings)
    kept: dict[Any, Any] = {}

    def launch(*tensors: Any) -> None:
        device = tensors[0].get_device()
        kinds = device, *[t if t is None else (t.dtype, t.data_ptr() % 16) for t in tensors]
        given = [TensorDescriptor(t, *f) if f else t for t, f in zip_longest(tensors, forms)]
        if (run := kept.get(kinds)) and device == torch.cuda.current_device():
            if forms:  # descriptors need a CUDA context, which a new thread may not have yet
                torch.cuda.set_device(device)
            run(*given, *rest, stream=triton.runtime.driver.active.get_current_stream(device))
            return
        with torch.cuda.device(device):
            torch.cuda.set_device(device)
            if compiled := kernel[grid](*given, *numbers, **settings):  # None if interpreted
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


multiply_op = operator(multiply, lambda x, codes, *_: x.new_empty(*x.shape[:-1], codes.shape[0]))


def check_tensor(name: str, tensor: Tensor, x: Tensor, *dtypes: torch.dtype) -> None:
    if getattr(tensor, "dtype", None) not in dtypes:
        raise TypeError(f"{name} must be a tensor of {' or '.join(map(str, dtypes))}")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if tensor.device != x.device:
        raise ValueError(f"{name} is on {tensor.device}, but x is on {x.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def check_vector(name: str, vector: Tensor, x: Tensor, N: int, *dtypes: torch.dtype) -> None:
    check_tensor(name, vector, x, *dtypes)
    if vector.shape != (N,):
        raise ValueError(f"{name} must be [{N}] to match codes, but is {tuple(vector.shape)}")


def int8_linear(x: Tensor, codes: Tensor, scales: Tensor, bias: Tensor | None = None) -> Tensor:
    check_tensor("x", x, x, *FLOATS)
    check_tensor("codes", codes, x, torch.int8)
    if codes.ndim != 2 or x.shape[-1:] != codes.shape[1:]:
        shapes = f"{tuple(x.shape)} and {tuple(codes.shape)}"
        raise ValueError(f"x and codes must be [..., K] and [N, K], but are {shapes}")
    N, K = codes.shape
    if K > MAX_K:
        raise ValueError(f"x has rows of {K:,}, and a sum of over {MAX_K:,} could overflow int32")
    if N > 2**30 or x.numel() > 2**30 * K:
        raise ValueError("x and codes may each have up to 2**30 rows")
    check_vector("scales", scales, x, N, torch.float32)
    if bias is not None:
        check_vector("bias", bias, x, N, *FLOATS)
    return multiply_op(x, codes, scales, bias)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    x, weight = torch.randn(20, 300, device=device), torch.randn(72, 300, device=device) / 17
    y = int8_linear(x, *quantize(weight))
    rounded = [codes.double() * scales[:, None] for codes, scales in map(quantize, (x, weight))]
    torch.testing.assert_close(y, nn.functional.linear(*rounded).float())
    exact = nn.functional.linear(x, weight)
    print("int8_linear matches PyTorch on the rounded matrices")
    print(f"the rounding changed the result by {(y - exact).norm() / exact.norm():.1%}")
