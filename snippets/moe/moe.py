"""A mixture-of-experts (MoE) layer of SwiGLU experts, with gradients and no wait for the GPU.

x: [T, H]. gate_up: [E, 2I, H], with the gate's rows first. down: [E, H, I]. All three of one dtype
(fp32, fp16 or bf16), in any layout; under autocast they are cast to its dtype. expert_ids: [T, K],
int32 or int64. expert_weights: [T, K], of any of those float dtypes. Returns a new contiguous
[T, H]: for each token, the sum over its K picks of weight * down[e] @ (silu(gate) * up), where gate
and up are the halves of gate_up[e] @ token. No token is dropped, however uneven the routing.

The host never reads expert_ids, so a CUDA graph can hold the call while they change. Nor can it
check them: a token with an id outside 0 to E - 1 gets NaN. There are no atomics, so the result and
all four gradients have the same bits on every run. A call takes memory for T * K rows of H + I
elements, and for up to 128 more rows for each expert.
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
DEVICE = "cpu" if INTERPRETED else "cuda"
BAND = tl.constexpr(8)
Sizes = tuple[int, ...]


class Tile(NamedTuple):
    rows: int
    cols: int
    depth: int  # how far along the sum one step goes, for 16-bit elements
    warps: int
    stages: int


# By the height of a strip. These fit every card's shared memory.
POINTER_TILES = {
    16: Tile(16, 64, 128, 4, 3),
    64: Tile(64, 128, 64, 4, 3),
    128: Tile(128, 128, 64, 8, 3),
}
DESCRIPTOR_TILE = Tile(128, 256, 64, 8, 4)


class Routing(NamedTuple):
    """The picks in order of expert. Each expert's group of rows is padded to whole strips."""

    picks: Tensor  # [strips, height]: token * K + k, or -1 for padding
    experts: Tensor  # of each strip
    n_strips: Tensor  # how many are in use; the rest of `picks` and `experts` is unwritten
    starts: Tensor  # each expert's first row
    counts: Tensor  # each expert's rows, without the padding
    rows: Tensor  # [T, K]: where each pick went

    @property
    def height(self) -> int:
        return self.picks.shape[1]

    @property
    def top_k(self) -> int:
        return self.rows.shape[1]


@triton.jit
def find_picks(ids_ptr, expert, first, n_picks, BLOCK: tl.constexpr):
    """A block of picks, and which of them chose this expert."""
    picks = first + tl.arange(0, BLOCK)
    return picks, tl.load(ids_ptr + picks, mask=picks < n_picks, other=-1) == expert


@triton.jit
def count_kernel(ids_ptr, counts_ptr, n_picks, BLOCK: tl.constexpr):
    expert, found = tl.program_id(0), tl.zeros((BLOCK,), tl.int32)
    for first in range(0, n_picks, BLOCK):
        _, is_ours = find_picks(ids_ptr, expert, first, n_picks, BLOCK)
        found += is_ours.to(tl.int32)
    tl.store(counts_ptr + expert, tl.sum(found))


