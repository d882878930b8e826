"""Causal attention over a paged cache, for a batch that mixes prefill and decode.

q: [T, H, D], the new tokens of all sequences end to end, in fp32, fp16 or bf16. Sequence b has
those from cu_seqlens_q[b] up to cu_seqlens_q[b + 1], and they are the last of its lengths[b] keys.
k_cache, v_cache: [pages, page_size, H_kv, D], where H_kv divides H and D <= 256, in q's dtype or in
fp8. Key t of sequence b is k_cache[block_table[b, t // page_size], t % page_size]. block_table:
[B, max_pages], cu_seqlens_q: [B + 1] and lengths: [B], int32 or int64, with B <= 4,096. Any strides
will do. Returns [T, H, D]. No gradient.

    k_scale, v_scale   What to multiply the cache by: one number, or [H_kv], as a tensor.
    sinks              [H]. One more score for each head, which takes weight and has no value.
    scale              Multiplies the scores, and defaults to D ** -0.5.
    window             A query sees only that many keys, its own included.
    softcap            Each score s of a key becomes softcap * tanh(s / softcap).

Slots and table entries that no query sees may hold anything, as may tokens outside every sequence.
Those tokens, and queries that see no key, give zeros. A length beyond the table or below 0, or a
page that is not in the cache, gives NaN in the tiles that would read it. If cu_seqlens_q decreases
or is out of range, every result is NaN. A value that is not finite can spoil the queries of its own
sequence that are near enough to share a tile with one that sees it.

The host reads no tensor, so a CUDA graph stays right when the mix changes. Results are the same on
every run, but their rounding depends on the rest of the batch unless you pass split=False.
Triton's interpreter does not recognize a NaN in e4m3.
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

INTERPRETED = triton.knobs.runtime.interpret
FLOATS = torch.float32, torch.float16, torch.bfloat16
FP8 = torch.float8_e4m3fn, torch.float8_e5m2
LOG2_E = tl.constexpr(math.log2(math.e))
LOWEST = tl.constexpr(torch.finfo(torch.float32).min)
BLOCK_ENTRIES, BLOCK_PARTS = tl.constexpr(256), tl.constexpr(16)
PART_KEYS = tl.constexpr(128)  # aim for no smaller parts
PROGRAMS_PER_SM = 2  # how many to aim for, by splitting the keys of decodes into parts
MOST_PARTS, UNSPLIT_KEYS, MOST_SPLIT_BATCH, MOST_SEQUENCES = 128, 256, 1024, 4096


@triton.jit
def tokens_of(batch, span):
    """A span's first token, its end, and its length in the cache, or -1 if that is impossible.

    Span b + 1 is sequence b. The span before those and the span after hold any padding.
    """
    cu_ptr, lengths_ptr, batch_size, n_tokens, capacity = batch
    begin = tl.load(cu_ptr + span - 1, mask=(span > 0) & (span <= batch_size + 1), other=n_tokens)
    end = tl.load(cu_ptr + span, mask=span <= batch_size, other=n_tokens)
    length = tl.load(lengths_ptr + span - 1, mask=(span > 0) & (span <= batch_size), other=0)
    length = tl.where((length >= 0) & (length <= capacity), length, -1)
    return tl.where(span > 0, begin, 0), end, length.to(tl.int32)


@triton.jit
def share_out(keys, shares, most_parts):
    """How many parts to cut each run of keys into, so that all parts are of about one size."""
    keys = tl.maximum(keys, 0).to(tl.float32)
    size = tl.maximum(tl.sum(keys) / shares, PART_KEYS)
    return tl.minimum(tl.maximum((keys / size + 0.5).to(tl.int32), 1), most_parts)


@triton.jit
def interleave(job, n_short, n_tall):
    """Spread the short jobs evenly among half the tall ones. Which kind is `job`, and which one?"""
    run = tl.maximum(n_short + n_tall // 2, 1)
    progress = job.to(tl.int64) * n_short
    before = tl.minimum(tl.cdiv(progress, run), n_short).to(tl.int32)
    is_short = tl.minimum(tl.cdiv(progress + n_short, run), n_short) > before
    return is_short, tl.where(is_short, before, job - before)


@triton.jit
def find_job(job, counts, spans):
    """Each span has so many jobs, numbered in one run. Whose is `job`, and which of how many?"""
    ends = tl.cumsum(counts)
    is_earlier = ends <= job
    first = tl.max(tl.where(is_earlier, ends, 0))
    count = tl.sum(tl.where(~is_earlier & (ends - counts <= job), counts, 0))
    return tl.min(tl.where(is_earlier, spans.numel, spans)), job - first, count


@triton.jit
def has_pages(table, first, end, PAGE_SIZE: tl.constexpr):
    """Whether all these keys' pages are in the cache. Asking once keeps the main loop short."""
    table_ptr, entry_stride, n_pages = table
    lost = tl.zeros((BLOCK_ENTRIES,), tl.int32)
    last = tl.where(first < end, tl.cdiv(end, PAGE_SIZE), 0)
    for start in range(first // PAGE_SIZE, last, BLOCK_ENTRIES):
        entries = start + tl.arange(0, BLOCK_ENTRIES)
        pages = tl.load(table_ptr + entries.to(tl.int64) * entry_stride, mask=entries < last)
        lost += (entries < last) & ((pages < 0) | (pages >= n_pages))
    return tl.sum(lost) == 0


@triton.jit
def look_up(table, block, end, BLOCK_KEYS: tl.constexpr, PAGE_SIZE: tl.constexpr):
    """The page of each key in a block of whole pages, by one load for each page."""
    table_ptr, entry_stride, _ = table
    pages = tl.zeros((BLOCK_KEYS, 1), tl.int64)
    for i in tl.static_range(BLOCK_KEYS // PAGE_SIZE):
        entry = block * (BLOCK_KEYS // PAGE_SIZE) + i
        page = tl.load(table_ptr + entry.to(tl.int64) * entry_stride, mask=entry * PAGE_SIZE < end)
        pages = tl.where(tl.arange(0, BLOCK_KEYS)[:, None] // PAGE_SIZE == i, page, pages)
    return pages


@triton.jit
def load_tile(cache, pages, slots, dims, mask):
    ptr, page_stride, slot_stride, dim_stride = cache
    offsets = pages * page_stride + slots * slot_stride
    return tl.load(ptr + offsets + dims * dim_stride, mask=mask, other=0.0)


@triton.jit
def tanh(x):
    """The formula with exp loses the digits of a small x, so a Padé approximant stands in there."""
    square = x * x
    near_zero = x - x * square * (315 + 14 * square) / (945 + square * (420 + 15 * square))
    return tl.where(square < 0.5, near_zero, 1 - 2 / (1 + tl.exp(2 * x)))


@triton.jit
def attend(
    queries, k_cache, v_cache, table, sequence, rule, softcap, sinks_ptr, partials_ptr, lse_ptr,
    tile, part, parts, KV_HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr,
    PAGE_SIZE: tl.constexpr, BY_PAGE: tl.constexpr, BLOCK_DIM: tl.constexpr,
    ROWS: tl.constexpr, BLOCK_KEYS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """One tile of a sequence's rows, against one part of the keys that they see."""
    q_ptr, out_ptr, q_stride, q_head_stride, q_dim_stride = queries
    table_ptr, entry_stride, _ = table
    begin, count, length, kv_head, job = sequence
    window, scale, v_scale = rule
    rows = tile * ROWS + tl.arange(0, ROWS)[:, None]
    dims = tl.arange(0, BLOCK_DIM).to(tl.int64)[None, :]
    tokens, heads = begin + rows // GROUP, kv_head * GROUP + rows % GROUP
    is_row, is_dim = rows < count * GROUP, dims < DIM
    q_ptrs = q_ptr + tokens * q_stride + heads * q_head_stride + dims * q_dim_stride
    q = tl.load(q_ptrs, mask=is_row & is_dim, other=0.0)
    # region: widen
    if k_cache[0].dtype.element_ty.is_fp8() and q.dtype == tl.bfloat16:
        largest = tl.maximum(tl.max(tl.abs(q.to(tl.float32)), axis=1, keep_dims=True), 1e-30)
        q, scale = (q / largest).to(tl.float16), scale * largest
    # endregion

    past = length - count
    positions, lowest = past + rows // GROUP, past + tile * ROWS // GROUP
    highest = tl.minimum(past + (tile * ROWS + ROWS - 1) // GROUP, length - 1)
    first, end = tl.maximum(lowest - window + 1, 0), tl.maximum(highest + 1, 0)
    size = tl.cdiv(tl.cdiv(end, BLOCK_KEYS) - first // BLOCK_KEYS, parts)  # in blocks of keys
    first_block = first // BLOCK_KEYS + part * size
    first = tl.maximum(first, first_block * BLOCK_KEYS)
    end = tl.minimum(end, (first_block + size) * BLOCK_KEYS)
    is_valid = (length >= 0) & has_pages(table, first, end, PAGE_SIZE)

    top = tl.full((ROWS, 1), LOWEST, tl.float32)  # from -inf, a score of -inf would be NaN
    total = tl.zeros((ROWS, 1), tl.float32)
    out = tl.zeros((ROWS, BLOCK_DIM), tl.float32)
    # region: sink
    if sinks_ptr is not None:
        sink = tl.load(sinks_ptr + heads).to(tl.float32) * LOG2_E
        sink = tl.where(part == 0, sink, float("-inf"))  # it must count only once
        top = tl.maximum(top, sink)
        total = tl.exp2(sink - top)
    # endregion
    end_block = tl.where(is_valid, tl.cdiv(end, BLOCK_KEYS), 0)
    for block in tl.range(first_block, end_block, num_stages=STAGES):
        start = block * BLOCK_KEYS
        keys = start + tl.arange(0, BLOCK_KEYS)
        places = keys.to(tl.uint32)[:, None]  # unsigned division takes fewer instructions
        is_key = (keys[:, None] >= first) & (keys[:, None] < end)
        entries, slots = (places // PAGE_SIZE).to(tl.int64), (places % PAGE_SIZE).to(tl.int64)
        if BY_PAGE:
            pages = look_up(table, block, end, BLOCK_KEYS, PAGE_SIZE)
        else:
            pages = tl.load(table_ptr + entries * entry_stride, mask=is_key).to(tl.int64)
        k = load_tile(k_cache, pages, slots, dims, is_key & is_dim).to(q.dtype)
        v = load_tile(v_cache, pages, slots, dims, is_key & is_dim).to(q.dtype)

        scores = tl.dot(q, k.T, input_precision="ieee")
        if softcap is None:
            scores *= scale * LOG2_E
        else:
            scores = softcap * LOG2_E * tanh(scores * (scale / softcap))
        if (start + BLOCK_KEYS - 1 > lowest) | (start <= highest - window):
            behind = positions - keys[None, :]
            scores = tl.where((behind >= 0) & (behind < window), scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1, keep_dims=True))
        weights, shrink = tl.exp2(scores - new_top), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, axis=1, keep_dims=True)
        out = tl.dot(weights.to(v.dtype), v, out * shrink, input_precision="ieee")
        top = new_top

    total = tl.where(total == 0, 1.0, total)  # a query that saw no key
    out *= tl.where(is_valid, v_scale / total, float("nan"))
    if partials_ptr is None or parts == 1:
        out_rows = tokens * KV_HEADS * GROUP + heads
        tl.store(out_ptr + out_rows * DIM + dims, out, mask=is_row & is_dim)
    else:
        own_rows = (job * KV_HEADS + kv_head) * ROWS + rows
        tl.store(partials_ptr + own_rows * BLOCK_DIM + dims, out)
        tl.store(lse_ptr + own_rows, top + tl.log2(total))


# These change from step to step in a server, and must not make Triton compile again.
@triton.jit(do_not_specialize=[
    "batch_size", "n_tokens", "n_pages", "capacity", "window", "shares", "most_parts",
    "table_stride",
])  # fmt: skip
def paged_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, cu_ptr, lengths_ptr, k_scale_ptr, v_scale_ptr, sinks_ptr,
    out_ptr, partials_ptr, lse_ptr, ends_ptr,
    batch_size, n_tokens, n_pages, capacity, window, shares, most_parts, scale, softcap,
    q_stride, q_head_stride, q_dim_stride, table_stride, entry_stride,
    k_scale_stride, v_scale_stride, K_STRIDES: tl.constexpr, V_STRIDES: tl.constexpr,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    BY_PAGE: tl.constexpr, BLOCK_DIM: tl.constexpr, BLOCK_SPANS: tl.constexpr,
    SHORT_ROWS: tl.constexpr, SHORT_KEYS: tl.constexpr, SHORT_STAGES: tl.constexpr,
    TALL_ROWS: tl.constexpr, TALL_KEYS: tl.constexpr, TALL_STAGES: tl.constexpr,
):  # fmt: skip
    """Each program does one job for one head of the cache. A row is one query head of one token."""
    job, kv_head = tl.program_id(0) // KV_HEADS, (tl.program_id(0) % KV_HEADS).to(tl.int64)
    batch, spans = (cu_ptr, lengths_ptr, batch_size, n_tokens, capacity), tl.arange(0, BLOCK_SPANS)
    begins, ends, lengths = tokens_of(batch, spans)
    in_order = tl.max((begins > ends).to(tl.int32)) == 0  # if not, span 0 takes every token
    rows = tl.where(in_order, ends - begins, tl.where(spans == 0, n_tokens, 0)).to(tl.int32) * GROUP
    # region: jobs
    fits = (rows > 0) & (rows <= SHORT_ROWS)
    seen = tl.where(fits & in_order, tl.minimum(lengths, window), 0)
    parts = tl.where(fits, share_out(seen, shares, most_parts), 0)
    tiles = tl.where(fits, 0, tl.cdiv(rows, TALL_ROWS))
    # endregion
    # region: mix
    is_short, job = interleave(job, tl.sum(parts), tl.sum(tiles))
    span, index, count = find_job(job, tl.where(is_short, parts, tiles), spans)
    # endregion
    if ends_ptr is not None:  # noqa: SIM102
        if tl.program_id(0) == 0:  # tell the merge where each sequence's parts are
            tl.store(ends_ptr + spans, tl.cumsum(parts))
    if count == 0:  # the grid has room for the most jobs that any mix needs
        return

    begin, end, length = tokens_of(batch, span)
    n_new = tl.where(in_order, end - begin, n_tokens).to(tl.int32)
    sequence = begin.to(tl.int64), n_new, tl.where(in_order, length, -1), kv_head, job
    queries = q_ptr, out_ptr, q_stride, q_head_stride, q_dim_stride
    k_cache = k_ptr + kv_head * K_STRIDES[2], K_STRIDES[0], K_STRIDES[1], K_STRIDES[3]
    v_cache = v_ptr + kv_head * V_STRIDES[2], V_STRIDES[0], V_STRIDES[1], V_STRIDES[3]
    table = table_ptr + (span - 1).to(tl.int64) * table_stride, entry_stride, n_pages
    # region: scales
    v_scale = 1.0
    if k_scale_ptr is not None:
        scale *= tl.load(k_scale_ptr + kv_head * k_scale_stride).to(tl.float32)
    if v_scale_ptr is not None:
        v_scale = tl.load(v_scale_ptr + kv_head * v_scale_stride).to(tl.float32)
    # endregion
    rule = window, scale, v_scale
    # region: branch
    if is_short:
        attend(
            queries, k_cache, v_cache, table, sequence, rule, softcap, sinks_ptr,
            partials_ptr, lse_ptr, 0, index, count, KV_HEADS, GROUP, DIM, PAGE_SIZE, BY_PAGE,
            BLOCK_DIM, SHORT_ROWS, SHORT_KEYS, SHORT_STAGES,
        )  # fmt: skip
    else:  # a late tile sees the most keys, so it goes first
        attend(
            queries, k_cache, v_cache, table, sequence, rule, softcap, sinks_ptr,
            None, None, count - 1 - index, 0, 1, KV_HEADS, GROUP, DIM, PAGE_SIZE, BY_PAGE,
            BLOCK_DIM, TALL_ROWS, TALL_KEYS, TALL_STAGES,
        )  # fmt: skip
        # endregion


@triton.jit
def merge_kernel(
    partials_ptr, lse_ptr, ends_ptr, cu_ptr, out_ptr,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, ROWS: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
):  # fmt: skip
    """Each program joins the parts of one head of one sequence, if it was split."""
    sequence, head = tl.program_id(0) // (KV_HEADS * GROUP), tl.program_id(0) % (KV_HEADS * GROUP)
    first, end = tl.load(ends_ptr + sequence), tl.load(ends_ptr + sequence + 1)
    if end - first > 1:
        in_block, dims = tl.arange(0, BLOCK_PARTS)[:, None], tl.arange(0, BLOCK_DIM)[None, :]
        begin = tl.load(cu_ptr + sequence).to(tl.int64)
        for token in range(begin, tl.load(cu_ptr + sequence + 1).to(tl.int64)):
            top, total = tl.full((), LOWEST, tl.float32), tl.zeros((), tl.float32)
            out = tl.zeros((1, BLOCK_DIM), tl.float32)
            for start in range(first, end, BLOCK_PARTS):
                programs = (start + in_block).to(tl.int64) * KV_HEADS + head // GROUP
                rows = programs * ROWS + (token - begin) * GROUP + head % GROUP
                is_part = start + in_block < end
                lse = tl.load(lse_ptr + rows, mask=is_part, other=float("-inf"))
                outs = tl.load(partials_ptr + rows * BLOCK_DIM + dims, mask=is_part, other=0.0)
                new_top = tl.maximum(top, tl.max(lse))
                weights, shrink = tl.exp2(lse - new_top), tl.exp2(top - new_top)
                top, total = new_top, total * shrink + tl.sum(weights)
                out = out * shrink + tl.sum(weights * outs, axis=0, keep_dims=True)
            out_row = token * KV_HEADS * GROUP + head
            tl.store(out_ptr + out_row * DIM + dims, out / total, mask=dims < DIM)


class Tile(NamedTuple):
    rows: int
    keys: int
    stages: int


def choose_tiles(
    dim: int, page_size: int, is_fp32: bool, is_fp8: bool, is_hopper: bool
) -> tuple[Tile, Tile, bool]:
    """The short tile, the tall one, and whether to look up each page and not each key."""
    if is_fp32:  # no tensor cores, so every number passes through registers
        return Tile(16, 16, 1), Tile(32 if dim <= 64 else 16, 16, 1), False
    keys = 64 if dim <= 128 else 32
    if not is_hopper:
        short_stages = 2 if torch.version.hip else 5
        return Tile(16, keys // 2, short_stages), Tile(64, keys // 2, 2), False
    by_page = (dim, page_size) == (128, 16)  # the usual sizes, and the only ones it was tuned for
    return Tile(16, 2 * keys if is_fp8 and by_page else keys, 5), Tile(64, keys, 5), by_page


def power_of_2(n: int) -> int:
    """As triton.next_power_of_2, which costs microseconds outside a kernel."""
    return 1 << (n - 1).bit_length()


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


@lru_cache(maxsize=1024)
def plan(
    q_shape: Any, cache_shape: Any, table_shape: Any, strides: tuple[Any, ...], dtype: Any,
    cache_dtype: Any, device: Any, scale: float, window: int | None, softcap: float | None,
    split: bool,
) -> Any:  # fmt: skip
    """Both launches, and the sizes of what the first hands to the second, if there is one."""
    (n_tokens, heads, dim), (n_pages, page_size, kv_heads, _) = q_shape, cache_shape
    batch_size, capacity, group = table_shape[0], table_shape[1] * page_size, heads // kv_heads
    multiprocessors, is_hopper = 8, True
    if not INTERPRETED:
        card = torch.cuda.get_device_properties(device)
        multiprocessors = card.multi_processor_count
        is_hopper = card.major == 9 and not torch.version.hip
        has_e4m3 = torch.version.hip or (card.major, card.minor) >= (8, 9)
        if cache_dtype == torch.float8_e4m3fn and not has_e4m3:
            raise ValueError("k_cache is float8_e4m3fn, which needs Ada or later: use float8_e5m2")
    block_dim, block_spans = max(power_of_2(dim), 16), max(power_of_2(batch_size + 2), 128)
    is_fp32, is_fp8 = dtype == torch.float32, cache_dtype in FP8
    short, tall, by_page = choose_tiles(dim, page_size, is_fp32, is_fp8, is_hopper)
    short_rows = min(max(short.rows, power_of_2(group)), tall.rows)

    window = min(window or capacity, capacity)
    shares = max(PROGRAMS_PER_SM * multiprocessors // kv_heads, 1)
    split = split and window > UNSPLIT_KEYS and shares > 1 and 0 < batch_size <= MOST_SPLIT_BATCH
    most_parts = min(shares, MOST_PARTS) if split else 1
    most_short = batch_size + 2 + (shares if split else 0)
    jobs = most_short + n_tokens * group // tall.rows
    sizes = {"KV_HEADS": kv_heads, "GROUP": group, "DIM": dim, "BLOCK_DIM": block_dim}
    main = prepare(
        paged_kernel, (jobs * kv_heads,),
        batch_size, n_tokens, n_pages, capacity, window, shares, most_parts, scale, softcap,
        *strides, **sizes, PAGE_SIZE=page_size, BY_PAGE=by_page, BLOCK_SPANS=block_spans,
        SHORT_ROWS=short_rows, SHORT_KEYS=short.keys, SHORT_STAGES=short.stages,
        TALL_ROWS=tall.rows, TALL_KEYS=tall.keys, TALL_STAGES=tall.stages,
        num_warps=8 if is_fp32 else 4,
    )  # fmt: skip
    merge = split and prepare(merge_kernel, (batch_size * heads,), **sizes, ROWS=short_rows)
    return main, merge, (most_short * kv_heads * short_rows, block_dim), block_spans


def attend_to_pages(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, cu_seqlens_q: Tensor,
    lengths: Tensor, k_scale: Tensor | None, v_scale: Tensor | None, sinks: Tensor | None,
    scale: float, window: int | None, softcap: float | None, split: bool,
) -> Tensor:  # fmt: skip
    out = q.new_empty(q.shape)
    if out.numel() == 0:
        return out
    steps = (0 if s is None or s.numel() == 1 else s.stride(0) for s in (k_scale, v_scale))
    strides = *q.stride(), *block_table.stride(), *steps, k_cache.stride(), v_cache.stride()
    main, merge, partials_shape, n_spans = plan(
        q.shape, k_cache.shape, block_table.shape, strides, q.dtype, k_cache.dtype, q.device,
        scale, window, softcap, split,
    )  # fmt: skip
    partials = lse = ends = None
    if merge:
        partials = q.new_empty(partials_shape, dtype=torch.float32)
        lse, ends = partials.new_empty(partials_shape[0]), q.new_empty(n_spans, dtype=torch.int32)
    cu_seqlens_q, sinks = cu_seqlens_q.contiguous(), sinks if sinks is None else sinks.contiguous()
    main(
        q, k_cache, v_cache, block_table, cu_seqlens_q, lengths.contiguous(), k_scale, v_scale,
        sinks, out, partials, lse, ends,
    )  # fmt: skip
    if merge:
        merge(partials, lse, ends, cu_seqlens_q, out)
    return out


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


attend_op = operator(attend_to_pages, fake=lambda q, *_: q.new_empty(q.shape))


def check_tensor(name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...], q: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in dtypes:
        wanted = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise TypeError(f"{name} must be a tensor of {wanted}")
    if tensor.device != q.device:
        raise ValueError(f"q is on {q.device}, but {name} is on {tensor.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def check_cache(q: Tensor, k_cache: Tensor, v_cache: Tensor) -> None:
    check_tensor("q", q, FLOATS, q)
    if INTERPRETED and q.dtype == torch.bfloat16:
        raise TypeError("q is bf16, which Triton's interpreter computes wrongly")
    if not (q.is_cuda or INTERPRETED):
        raise ValueError(f"q is on {q.device}: use a GPU, or set TRITON_INTERPRET=1")
    for name, cache in (("k_cache", k_cache), ("v_cache", v_cache)):
        check_tensor(name, cache, FLOATS + FP8, q)
        if cache.dtype != q.dtype and cache.dtype not in FP8:
            raise ValueError(f"q is {q.dtype}, but {name} is {cache.dtype}, which is not fp8")
    if q.ndim != 3 or not 0 < q.shape[2] <= 256 or q.shape[0] * q.shape[1] > 2**29:
        wanted = "[T, H, D] with D from 1 to 256 and T * H at most 2**29"
        raise ValueError(f"q must be {wanted}, but is {tuple(q.shape)}")
    shape = tuple(k_cache.shape)
    if len(shape) != 4 or 0 in shape[1:] or q.shape[1] % shape[2] or shape[3] != q.shape[2]:
        wanted = f"[pages, page_size, H_kv, {q.shape[2]}] with H_kv dividing {q.shape[1]}"
        raise ValueError(f"to go with q, k_cache must be {wanted}, but is {shape}")
    if v_cache.shape != shape or v_cache.dtype != k_cache.dtype:
        found = f"{tuple(v_cache.shape)} of {v_cache.dtype}"
        raise ValueError(f"k_cache is {shape} of {k_cache.dtype}, but v_cache is {found}")


def check_batch(q: Tensor, page_size: int, table: Tensor, cu_q: Tensor, lengths: Tensor) -> None:
    for name, tensor in (("block_table", table), ("cu_seqlens_q", cu_q), ("lengths", lengths)):
        check_tensor(name, tensor, (torch.int32, torch.int64), q)
    if table.ndim != 2 or table.shape[0] > MOST_SEQUENCES or table.shape[1] * page_size > 2**29:
        wanted = f"[at most {MOST_SEQUENCES:,} sequences, pages for at most 2**29 keys]"
        raise ValueError(f"block_table must be {wanted}, but is {tuple(table.shape)}")
    for name, tensor, more in (("cu_seqlens_q", cu_q, 1), ("lengths", lengths, 0)):
        if tensor.shape != (size := table.shape[0] + more,):
            found = tuple(tensor.shape)
            raise ValueError(f"to go with block_table, {name} must be [{size}], but is {found}")


def check_options(scale: float | None, window: int | None, softcap: float | None) -> None:
    if scale is not None and not (isinstance(scale, int | float) and abs(scale) < math.inf):
        raise ValueError(f"scale must be a finite number or None, not {scale!r}")
    if window is not None and not (isinstance(window, int) and window >= 1):
        raise ValueError(f"window must be an integer of at least 1, or None, not {window!r}")
    if softcap is not None and not (isinstance(softcap, int | float) and 0 < softcap < math.inf):
        raise ValueError(f"softcap must be a positive finite number or None, not {softcap!r}")


def paged_attention(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, cu_seqlens_q: Tensor,
    lengths: Tensor, k_scale: Tensor | None = None, v_scale: Tensor | None = None,
    sinks: Tensor | None = None, *, scale: float | None = None, window: int | None = None,
    softcap: float | None = None, split: bool = True,
) -> Tensor:  # fmt: skip
    check_cache(q, k_cache, v_cache)
    (_, heads, dim), (_, page_size, kv_heads, _) = q.shape, k_cache.shape
    check_batch(q, page_size, block_table, cu_seqlens_q, lengths)
    check_options(scale, window, softcap)
    for name, tensor, shapes in (
        ("k_scale", k_scale, ((kv_heads,), (1,), ())),
        ("v_scale", v_scale, ((kv_heads,), (1,), ())),
        ("sinks", sinks, ((heads,),)),
    ):
        if tensor is not None:
            check_tensor(name, tensor, FLOATS, q)
            if tensor.shape not in shapes:
                wanted = " or ".join(map(str, shapes))
                raise ValueError(f"{name} must have the shape {wanted}, not {tuple(tensor.shape)}")
    return attend_op(
        q, k_cache, v_cache, block_table, cu_seqlens_q, lengths, k_scale, v_scale, sinks,
        dim**-0.5 if scale is None else float(scale), window, softcap and float(softcap),
        bool(split),
    )  # fmt: skip


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    bounds, lengths = [0, 1, 21, 24], [300, 20, 40]  # a decode, a prefill, and a prefill's end
    q = torch.randn(24, 2, 32, device=device)
    k_cache, v_cache = torch.randn(2, 60, 16, 1, 32, device=device)
    block_table = torch.randperm(60, device=device).view(3, 20)
    batch = (torch.tensor(numbers, device=device) for numbers in (bounds, lengths))
    out = paged_attention(q, k_cache, v_cache, block_table, *batch)
    for pages, begin, end, length in zip(block_table, bounds, bounds[1:], lengths, strict=False):
        k, v = (cache[pages].view(1, -1, 32)[:, :length] for cache in (k_cache, v_cache))
        sees = q.new_ones(length, length).tril().bool()[begin - end :]
        pytorch = nn.functional.scaled_dot_product_attention(
            q[begin:end].transpose(0, 1), k, v, sees, enable_gqa=True
        )
        torch.testing.assert_close(out[begin:end], pytorch.transpose(0, 1), rtol=1e-4, atol=1e-5)
    print("paged_attention matches PyTorch")
