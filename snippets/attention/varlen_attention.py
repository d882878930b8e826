"""Attention within each of many sequences that are packed end to end, with gradients.

q: [T_q, H, D]. k, v: [T_k, H_kv, D], where H_kv divides H and D is at most 256. All of one dtype
(fp32, fp16 or bf16); under autocast they are cast to its dtype. cu_seqlens_q, cu_seqlens_k:
[B + 1], int32 or int64. Sequence b has the queries from cu_seqlens_q[b] up to cu_seqlens_q[b + 1],
and its keys likewise. It may have none of either. Returns a contiguous [T_q, H, D].

A sequence's queries stand at the end of its keys: the last query is level with the last key.

    causal    A query sees no later key.
    window    A query sees keys fewer than `window` positions away: only earlier ones if causal.
    softcap   Each score s becomes softcap * tanh(s / softcap).

A query that sees no key gives zeros. Tokens before the first sequence or after the last may hold
anything, and their outputs and gradients are zeros. The host never reads cu_seqlens, so a CUDA
graph stays right when it changes. If it decreases or is out of range, every result is NaN.

Every working program reads all of cu_seqlens, which is meant for up to a few thousand sequences.

Results and gradients are the same on every run, and no sequence affects another. fp32 keeps its
full precision, and so uses no tensor cores. Views are read in place, unless their rows are not
aligned runs of memory. Within a sequence, hidden values must be finite, since a weight of 0 times a
NaN is NaN, and scores must stay under about 10**8.
"""

import math
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from triton.tools.ragged_tma import create_ragged_descriptor, to_ragged_indices

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"
LOG2_E = tl.constexpr(math.log2(math.e))
BLOCK_BOUNDS = tl.constexpr(256)
FAULT = tl.constexpr(2**30)  # above the number of any span
HEADS_TOGETHER = 8  # these go through the jobs side by side, and their keys should fit in L2
# These change from batch to batch. Left alone, they would compile many versions.
VARYING = ["cu_q", "cu_k", "n_bounds", "total_q", "total_k", "together", "group", "low", "high"]


@triton.jit
def bound(cu_seqlens, i):
    """cu_seqlens[i], as if it had a 0 before its start and the number of tokens after its end."""
    ptr, n_bounds, total = cu_seqlens
    return tl.load(ptr + i, mask=(i >= 0) & (i < n_bounds), other=tl.where(i < 0, 0, total))