@triton.jit
def place_kernel(
    ids_ptr, picks_ptr, experts_ptr, n_strips_ptr, starts_ptr, counts_ptr, rows_ptr, n_picks,
    HEIGHT: tl.constexpr, BLOCK_E: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    # region: place
    expert, others = tl.program_id(0), tl.arange(0, BLOCK_E)
    counts_before = tl.load(counts_ptr + others, mask=others < expert, other=0)
    first_strip = tl.sum(tl.cdiv(counts_before, HEIGHT))

    row = first_strip * HEIGHT
    for first in range(0, n_picks, BLOCK):
        picks, is_ours = find_picks(ids_ptr, expert, first, n_picks, BLOCK)
        rows = row + tl.cumsum(is_ours.to(tl.int32), 0) - 1
        tl.store(picks_ptr + rows, picks, mask=is_ours)
        tl.store(rows_ptr + picks, rows, mask=is_ours)
        row += tl.sum(is_ours.to(tl.int32))
    # endregion

    end_strip, padding = tl.cdiv(row, HEIGHT), row + tl.arange(0, HEIGHT)
    tl.store(picks_ptr + padding, -1, mask=padding < end_strip * HEIGHT)
    for strip in range(first_strip, end_strip):
        tl.store(experts_ptr + strip, expert)
    tl.store(starts_ptr + expert, first_strip * HEIGHT)
    if expert == tl.num_programs(0) - 1:
        tl.store(n_strips_ptr, end_strip)


@triton.jit
def banded_order(tile, tiles_m, tiles_n):
    """Number the tiles down the columns of a band of BAND strips, then the next band."""
    band_top = tile // (BAND * tiles_n) * BAND
    band_height = tl.minimum(tiles_m - band_top, BAND)  # the last band may be shorter
    place = tile - band_top * tiles_n
    return band_top + place % band_height, place // band_height


@triton.jit
def span(first, SIZE: tl.constexpr):
    """Indices from `first` on. They are widened, or offsets would wrap at 2**31."""
    return tl.cast(first, tl.int64) + tl.arange(0, SIZE)


@triton.jit
def load_rows(ptr, strides, rows, exists, col, n_cols, COLS: tl.constexpr):
    """Some columns of any rows of a matrix. A row that does not exist is zero."""
    cols = span(col, COLS)[None, :]
    ptrs = ptr + rows.to(tl.int64)[:, None] * strides[0] + cols * strides[1]
    return tl.load(ptrs, mask=exists[:, None] & (cols < n_cols), other=0.0)


@triton.jit
def load_sorted(matrix, row, col, n_cols, ROWS: tl.constexpr, COLS: tl.constexpr):
    """A tile of a matrix in sorted order, whose padding spares us a mask on the rows."""
    if isinstance(matrix, tl.tensor_descriptor):
        return matrix.load([row, col])
    else:
        rows, cols = span(row, ROWS)[:, None], span(col, COLS)[None, :]
        return tl.load(matrix + rows * n_cols + cols, mask=cols < n_cols, other=0.0)


@triton.jit
def store_sorted(matrix, tile, row, col, n_cols):
    if isinstance(matrix, tl.tensor_descriptor):
        matrix.store([row, col], tile.to(matrix.dtype))
    else:
        rows, cols = span(row, tile.shape[0])[:, None], span(col, tile.shape[1])[None, :]
        tl.store(matrix + rows * n_cols + cols, tile, mask=cols < n_cols)


@triton.jit
def halves(tile):
    """The left and the right half. Each thread holds columns of both, so no data moves."""
    return tile.reshape(tile.shape[0], 2, tile.shape[1] // 2).permute(0, 2, 1).split()


@triton.jit
def expand_kernel(
    x_ptr, gate_up, hidden, gates, ups, scales_ptr, picks_ptr, experts_ptr, n_strips_ptr,
    N, K, x_strides, weight_strides, TOP_K: tl.constexpr, PERSISTENT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """hidden = scale * silu(gate) * up, of N columns, for each sorted row's token and expert."""
    HALF: tl.constexpr = BLOCK_N // 2
    n_strips, tiles_n = tl.load(n_strips_ptr), tl.cdiv(N, HALF)
    n_tiles = n_strips * tiles_n
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=PERSISTENT):
        strip, tile_n = banded_order(tile, n_strips, tiles_n)
        row, col = strip * BLOCK_M, tile_n * HALF
        expert, picks = tl.load(experts_ptr + strip), tl.load(picks_ptr + span(row, BLOCK_M))

        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            a = load_rows(x_ptr, x_strides, picks // TOP_K, picks >= 0, k, K, BLOCK_K)
            # region: both
            if isinstance(gate_up, tl.tensor_descriptor):  # of [E, 2, N, K]
                b = gate_up.load([expert, 0, col, k]).reshape(BLOCK_N, BLOCK_K)
            else:
                half, units = span(0, BLOCK_N) // HALF, col + span(0, BLOCK_N) % HALF
                ptr = gate_up + expert.to(tl.int64) * weight_strides[0]
                b = load_rows(ptr, weight_strides[1:], half * N + units, units < N, k, K, BLOCK_K)
            total = tl.dot(a, b.T, total, input_precision="ieee")
            # endregion

        # region: activate
        gate, up = halves(total)
        if gates is not None:  # for the backward pass
            store_sorted(gates, gate, row, col, N)
            store_sorted(ups, up, row, col, N)
        scales = tl.load(scales_ptr + picks, mask=picks >= 0, other=0.0).to(tl.float32)
        store_sorted(hidden, scales[:, None] * gate * tl.sigmoid(gate) * up, row, col, N)
        # endregion


@triton.jit
def product_kernel(
    source, weights, result, picks_ptr, experts_ptr, n_strips_ptr,
    N, K, source_strides, weight_strides,
    TOP_K: tl.constexpr, COLUMN_MAJOR: tl.constexpr, PERSISTENT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """result = source @ weights[expert].T. With picks, `source` has a row for each token."""
    n_strips, tiles_n = tl.load(n_strips_ptr), tl.cdiv(N, BLOCK_N)
    n_tiles = n_strips * tiles_n
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=PERSISTENT):
        strip, tile_n = banded_order(tile, n_strips, tiles_n)
        row, col, expert = strip * BLOCK_M, tile_n * BLOCK_N, tl.load(experts_ptr + strip)
        if picks_ptr is not None:
            picks = tl.load(picks_ptr + span(row, BLOCK_M))

        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            if picks_ptr is not None:
                a = load_rows(source, source_strides, picks // TOP_K, picks >= 0, k, K, BLOCK_K)
            else:
                a = load_sorted(source, row, k, K, BLOCK_M, BLOCK_K)
            if not isinstance(weights, tl.tensor_descriptor):
                ptr, cols = weights + expert.to(tl.int64) * weight_strides[0], span(col, BLOCK_N)
                b = load_rows(ptr, weight_strides[1:], cols, cols < N, k, K, BLOCK_K).T
            elif COLUMN_MAJOR:
                b = weights.load([expert, k, col]).reshape(BLOCK_K, BLOCK_N)
            else:
                b = weights.load([expert, col, k]).reshape(BLOCK_N, BLOCK_K).T
            total = tl.dot(a, b, total, input_precision="ieee")

        left, right = halves(total)  # a whole tile would take the shared memory of a stage
        store_sorted(result, left, row, col, N)
        store_sorted(result, right, row, col + BLOCK_N // 2, N)


@triton.jit
def combine_kernel(
    results_ptr, y_ptr, ids_ptr, rows_ptr, n_tokens, N, n_experts,
    TOP_K: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    tiles_n = tl.cdiv(N, BLOCK_N)
    tokens = span(tl.program_id(0) // tiles_n * BLOCK_M, BLOCK_M)
    col, exists = tl.program_id(0) % tiles_n * BLOCK_N, tokens < n_tokens
    # region: combine
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k in tl.static_range(TOP_K):
        ids = tl.load(ids_ptr + tokens * TOP_K + k, mask=exists, other=-1)
        rows = tl.load(rows_ptr + tokens * TOP_K + k, mask=exists)
        was_placed = (ids >= 0) & (ids < n_experts)
        result = load_rows(results_ptr, (N, 1), rows, was_placed, col, N, BLOCK_N)
        total += tl.where(was_placed[:, None], result.to(tl.float32), float("nan"))
    # endregion
    cols = span(col, BLOCK_N)[None, :]
    tl.store(y_ptr + tokens[:, None] * N + cols, total, mask=exists[:, None] & (cols < N))


@triton.jit
def activation_gradient_kernel(
    d_hidden_ptr, gates_ptr, ups_ptr, scales_ptr, d_both_ptr, d_scales_ptr, picks_ptr, n_strips_ptr,
    N, HEIGHT: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """A row of d_both is the gradient of the gate, then that of up."""
    row = tl.program_id(0) * BLOCK_M
    if row >= tl.load(n_strips_ptr) * HEIGHT:
        return
    rows = span(row, BLOCK_M)
    picks = tl.load(picks_ptr + rows)
    scales = tl.load(scales_ptr + picks, mask=picks >= 0, other=0.0).to(tl.float32)[:, None]
    d_scales = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for col in range(0, N, BLOCK_N):
        d_hidden = load_sorted(d_hidden_ptr, row, col, N, BLOCK_M, BLOCK_N).to(tl.float32)
        gate = load_sorted(gates_ptr, row, col, N, BLOCK_M, BLOCK_N).to(tl.float32)
        up = load_sorted(ups_ptr, row, col, N, BLOCK_M, BLOCK_N).to(tl.float32)
        # region: derivatives
        sigmoid = tl.sigmoid(gate)
        d_scales += d_hidden * gate * sigmoid * up
        d_gate = scales * d_hidden * up * sigmoid * (1 + gate * (1 - sigmoid))
        d_up = scales * d_hidden * gate * sigmoid
        # endregion
        cols = span(col, BLOCK_N)[None, :]
        ptrs = d_both_ptr + rows[:, None] * (2 * N) + cols
        tl.store(ptrs, d_gate, mask=cols < N)
        tl.store(ptrs + N, d_up, mask=cols < N)
    tl.store(d_scales_ptr + picks, tl.sum(d_scales, 1), mask=picks >= 0)


@triton.jit
def weight_gradient_kernel(
    by_row, by_token, result, picks_ptr, starts_ptr, counts_ptr,
    M, N, token_strides, result_strides,
    TOP_K: tl.constexpr, COLUMN_MAJOR: tl.constexpr, PERSISTENT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """result[expert] = by_row.T @ by_token, summed over that expert's rows and their tokens."""
    expert, tiles_m, tiles_n = tl.program_id(1), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    start = tl.multiple_of(tl.load(starts_ptr + expert), BLOCK_K)
    count = tl.load(counts_ptr + expert)
    n_tiles = tiles_m * tiles_n
    for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), flatten=PERSISTENT):
        tile_m, tile_n = banded_order(tile, tiles_m, tiles_n)
        m, n = tile_m * BLOCK_M, tile_n * BLOCK_N
        # region: over_rows
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for step in range(tl.cdiv(count, BLOCK_K)):
            row = start + step * BLOCK_K
            a = load_sorted(by_row, row, m, M, BLOCK_K, BLOCK_M)
            if isinstance(by_token, tl.tensor_descriptor):  # of a copy in sorted order
                b = by_token.load([row, n])
            else:
                picks = tl.load(picks_ptr + span(row, BLOCK_K))
                b = load_rows(by_token, token_strides, picks // TOP_K, picks >= 0, n, N, BLOCK_N)
            total = tl.dot(a.T, b, total, input_precision="ieee")
        # endregion
        if isinstance(result, tl.tensor_descriptor):
            left, right = halves(total.to(result.dtype))
            if COLUMN_MAJOR:
                result.store([expert, n, m], left.T.reshape(result.block_shape))
                result.store([expert, n + BLOCK_N // 2, m], right.T.reshape(result.block_shape))
            else:
                result.store([expert, m, n], left.reshape(result.block_shape))
                result.store([expert, m, n + BLOCK_N // 2], right.reshape(result.block_shape))
        else:
            ms, ns = span(m, BLOCK_M)[:, None], span(n, BLOCK_N)[None, :]
            ptr = result + expert.to(tl.int64) * result_strides[0]
            ptrs = ptr + ms * result_strides[1] + ns * result_strides[2]
            tl.store(ptrs, total, mask=(ms < M) & (ns < N))


def strip_height(n_picks: int, n_experts: int, itemsize: int) -> int:
    """By the average group, since the host knows no more."""
    if n_picks < 12 * n_experts:
        return 16
    return 64 if n_picks < 56 * n_experts or itemsize == 4 else 128


def empty_routing(ids: Tensor, n_experts: int, height: int) -> Routing:
    """With room for any routing: the full strips, and a short one for each expert picked."""
    most_strips = ids.numel() // height + min(n_experts, ids.numel())
    shapes: Any = (most_strips, height), most_strips, 1, n_experts, n_experts, ids.shape
    return Routing(*(ids.new_empty(shape, dtype=torch.int32) for shape in shapes))


def sort_picks(ids: Tensor, routing: Routing) -> None:
    n_picks, n_experts = ids.numel(), len(routing.counts)
    block, warps = (256, 4) if n_picks <= 512 else (4096, 8)
    keep(count_kernel, (n_experts,), n_picks, BLOCK=block, num_warps=warps)(ids, routing.counts)
    keep(
        place_kernel, (n_experts,), n_picks, HEIGHT=routing.height,
        BLOCK_E=1 << (n_experts - 1).bit_length(), BLOCK=block, num_warps=warps,
    )(ids, *routing)  # fmt: skip


@lru_cache
def descriptor_slots(device: torch.device) -> int:
    """The SMs of a Hopper card, or 0. Other cards lack TMA, or the room for the tile."""
    if INTERPRETED:
        return 2
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major == 9 and not torch.version.hip else 0


def is_describable(tensor: Tensor) -> bool:
    """Whether TMA can address it: 16-bit elements in rows aligned to 16 bytes."""
    *pitches, step = tensor.stride()
    aligned = tensor.data_ptr() % 16 == 0 and all(p > 0 and p % 8 == 0 for p in pitches)
    return tensor.itemsize == 2 and step == 1 and aligned


def slots_for(routing: Routing, *tensors: Tensor) -> int:
    """The programs of a persistent grid that reads these tensors through descriptors, or 0."""
    is_allowed = routing.height == DESCRIPTOR_TILE.rows and all(map(is_describable, tensors))
    return descriptor_slots(routing.picks.device) if is_allowed else 0


def describe(tensor: Tensor, *block: int) -> tuple[Sizes, ...]:
    """The form of a descriptor: all but its tensor."""
    return tuple(tensor.shape), tensor.stride(), block


def settings_of(tile: Tile, itemsize: int) -> dict[str, int]:
    depth = max(tile.depth * 2 // itemsize, 16)
    blocks = {"BLOCK_M": tile.rows, "BLOCK_N": tile.cols, "BLOCK_K": depth}
    return blocks | {"num_warps": tile.warps, "num_stages": tile.stages}


def expand(
    x: Tensor, gate_up: Tensor, scales: Tensor, routing: Routing,
    hidden: Tensor, gates: Tensor | None = None, ups: Tensor | None = None,
) -> None:  # fmt: skip
    """The first product and the activation. It fills `hidden`, and any `gates` and `ups`."""
    N, K, slots = hidden.shape[1], x.shape[1], slots_for(routing, x, gate_up, hidden)
    tile = DESCRIPTOR_TILE if slots else POINTER_TILES[routing.height]
    most_tiles = len(routing.experts) * math.ceil(2 * N / tile.cols)
    forms: Any = ()
    if slots:
        both = describe(gate_up.unflatten(1, (2, N)), 1, 2, tile.cols // 2, tile.depth)
        half = describe(hidden, tile.rows, tile.cols // 2)
        forms = (None, both, half) if gates is None else (None, both, half, half, half)
    keep(
        expand_kernel, (min(slots or most_tiles, most_tiles),), N, K, x.stride(), gate_up.stride(),
        forms=forms, TOP_K=routing.top_k, PERSISTENT=bool(slots), **settings_of(tile, x.itemsize),
    )(x, gate_up, hidden, gates, ups, scales, *routing[:3])  # fmt: skip


def multiply(source: Tensor, weights: Tensor, routing: Routing, gather: bool = False) -> Tensor:
    """Each sorted row times its expert's weights.T. To gather, `source` holds the tokens."""
    (_, N, K), column_major = weights.shape, weights.stride(2) != 1
    stored = weights.mT if column_major else weights
    result = source.new_empty(routing.picks.numel(), N)
    slots = slots_for(routing, stored, result, source)
    tile = DESCRIPTOR_TILE if slots else POINTER_TILES[routing.height]
    most_tiles = len(routing.experts) * math.ceil(N / tile.cols)
    forms: Any = ()
    if slots:
        block = (tile.depth, tile.cols) if column_major else (tile.cols, tile.depth)
        rows = None if gather else describe(source, tile.rows, tile.depth)
        forms = rows, describe(stored, 1, *block), describe(result, tile.rows, tile.cols // 2)
    keep(
        product_kernel, (min(slots or most_tiles, most_tiles),), N, K, source.stride(),
        weights.stride(), forms=forms, TOP_K=routing.top_k, COLUMN_MAJOR=column_major,
        PERSISTENT=bool(slots), **settings_of(tile, source.itemsize),
    )(source, weights, result, routing.picks if gather else None, *routing[1:3])  # fmt: skip
    return result


def combine(results: Tensor, ids: Tensor, routing: Routing) -> Tensor:
    """For each token, the sum of its picks' rows."""
    n_tokens, N = len(ids), results.shape[1]
    y, block_n = results.new_empty(n_tokens, N), min(1 << (N - 1).bit_length(), 256)
    block_m = 2048 // block_n
    keep(
        combine_kernel, (math.ceil(n_tokens / block_m) * math.ceil(N / block_n),),
        n_tokens, N, len(routing.counts), TOP_K=routing.top_k, BLOCK_M=block_m, BLOCK_N=block_n,
    )(results, y, ids, routing.rows)  # fmt: skip
    return y


def activation_gradient(
    d_hidden: Tensor, gates: Tensor, ups: Tensor, scales: Tensor, routing: Routing
) -> tuple[Tensor, Tensor]:
    """The gradients of the gates and ups, side by side, and of the scales."""
    n_rows, N = d_hidden.shape
    d_both = d_hidden.new_empty(n_rows, 2 * N)
    d_scales = scales.new_full(scales.shape, math.nan)  # stays where an id names no expert
    block_n = min(1 << (N - 1).bit_length(), 128)
    block_m = min(2048 // block_n, routing.height)
    keep(
        activation_gradient_kernel, (n_rows // block_m,), N,
        HEIGHT=routing.height, BLOCK_M=block_m, BLOCK_N=block_n,
    )(d_hidden, gates, ups, scales, d_both, d_scales, routing.picks, routing.n_strips)  # fmt: skip
    return d_both, d_scales


def sorted_copy(tokens: Tensor, routing: Routing) -> Tensor:
    """The token of each sorted row. Padding gets a row of zeros, which is put before token 0."""
    picks = routing.picks.flatten().clamp(-1, routing.rows.numel() - 1)  # some are unwritten
    padded = nn.functional.pad(tokens, (0, 0, 1, 0))
    return padded.index_select(0, picks // routing.top_k + 1)  # PyTorch's // rounds down


def weight_gradient(by_row: Tensor, by_token: Tensor, result: Tensor, routing: Routing) -> None:
    (n_experts, M, N), column_major = result.shape, result.stride(2) != 1
    stored = result.mT if column_major else result
    tile = Tile(128, 128, min(routing.height, 32), 2 * by_row.itemsize, 5)
    forms: Any = ()
    tiles_each = 1
    if N % 8 == 0 and slots_for(routing, by_row, stored):
        # A gather along the sum needs new addresses at every step, and costs more than a copy.
        by_token, tile, tiles_each = sorted_copy(by_token, routing), DESCRIPTOR_TILE, 6
        block = (tile.cols // 2, tile.rows) if column_major else (tile.rows, tile.cols // 2)
        inputs = describe(by_row, tile.depth, tile.rows), describe(by_token, tile.depth, tile.cols)
        forms = *inputs, describe(stored, 1, *block)
    n_tiles = math.ceil(M / tile.rows) * math.ceil(N / tile.cols)
    keep(
        weight_gradient_kernel, (math.ceil(n_tiles / tiles_each), n_experts),
        M, N, by_token.stride(), result.stride(), forms=forms, TOP_K=routing.top_k,
        COLUMN_MAJOR=column_major, PERSISTENT=bool(forms), **settings_of(tile, by_row.itemsize),
    )(by_row, by_token, result, routing.picks, routing.starts, routing.counts)  # fmt: skip


def allocate(
    x: Tensor, down: Tensor, ids: Tensor, is_training: bool
) -> tuple[Routing, list[Tensor]]:
    """The tables, and the activations: hidden, and for a backward pass the gates and the ups."""
    n_experts, _, inner = down.shape
    routing = empty_routing(ids, n_experts, strip_height(ids.numel(), n_experts, x.itemsize))
    n_activations = 3 if is_training else 1
    return routing, [x.new_empty(routing.picks.numel(), inner) for _ in range(n_activations)]


def forward_shapes(
    x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor, is_training: bool
) -> list[Tensor]:
    routing, activations = allocate(x, down, ids, is_training)
    return [x.new_empty(x.shape), *routing, *activations]


def moe_forward(
    x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor, is_training: bool
) -> list[Tensor]:
    """The result, and then what the backward pass takes as `saved`."""
    if ids.numel() == 0 or down.numel() == 0:
        return [t.zero_() for t in forward_shapes(x, gate_up, down, ids, scales, is_training)]
    ids, scales = ids.contiguous(), scales.contiguous()
    routing, activations = allocate(x, down, ids, is_training)
    # region: forward
    sort_picks(ids, routing)
    expand(x, gate_up, scales, routing, *activations)
    results = multiply(activations[0], down, routing)
    y = combine(results, ids, routing)
    # endregion
    return [y, *routing, *activations]


def backward_shapes(
    x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor,
    dy: Tensor, saved: list[Tensor], needs: list[bool],
) -> list[Tensor]:  # fmt: skip
    """A gradient that is not needed is empty."""
    pairs = zip((x, gate_up, down, scales), (*needs, True), strict=True)
    return [tensor.new_empty(tensor.shape if is_needed else (0,)) for tensor, is_needed in pairs]


def moe_backward(
    x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor,
    dy: Tensor, saved: list[Tensor], needs: list[bool],
) -> list[Tensor]:  # fmt: skip
    gradients = backward_shapes(x, gate_up, down, ids, scales, dy, saved, needs)
    if ids.numel() == 0 or down.numel() == 0:
        return [gradient.zero_() for gradient in gradients]
    dx, d_gate_up, d_down, _ = gradients
    needs_dx, needs_d_gate_up, needs_d_down = needs
    routing, (hidden, gates, ups) = Routing(*saved[:-3]), saved[-3:]
    ids, scales, dy = ids.contiguous(), scales.contiguous(), dy.contiguous()
    # region: backward
    d_hidden = multiply(dy, down.mT, routing, gather=True)
    d_both, d_scales = activation_gradient(d_hidden, gates, ups, scales, routing)
    if needs_dx:
        dx = combine(multiply(d_both, gate_up.mT, routing), ids, routing)
    if needs_d_gate_up:
        weight_gradient(d_both, x, d_gate_up, routing)
    if needs_d_down:
        weight_gradient(hidden, dy, d_down.mT, routing)
    # endregion
    return [dx, d_gate_up, d_down, d_scales]


@lru_cache
def keep(kernel: Any, grid: Sizes, *numbers: Any, forms: Any = (), **settings: Any) -> Any:
    """A launch that lacks only its tensors. It keeps what kernel[grid] looks up on every call.

    A tensor that has a form, from `describe`, is passed as a descriptor.
    """
    rest = *numbers, *(settings[name] for name in kernel.arg_names if name in settings)
    kept: dict[Any, Any] = {}

    def launch(*tensors: Any) -> None:
        device = tensors[0].get_device()
        kinds = device, *[t if t is None else (t.dtype, t.data_ptr() % 16) for t in tensors]
        given = [TensorDescriptor(t, *f) if f else t for t, f in zip_longest(tensors, forms)]
        with torch.cuda.device(device):
            torch.cuda.set_device(device)  # autograd's thread may have no CUDA context yet
            if run := kept.get(kinds):
                run(*given, *rest, stream=triton.runtime.driver.active.get_current_stream(device))
            elif compiled := kernel[grid](*given, *numbers, **settings):  # None if interpreted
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


forward_op = operator(moe_forward, fake=forward_shapes)
backward_op = operator(moe_backward, fake=backward_shapes)


class MoE(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor
    ) -> Tensor:
        y, *saved = forward_op(x, gate_up, down, ids, scales, True)
        ctx.save_for_backward(x, gate_up, down, ids, scales, *saved)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, gate_up, down, ids, scales, *saved = ctx.saved_tensors
        needs_dx, needs_d_gate_up, needs_d_down, _, _ = ctx.needs_input_grad
        needs = [needs_dx, needs_d_gate_up, needs_d_down]
        *gradients, d_scales = backward_op(x, gate_up, down, ids, scales, dy, saved, needs)
        wanted = [g if is_needed else None for g, is_needed in zip(gradients, needs, strict=True)]
        return *wanted, None, d_scales


def checked(name: str, tensor: Tensor, may_cast: bool = True) -> Tensor:
    """The tensor, in autocast's dtype if that is on."""
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if may_cast and torch.is_autocast_enabled(DEVICE):
        tensor = tensor.to(torch.get_autocast_dtype(DEVICE))
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    return tensor


def check_together(x: Tensor, gate_up: Tensor, down: Tensor, ids: Tensor, scales: Tensor) -> None:
    if getattr(ids, "dtype", None) not in (torch.int32, torch.int64):
        raise TypeError("expert_ids must be a tensor of int32 or int64")
    if x.ndim != 2:
        raise ValueError(f"x must be [T, H], but is {tuple(x.shape)}")
    if down.ndim != 3 or down.shape[0] == 0 or down.shape[1] != x.shape[1]:
        raise ValueError(f"down must be [E, {x.shape[1]}, I], E > 0, but is {tuple(down.shape)}")
    if ids.ndim != 2 or ids.shape[0] != x.shape[0]:
        raise ValueError(f"expert_ids must be [{x.shape[0]}, K], but is {tuple(ids.shape)}")
    n_experts, width, inner = down.shape
    if gate_up.shape != (n_experts, 2 * inner, width):
        shapes = f"{(n_experts, 2 * inner, width)} to suit down, but is {tuple(gate_up.shape)}"
        raise ValueError(f"gate_up must be {shapes}")
    if scales.shape != ids.shape:
        raise ValueError(f"expert_weights must be {tuple(ids.shape)}, but is {tuple(scales.shape)}")
    if ids.numel() >= 2**29:
        raise ValueError("expert_ids must have fewer than 2**29 elements")
    if n_experts > 2**14 or max(width, inner) >= 2**29:
        raise ValueError("down must have at most 2**14 experts, and sizes under 2**29")
    others = {"gate_up": gate_up, "down": down, "expert_ids": ids, "expert_weights": scales}
    for name, tensor in others.items():
        if tensor.device != x.device:
            raise ValueError(f"{name} is on {tensor.device}, but x is on {x.device}")
        if name in ("gate_up", "down") and tensor.dtype != x.dtype:
            raise ValueError(f"{name} is {tensor.dtype}, but x is {x.dtype}")


def moe(
    x: Tensor, gate_up: Tensor, down: Tensor, expert_ids: Tensor, expert_weights: Tensor
) -> Tensor:
    x, gate_up, down = checked("x", x), checked("gate_up", gate_up), checked("down", down)
    inputs = x, gate_up, down, expert_ids, checked("expert_weights", expert_weights, may_cast=False)
    check_together(*inputs)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
        return MoE.apply(*inputs)
    return forward_op(*inputs, False)[0]


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    shapes = (9, 48), (4, 32, 48), (4, 48, 16)
    x, gate_up, down = (torch.randn(shape, device=DEVICE) / 3 for shape in shapes)
    weights, ids = torch.randn(9, 4, device=DEVICE).softmax(-1).topk(2)
    leaves = [tensor.requires_grad_() for tensor in (x, gate_up, down, weights)]
    gate, up = (gate_up[ids] * x[:, None, None]).sum(-1).chunk(2, -1)
    results = (down[ids] * (nn.functional.silu(gate) * up)[:, :, None]).sum(-1)
    upstream = torch.randn_like(x)
    ours, pytorch = (
        (y, *torch.autograd.grad(y, leaves, upstream))
        for y in (moe(x, gate_up, down, ids, weights), (weights[..., None] * results).sum(1))
    )
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-4)
    print("moe and its gradients match PyTorch on 9 tokens, each sent to 2 of 4 experts")