@triton.jit
def find_span(own, other, job, BLOCK: tl.constexpr):
    """Which span has this job, and are all the bounds in order?

    Span i runs from bound i - 1 to bound i. The first and the last are outside every sequence.
    """
    _, n_bounds, _ = own
    latest = tl.zeros((BLOCK_BOUNDS,), tl.int32)
    for start in range(0, n_bounds + 1, BLOCK_BOUNDS):
        spans = start + tl.arange(0, BLOCK_BOUNDS)
        begins = bound(own, spans - 1)
        faults = (begins > bound(own, spans)) | (bound(other, spans - 1) > bound(other, spans))
        begun = tl.where(begins // BLOCK + spans <= job, spans, 0)
        latest = tl.maximum(latest, tl.where(faults, FAULT, begun))
    span = tl.max(latest)
    return tl.where(span < FAULT, span, 0), span < FAULT


@triton.jit
def job_and_head(own, together, BLOCK: tl.constexpr):
    _, n_bounds, total = own
    # region: order
    n_jobs, turn = total // BLOCK + n_bounds + 1, tl.program_id(0) // together
    job, head = turn % n_jobs, turn // n_jobs * together + tl.program_id(0) % together
    # endregion
    return job, head


@triton.jit
def is_past_the_end(own, together, BLOCK: tl.constexpr):
    """Whether this job belongs to a span that begins after the last token. One load tells."""
    total = own[2]
    job, _head = job_and_head(own, together, BLOCK)
    return bound(own, job - total // BLOCK - 1) == total


@triton.jit
def tokens_of(cu_seqlens, span):
    """A span's first token, and how many it has."""
    begin = bound(cu_seqlens, span - 1).to(tl.int32)
    return begin, bound(cu_seqlens, span).to(tl.int32) - begin


@triton.jit
def locate(own, other, together, BLOCK: tl.constexpr):
    """This program's head, span and tile, the span's own tokens, and those that they meet.

    Sums start from `blank`. It is NaN if the bounds are bad, and all tokens are then one span.
    """
    _, n_bounds, total = own
    job, head = job_and_head(own, together, BLOCK)
    # region: locate
    span, is_valid = find_span(own, other, job, BLOCK)
    begin, length = tokens_of(own, span)
    other_begin, other_length = tokens_of(other, span)
    tile = job - (begin // BLOCK + span)
    # endregion
    is_sequence = is_valid & (span > 0) & (span < n_bounds)
    tokens = tl.where(is_valid, begin, 0), tl.where(is_valid, length, total)
    others = other_begin, tl.where(is_sequence, other_length, 0)
    blank = tl.where(is_valid, 0.0, float("nan"))
    return head, span, tl.where(is_valid, tile, job), tokens, others, blank


@triton.jit
def tile_pointers(tensor, tokens, head, row, ROWS: tl.constexpr, DIM: tl.constexpr):
    ptr, token_stride, head_stride, width = tensor
    begin, length = tokens
    rows, dims = tl.arange(0, ROWS)[:, None], tl.arange(0, DIM)[None, :]
    ptr += tl.cast(begin + row, tl.int64) * token_stride + tl.cast(head, tl.int64) * head_stride
    return ptr + (rows.to(tl.int64) * token_stride + dims), (rows < length - row) & (dims < width)


@triton.jit
def tile_indices(tokens, head, row):
    """A ragged descriptor has two more dimensions, which move its edge to the sequence's end."""
    outer, inner, row = to_ragged_indices(tokens[0], tokens[1], row)
    return outer, inner, head, row, 0


@triton.jit
def load_tile(tensor, tokens, head, row, ROWS: tl.constexpr, DIM: tl.constexpr):
    """Rows of one head of one sequence, with zeros past its end and past the head's width."""
    if isinstance(tensor, tl.tensor_descriptor):
        tile = tensor.load(tile_indices(tokens, head, row)).reshape(ROWS, DIM)
    else:
        pointers, in_range = tile_pointers(tensor, tokens, head, row, ROWS, DIM)
        tile = tl.load(pointers, mask=in_range, other=0.0)
    return tile


@triton.jit
def store_tile(tensor, tokens, head, row, tile):
    if isinstance(tensor, tl.tensor_descriptor):
        block = tile.to(tensor.dtype).reshape(tensor.block_shape)
        tensor.store(tile_indices(tokens, head, row), block)
    else:
        pointers, in_range = tile_pointers(tensor, tokens, head, row, *tile.shape)
        tl.store(pointers, tile, mask=in_range)


@triton.jit
def load_numbers(tensor, queries, span, head, q_start, BLOCK_Q: tl.constexpr):
    """A number for each query. These lie in rows of 16, and each span starts a new row, so that
    the loads are aligned wherever it begins."""
    rows = queries[0] // 16 + span, tl.cdiv(queries[1], 16)
    return load_tile(tensor, rows, head, q_start // 16, BLOCK_Q // 16, 16).reshape(BLOCK_Q)


@triton.jit
def store_numbers(tensor, queries, span, head, q_start, numbers):
    rows = queries[0] // 16 + span, tl.cdiv(queries[1], 16)
    store_tile(tensor, rows, head, q_start // 16, numbers.reshape(numbers.shape[0] // 16, 16))


@triton.jit
def in_registers(tile, BLOCK_K: tl.constexpr):
    """Hopper's tensor cores read a loaded tile from shared memory each time, and a computed one
    from registers. Adding zero frees that memory, and its bandwidth, for the tiles that change."""
    # Keep both limits. A wider tile spills. If the tile has the shape of the weights, the ptxas
    # that comes with Triton 3.6 gives both the same registers, and the result is silently wrong.
    if tile.shape[1] > BLOCK_K and tile.shape[1] <= 128:
        tile += 0.0
    return tile


@triton.jit
def dot(a, b, total=None):
    return tl.dot(a.to(b.dtype), b, total, input_precision="ieee")


@triton.jit
def tanh(x, dtype: tl.constexpr):
    """This formula cancels near 0. Beside 16-bit inputs that is harmless, and fp32 needs fp64."""
    if dtype == tl.float32:
        x = x.to(tl.float64)
    return (1 - 2 / (tl.exp(2 * x) + 1)).to(tl.float32)


@triton.jit
def score_tile(q, k, q_start, k_start, rule, softcap, KEYS_DOWN: tl.constexpr = False):
    """One tile of scores, for all three kernels. The true scores are `scores * unit / LOG2_E`.

    `slope` is the derivative of the soft cap, which only the backward pass uses.
    """
    n_keys, low, high, scale = rule
    queries, keys = q_start + tl.arange(0, q.shape[0]), k_start + tl.arange(0, k.shape[0])
    if KEYS_DOWN:
        scores, queries, keys = dot(k, q.T), queries[None, :], keys[:, None]
    else:
        scores, queries, keys = dot(q, k.T), queries[:, None], keys[None, :]

    unit, slope = scale, 1.0
    if softcap is not None:
        scores, unit = tanh(scores * (scale / softcap), q.dtype), softcap
        slope = 1 - scores * scores

    q_last, k_last = q_start + q.shape[0] - 1, k_start + k.shape[0] - 1
    if (k_last >= n_keys) | (k_start < q_last + low) | (k_last > q_start + high):
        last = tl.minimum(queries + high, n_keys - 1)
        scores = tl.where((keys >= queries + low) & (keys <= last), scores, -float("inf"))
    return scores, unit * LOG2_E, slope


@triton.jit
def align_ends(queries, keys, low, high):
    """Query i sees keys i + low to i + high. Move both, to put the last query by the last key."""
    offset = keys[1] - queries[1]
    return low + offset, high + offset


@triton.jit
def band(start, ROWS: tl.constexpr, low, high, n_others, STEP: tl.constexpr):
    """Row i meets others i + low to i + high. The first that a tile meets, and how many.

    Loops over them count from 0. One that started at `first`, which comes from find_span's loop,
    would make Triton 3.9 forget that the rows are aligned, and load them an element at a time.
    """
    first = tl.maximum(start + low, 0) // STEP * STEP
    return first, tl.minimum(start + ROWS + high, n_others) - first


@triton.jit(do_not_specialize=VARYING)
def varlen_kernel(
    q_in, out_to, k_in, v_in, lse_to,
    cu_q, cu_k, n_bounds, total_q, total_k, together, group, low, high, scale, softcap,
    DIM: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # region: start
    q_bounds, k_bounds = (cu_q, n_bounds, total_q), (cu_k, n_bounds, total_k)
    if is_past_the_end(q_bounds, together, BLOCK_Q):
        return
    head, span, tile, queries, keys, blank = locate(q_bounds, k_bounds, together, BLOCK_Q)
    q_start = (tl.cdiv(queries[1], BLOCK_Q) - 1 - tile) * BLOCK_Q  # late queries have most to do
    if q_start < 0:  # a spare job
        return
    low, high = align_ends(queries, keys, low, high)
    # endregion
    rule = keys[1], low, high, scale
    q = in_registers(load_tile(q_in, queries, head, q_start, BLOCK_Q, DIM), BLOCK_K)

    top = tl.full((BLOCK_Q,), -3e38, tl.float32)  # not -inf, as -inf minus -inf is NaN
    total = tl.zeros((BLOCK_Q,), tl.float32)
    out = tl.full((BLOCK_Q, DIM), blank, tl.float32)
    first, count = band(q_start, BLOCK_Q, low, high, keys[1], BLOCK_K)
    for done in range(0, count, BLOCK_K):
        k_start = first + done
        k = load_tile(k_in, keys, head // group, k_start, BLOCK_K, DIM)
        scores, unit, _slope = score_tile(q, k, q_start, k_start, rule, softcap)
        new_top = tl.maximum(top, tl.max(scores, axis=1) * unit)
        weights = tl.exp2(scores * unit - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        top, total = new_top, total * shrink + tl.sum(weights, axis=1)
        v = load_tile(v_in, keys, head // group, k_start, BLOCK_K, DIM)
        out = dot(weights, v, out * shrink[:, None])

    total = tl.where(total == 0, 1.0, total)  # a query that saw no key
    store_tile(out_to, queries, head, q_start, out * (1 / total)[:, None])
    if lse_to is not None:  # only the backward pass needs it
        store_numbers(lse_to, queries, span, head, q_start, top + tl.log2(total))


@triton.jit(do_not_specialize=VARYING)
def dq_kernel(
    q_in, out_in, d_out_in, dq_to, k_in, v_in, lse_in, delta_to,
    cu_q, cu_k, n_bounds, total_q, total_k, together, group, low, high, scale, softcap,
    DIM: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    q_bounds, k_bounds = (cu_q, n_bounds, total_q), (cu_k, n_bounds, total_k)
    if is_past_the_end(q_bounds, together, BLOCK_Q):
        return
    head, span, tile, queries, keys, blank = locate(q_bounds, k_bounds, together, BLOCK_Q)
    q_start = (tl.cdiv(queries[1], BLOCK_Q) - 1 - tile) * BLOCK_Q
    if q_start < 0:
        return
    low, high = align_ends(queries, keys, low, high)
    rule = keys[1], low, high, scale
    q = in_registers(load_tile(q_in, queries, head, q_start, BLOCK_Q, DIM), BLOCK_K)
    d_out = in_registers(load_tile(d_out_in, queries, head, q_start, BLOCK_Q, DIM), BLOCK_K)
    out = load_tile(out_in, queries, head, q_start, BLOCK_Q, DIM)
    lse = load_numbers(lse_in, queries, span, head, q_start, BLOCK_Q)
    delta = tl.sum(d_out.to(tl.float32) * out.to(tl.float32), axis=1)
    store_numbers(delta_to, queries, span, head, q_start, delta)

    dq = tl.full((BLOCK_Q, DIM), blank, tl.float32)
    first, count = band(q_start, BLOCK_Q, low, high, keys[1], BLOCK_K)
    for done in range(0, count, BLOCK_K):
        k_start = first + done
        k = load_tile(k_in, keys, head // group, k_start, BLOCK_K, DIM)
        v = load_tile(v_in, keys, head // group, k_start, BLOCK_K, DIM)
        scores, unit, slope = score_tile(q, k, q_start, k_start, rule, softcap)
        weights = tl.exp2(scores * unit - lse[:, None])
        d_scores = weights * (dot(d_out, v.T) - delta[:, None]) * slope
        dq = dot(d_scores, k, dq)
    store_tile(dq_to, queries, head, q_start, dq * scale)


@triton.jit(do_not_specialize=VARYING)
def dk_dv_kernel(
    q_in, d_out_in, k_in, v_in, dk_to, dv_to, lse_in, delta_in,
    cu_q, cu_k, n_bounds, total_q, total_k, together, group, low, high, scale, softcap,
    DIM: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    q_bounds, k_bounds = (cu_q, n_bounds, total_q), (cu_k, n_bounds, total_k)
    if is_past_the_end(k_bounds, together, BLOCK_K):
        return
    kv_head, span, tile, keys, queries, blank = locate(k_bounds, q_bounds, together, BLOCK_K)
    k_start = tile * BLOCK_K  # early keys are seen by the most queries
    if k_start >= keys[1]:
        return
    low, high = align_ends(queries, keys, low, high)
    rule = keys[1], low, high, scale
    k = load_tile(k_in, keys, kv_head, k_start, BLOCK_K, DIM)
    v = load_tile(v_in, keys, kv_head, k_start, BLOCK_K, DIM)

    dk = tl.full((BLOCK_K, DIM), blank, tl.float32)
    dv = tl.full((BLOCK_K, DIM), blank, tl.float32)
    first, count = band(k_start, BLOCK_K, -high, -low, queries[1], BLOCK_Q)
    for head in range(kv_head * group, (kv_head + 1) * group):
        for done in range(0, count, BLOCK_Q):
            q_start = first + done
            # Past the last query, d_out and delta are zeros, and add nothing to either sum.
            q = load_tile(q_in, queries, head, q_start, BLOCK_Q, DIM)
            d_out = load_tile(d_out_in, queries, head, q_start, BLOCK_Q, DIM)
            lse = load_numbers(lse_in, queries, span, head, q_start, BLOCK_Q)
            delta = load_numbers(delta_in, queries, span, head, q_start, BLOCK_Q)
            scores, unit, slope = score_tile(q, k, q_start, k_start, rule, softcap, KEYS_DOWN=True)
            weights = tl.exp2(scores * unit - lse[None, :])
            d_scores = weights * (dot(v, d_out.T) - delta[None, :]) * slope
            dv = dot(weights, d_out, dv)
            dk = dot(d_scores, q, dk)
    store_tile(dk_to, keys, kv_head, k_start, dk * scale)
    store_tile(dv_to, keys, kv_head, k_start, dv)


class Tile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


# For each head width, a tile for each of these kernels.
KERNELS = varlen_kernel, dq_kernel, dk_dv_kernel
HOPPER_TILES = {
    64: (Tile(64, 128, 4, 2), Tile(64, 64, 4, 3), Tile(64, 64, 4, 3)),
    128: (Tile(64, 64, 4, 3), Tile(64, 64, 4, 3), Tile(64, 64, 4, 2)),
    256: (Tile(128, 64, 8, 2), Tile(64, 32, 4, 2), Tile(32, 64, 8, 2)),
}
OTHER_TILES = {  # these fit the smallest shared memory, AMD's 64 KiB
    64: (Tile(128, 64, 4, 2), Tile(64, 64, 4, 2), Tile(32, 64, 4, 2)),
    128: (Tile(64, 64, 4, 2), Tile(64, 32, 4, 2), Tile(32, 64, 4, 2)),
    256: (Tile(64, 16, 4, 2), Tile(32, 16, 4, 2), Tile(16, 32, 4, 2)),
}
FP32_TILES = {
    64: (Tile(32, 32, 8, 1),) * 3,
    128: (Tile(16, 16, 8, 1),) * 3,
    256: (Tile(16, 16, 8, 1),) * 3,
}


@lru_cache
def plan(kernel: Any, width: int, dtype: Any, device: Any, is_large: bool, *key: Any) -> Any:
    """Whether to use descriptors, the tile, and a list in which to keep the compiled kernel.
    `key` is all else that Triton compiles for, so that such calls share no list."""
    describes = dtype.itemsize == 2 and width % 8 == 0 and is_large
    if describes and not INTERPRETED:
        major = torch.cuda.get_device_properties(device).major
        describes = major in (9, 10) and not torch.version.hip
    tiles = HOPPER_TILES if describes else OTHER_TILES if dtype.itemsize == 2 else FP32_TILES
    dim = max(triton.next_power_of_2(width), 16)
    return describes, dim, tiles[max(dim, 64)][KERNELS.index(kernel)], []


def aligned(x: Tensor) -> Tensor:
    """x, or a copy if its rows are not runs of memory that start on multiples of 16 bytes."""
    *strides, step = x.stride()
    is_spaced = 0 not in strides and math.gcd(*strides) * x.itemsize % 16 == 0
    return x if step == 1 and is_spaced and x.data_ptr() % 16 == 0 else contiguous_like(x).copy_(x)


def contiguous_like(x: Tensor) -> Tensor:
    return x.new_empty(*x.shape)


def per_query(q: Tensor, cu_q: Tensor) -> Tensor:
    """Room for a number for each query, as load_numbers reads them."""
    return q.new_empty(q.shape[0] // 16 + cu_q.numel() + 1, q.shape[1], 16, dtype=torch.float32)


def launch(
    kernel: Any, by_query: list[Tensor], by_key: list[Tensor], numbers: list[Any],
    cu_q: Tensor, cu_k: Tensor, rule: Any,
) -> None:  # fmt: skip
    """Each kernel takes tensors shaped as q, then as k, then those with a number for each query."""
    q, n_bounds = by_query[0], cu_q.numel()
    (total_q, n_heads, width), (total_k, kv_heads, _) = q.shape, by_key[0].shape
    # Making descriptors takes Python longer than the GPU needs for a small problem.
    is_large = INTERPRETED or max(total_q, total_k) * n_heads * width > 2**22
    key = cu_q.dtype, cu_k.dtype, rule[-1] is None, numbers[0] is None
    strides = [x.stride() for x in by_query + by_key]
    describes, dim, tile, kept = plan(kernel, width, q.dtype, q.device, is_large, key, *strides)

    def view(x: Tensor, rows: int, columns: int) -> Any:
        if describes:
            return create_ragged_descriptor(x.transpose(0, 1), [1, rows, columns], ragged_dim=1)
        return x, *x.stride()[:2], x.size(2)

    # region: grid
    if kernel is dk_dv_kernel:
        n_jobs, heads = total_k // tile.keys + n_bounds + 1, kv_heads
    else:
        n_jobs, heads = total_q // tile.queries + n_bounds + 1, n_heads
    grid = n_jobs * heads, 1, 1
    # endregion
    arguments = (
        *[view(x, tile.queries, dim) for x in by_query],
        *[view(x, tile.keys, dim) for x in by_key],
        *[None if x is None else view(x, tile.queries // 16, 16) for x in numbers],
        cu_q.contiguous(), cu_k.contiguous(), n_bounds, total_q, total_k,
        math.gcd(heads, HEADS_TOGETHER), n_heads // kv_heads, *rule,
    )  # fmt: skip
    with torch.cuda.device_of(q):
        if describes:  # they need a CUDA context, which autograd's thread may not have yet
            torch.cuda.set_device(q.get_device())
        if kept:
            (compiled,) = kept
            compiled[grid](*arguments, dim, tile.queries, tile.keys)
        elif compiled := kernel[grid](
            *arguments, DIM=dim, BLOCK_Q=tile.queries, BLOCK_K=tile.keys,
            num_warps=tile.warps, num_stages=tile.stages,
        ):  # fmt: skip
            kept.append(compiled)


def varlen_forward(
    q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, train: bool,
    low: int, high: int, scale: float, softcap: float | None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    out = contiguous_like(q)
    lse: Any = per_query(q, cu_q) if train else None
    if q.numel() == 0 or k.numel() == 0:
        return out.zero_(), lse
    q, k, v = aligned(q), aligned(k), aligned(v)
    launch(varlen_kernel, [q, out], [k, v], [lse], cu_q, cu_k, (low, high, scale, softcap))
    return out, lse


def varlen_backward(
    q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, out: Tensor, lse: Tensor,
    d_out: Tensor, low: int, high: int, scale: float, softcap: float | None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    dq, dk, dv = contiguous_like(q), contiguous_like(k), contiguous_like(v)
    if q.numel() == 0 or k.numel() == 0:
        return dq.zero_(), dk.zero_(), dv.zero_()
    q, k, v, d_out = map(aligned, (q, k, v, d_out))
    shared = [lse, per_query(q, cu_q)], cu_q, cu_k, (low, high, scale, softcap)
    launch(dq_kernel, [q, out, d_out, dq], [k, v], *shared)
    launch(dk_dv_kernel, [q, d_out], [k, v, dk, dv], *shared)
    return dq, dk, dv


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


forward_op = operator(
    varlen_forward, lambda q, k, v, cu_q, *_: (contiguous_like(q), per_query(q, cu_q))
)
backward_op = operator(varlen_backward, lambda *inputs: tuple(map(contiguous_like, inputs[:3])))


class VarlenAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor | None, rule: Any
    ) -> Any:
        inputs = q, k, v, cu_q, cu_q if cu_k is None else cu_k
        out, lse = forward_op(*inputs, True, *rule)
        ctx.save_for_backward(*inputs, out, lse)
        ctx.rule = rule
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return *backward_op(*ctx.saved_tensors, d_out, *ctx.rule), None, None, None


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if len(shape := tensor.shape) != 3 or shape[0] >= 2**29 or shape[2] > 256:
        wanted = "[fewer than 2**29 tokens, heads, a width of 256 at most]"
        raise ValueError(f"{name} must be {wanted}, but is {tuple(shape)}")


def check_together(q: Tensor, k: Tensor, v: Tensor) -> None:
    for name, x in (("k", k), ("v", v)):
        if (x.dtype, x.device) != (q.dtype, q.device):
            raise ValueError(f"q is {q.dtype} on {q.device}, but {name} is {x.dtype} on {x.device}")
    if k.shape != v.shape:
        raise ValueError(f"k is {tuple(k.shape)}, but v is {tuple(v.shape)}")
    (_, n_heads, width), (_, kv_heads, k_width) = q.shape, k.shape
    if (n_heads % kv_heads if kv_heads else n_heads) or width != k_width:
        raise ValueError(
            f"k must have q's width, and a number of heads that divides q's, "
            f"but q is {tuple(q.shape)} and k is {tuple(k.shape)}"
        )


def check_bounds(q: Tensor, cu_q: Tensor, cu_k: Tensor) -> None:
    for name, x in (("cu_seqlens_q", cu_q), ("cu_seqlens_k", cu_k)):
        if getattr(x, "dtype", None) not in (torch.int32, torch.int64):
            raise TypeError(f"{name} must be a tensor of int32 or int64")
        if x.ndim != 1 or x.numel() == 0 or x.device != q.device:
            found = f"{tuple(x.shape)} on {x.device}"
            raise ValueError(f"{name} must be [sequences + 1] on {q.device}, but is {found}")
    if cu_q.shape != cu_k.shape:
        raise ValueError(f"cu_seqlens_q has {len(cu_q)} entries, but cu_seqlens_k has {len(cu_k)}")


def check_options(scale: float | None, window: int | None, softcap: float | None) -> None:
    if scale is not None and not (isinstance(scale, int | float) and abs(scale) < math.inf):
        raise ValueError(f"scale must be a finite number or None, not {scale!r}")
    if window is not None and not (isinstance(window, int) and window >= 1):
        raise ValueError(f"window must be an integer of at least 1, or None, not {window!r}")
    if softcap is not None and not (isinstance(softcap, int | float) and 0 < softcap < math.inf):
        raise ValueError(f"softcap must be a positive finite number or None, not {softcap!r}")


def varlen_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor,
    causal: bool = False, scale: float | None = None, window: int | None = None,
    softcap: float | None = None,
) -> Tensor:  # fmt: skip
    for name, x in (("q", q), ("k", k), ("v", v)):
        check_tensor(name, x)
    if torch.is_autocast_enabled(DEVICE):
        q, k, v = (x.to(torch.get_autocast_dtype(DEVICE)) for x in (q, k, v))
        check_tensor("q", q)
    check_together(q, k, v)
    check_bounds(q, cu_seqlens_q, cu_seqlens_k)
    check_options(scale, window, softcap)

    if scale is None:
        scale = max(q.shape[2], 1) ** -0.5
    elif scale <= 0:  # The kernels take a maximum before they scale, which needs a positive scale.
        q, scale = (-q, -scale) if scale else (q * 0, 1.0)
    reach = 2**29 if window is None else min(window - 1, 2**29)
    rule = -reach, 0 if causal else reach, float(scale), softcap and float(softcap)
    if is_watched(q, k, v, cu_seqlens_q, cu_seqlens_k):
        # torch.compile refuses a Function that is given one tensor twice.
        cu_k = None if cu_seqlens_k is cu_seqlens_q else cu_seqlens_k
        return VarlenAttention.apply(q, k, v, cu_seqlens_q, cu_k, rule)
    return varlen_forward(q, k, v, cu_seqlens_q, cu_seqlens_k, False, *rule)[0]


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    lengths, cu_seqlens = [35, 0, 9], torch.tensor([0, 35, 35, 44], device=DEVICE)
    q = torch.randn(44, 2, 40, device=DEVICE, requires_grad=True)
    k, v = torch.randn(2, 44, 1, 40, device=DEVICE, requires_grad=True)
    ours = varlen_attention(q, k, v, cu_seqlens, cu_seqlens, causal=True)
    mask = torch.block_diag(*[q.new_ones(n, n).tril() for n in lengths]).bool()
    pytorch = torch.nn.functional.scaled_dot_product_attention(
        q.transpose(0, 1), k.transpose(0, 1), v.transpose(0, 1), mask, enable_gqa=True
    ).transpose(0, 1)
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(out, (q, k, v), upstream) for out in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    print("varlen_attention and its gradients match PyTorch")
