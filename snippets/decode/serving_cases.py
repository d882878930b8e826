"""The inputs that paged_attention.py and its step are checked and timed on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf, nan

import torch
from torch import Tensor

from triton_measured.spec import Arguments, Case, Function, Inputs, Timed, with_layouts

from .serving_rivals import SERVE_BY_SDPA, SERVE_TUNED

HALVES = (torch.bfloat16, torch.float16)
BF16, FP16, FP32 = (torch.bfloat16,), (torch.float16,), (torch.float32,)
Batch = Sequence[tuple[int, int]]  # each sequence's new tokens, and its length with them


def mixed(
    batch: Batch, heads: int = 2, kv_heads: int = 1, dim: int = 16, page_size: int = 16,
    room: int = 0,
) -> Arguments:  # fmt: skip
    """Pages in random order. Unused slots hold NaN, and unused entries of the table -1."""

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        bounds, lengths = (
            torch.tensor(numbers, dtype=torch.int32, device=new.device)
            for numbers in ([0, *accumulate(n for n, _ in batch)], [n for _, n in batch])
        )
        width = -(-max([room, *(length for _, length in batch)]) // page_size)
        keys = torch.arange(width * page_size, device=new.device).view(width, page_size)
        is_key = keys < lengths[:, None, None]
        is_page = is_key[:, :, 0]
        n_pages = int(is_page.sum()) + 1
        order = torch.randperm(n_pages, generator=new.generator, device=new.device)[1:]
        table = torch.full_like(is_page, -1, dtype=torch.int32)
        table[is_page] = order.int()
        is_stale = is_key.new_ones(n_pages, page_size)
        is_stale[order] = ~is_key[is_page]
        shape = n_pages, page_size, kv_heads, dim
        k, v = (new(*shape).masked_fill_(is_stale[:, :, None, None], nan) for _ in "kv")
        return new(sum(n for n, _ in batch), heads, dim), k, v, table, bounds, lengths

    return arguments


def llama_batch(batch: Batch) -> Arguments:
    return mixed(batch, 32, 8, 128)


def edited(arguments: Arguments, change: Function) -> Arguments:
    return lambda new: change(*arguments(new))


def replaced(arguments: Arguments, position: int, change: Function) -> Arguments:
    return lambda new: tuple(
        change(a) if i == position else a for i, a in enumerate(arguments(new))
    )


def in_fp8(arguments: Arguments, dtype: torch.dtype = torch.float8_e4m3fn) -> Arguments:
    """Each head of the cache has a scale of its own."""

    def quantized(q: Tensor, k: Tensor, v: Tensor, *batch: Tensor) -> tuple[Tensor, ...]:
        k_scale = torch.linspace(1, 2, k.shape[2], device=q.device) / 64
        v_scale = k_scale.flip(0) * 1.5
        for cache, scale in ((k, k_scale), (v, v_scale)):
            cache /= scale[:, None].to(cache.dtype)
        return (
            q,
            k.clamp_(-448, 448).to(dtype),
            v.clamp_(-448, 448).to(dtype),
            *batch,
            k_scale,
            v_scale,
        )

    return edited(arguments, quantized)


def with_sinks(arguments: Arguments) -> Arguments:
    """They are large enough to matter beside hundreds of keys, but for the last, which is -inf."""

    def add(*given: Tensor) -> tuple[Tensor | None, ...]:
        sinks = torch.linspace(6, -2, 2 * given[0].shape[1], device=given[0].device)[::2]
        sinks[-1] = -inf
        return *given, *[None] * (8 - len(given)), sinks

    return edited(arguments, add)


def between_padding(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *rest: Tensor) -> tuple:
    before, after = (q.new_full((n, *q.shape[1:]), nan) for n in (2, 40))
    return torch.cat([before, q, after]), k, v, table, rest[0] + 2, rest[1]


def specials(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    q[:, :, 0] = 1
    k[table[0, :12], :, 0, 0] = -inf  # whole tiles, and a whole part, that get no weight
    v[table[0, 17], 3, 0, 5], q[5, 1, 3] = inf, nan
    return q, k, v, table, *rest


def corrupt(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    table, lengths = table.long(), rest[1].long()
    table[0, 17], table[1, 0], table[2, 0] = len(k), -1, 2**32
    lengths[3], lengths[4], lengths[5] = -1, table.shape[1] * k.shape[1] + 1, 2**32 + 3
    return q, k, v, table, rest[0], lengths


def freed(table: Tensor) -> Tensor:
    """The first sequence has given back the pages that have left its window."""
    table[0, :2] = -1
    return table


def far_pages(new: Inputs) -> tuple[Tensor, ...]:
    """Only the last three rows of each argument are compared, so there are no more."""
    q, _, _, _, bounds, lengths = mixed([(3, 40)], 4, 2)(new)
    k, v = new.far_apart(3, 1024).unflatten(1, (2, 16, 2, 16)).unbind(1)
    return q, k, v, new.of([[2, 0, 1]]).int(), bounds, lengths


def strided(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    return q, k, v, table.T.contiguous().T, *(x.repeat_interleave(2)[::2] for x in rest)


def as_views(q: Tensor, k: Tensor, v: Tensor, *batch: Tensor) -> tuple[Tensor, ...]:
    """q is cut from a projection that also makes k and v, and the caches share each page."""
    projected = torch.cat([q, q[:, : 2 * k.shape[2]]], dim=1)
    return projected[:, : q.shape[1]], *torch.stack([k, v], dim=1).unbind(1), *batch


TINY = mixed([(1, 20), (9, 9)])
SPLIT = mixed([(2, 300), (35, 70)])  # with room for over 256 keys, the one to copy splits
SEVEN = mixed([(1, 300), *[(9, 9), (1, 3)] * 3])
BUSY = [(1, 5000), (300, 300), (1, 1), (0, 9), (3, 2049), (130, 900), (5, 64), (1, 700)]
MIXED_CASES = [
    Case("a decode and a chunk", mixed([(1, 260), (7, 19)], 6, 2, 24)),
    Case("a tile less one, and one more", mixed([(63, 63), (65, 129), (1, 65)], 1), dtypes=HALVES),
    Case("sequences with no new token", mixed([(0, 5), (2, 3), (0, 0), (1, 1)]), dtypes=FP16),
    Case("pages of 5", mixed([(1, 33), (12, 14)], page_size=5), dtypes=FP16),
    Case("infinities and NaN", edited(SPLIT, specials), dtypes=HALVES),
    Case("large scores", replaced(SPLIT, 0, lambda q: 50 * q), dtypes=HALVES),
    Case("Llama's heads", llama_batch(BUSY), {}, HALVES, repeatable=True, gpu_only=True),
    Case("heads of 96", mixed(BUSY, 7, 1, 96), dtypes=BF16, gpu_only=True),
    Case("heads of 64", mixed(BUSY, 9, 3, 64), dtypes=BF16, gpu_only=True),
    Case("66,000 programs", mixed([(1, 3)] * 1100, 60, 60), dtypes=FP16, gpu_only=True),
    *(
        Case(name, replaced(TINY, position, change), dtypes=HALVES, refused=argument)
        for name, argument, position, change in (
            ("narrower queries", "q", 0, lambda q: q[..., :8].contiguous()),
            ("fewer pages of values", "v_cache", 2, lambda v: v[1:]),
            ("a table of floats", "block_table", 3, Tensor.float),
            ("too few bounds", "cu_seqlens_q", 4, lambda bounds: bounds[1:]),
            ("lengths in a list", "lengths", 5, Tensor.tolist),
        )
    ),
]
EVERYTHING = {"window": 270, "softcap": 2.0, "scale": -0.3}
SERVING_CASES = [
    *MIXED_CASES,
    Case("sinks, and every option", with_sinks(SPLIT), EVERYTHING, (*FP16, *FP32)),
    Case("a window, and pages freed", replaced(SPLIT, 3, freed), {"window": 21}, FP16),
    Case("fp8", in_fp8(mixed([(1, 270), (9, 20)], 4, 2), torch.float8_e5m2), dtypes=HALVES),
    Case("heads of 128", mixed([(9, 35), (1, 70)], 4, 1, 128), dtypes=HALVES, compiled=True),
    Case("NaN outside the sequences", edited(TINY, between_padding), dtypes=FP16),
    Case("more queries than keys", mixed([(1, 0), (12, 5)]), dtypes=FP16),
    Case("no sequences", edited(mixed([]), between_padding), dtypes=FP16),
    Case("no tokens", mixed([(0, 4)]), dtypes=FP16),
    Case("bad pages and lengths", edited(SEVEN, corrupt), dtypes=FP16),
    *(
        Case(f"bounds that {fault}", replaced(TINY, 4, change), dtypes=FP16)
        for fault, change in (
            ("decrease", lambda bounds: bounds.flip(0)),
            ("are negative", lambda bounds: bounds - 1),
            ("overflow 32 bits", lambda bounds: bounds.long() + 2**32),
        )
    ),
    Case("no splitting", SPLIT, {"split": False}, FP16),
    Case("20 heads in a group", mixed([(1, 270), (2, 5)], 20), dtypes=FP16),
    Case("strided indices", edited(TINY, strided), dtypes=FP16),
    *(
        replace(case, dtypes=FP16)
        for case in with_layouts(mixed([(3, 16)], 4, 2, page_size=8), q=0, k_cache=1, v_cache=2)
    ),
    Case("pages 2³⁰ apart", far_pages, dtypes=FP16, last_rows=3),
    Case("heads of 256", mixed(BUSY, 4, 2, 256), dtypes=(*BF16, *FP32), gpu_only=True),
    Case("Llama's heads in fp8", in_fp8(llama_batch(BUSY)), dtypes=HALVES, gpu_only=True),
    Case(
        "fp8, sinks and every option", with_sinks(in_fp8(mixed(BUSY, 16, 2, 64))), EVERYTHING, BF16,
        gpu_only=True,
    ),
    Case("one head, many parts", mixed([(1, 70000)], 1, 1, 64), dtypes=BF16, gpu_only=True),
    Case("two scales", replaced(in_fp8(TINY), 6, lambda s: s.repeat(2)), refused="k_scale"),
    Case("a scale as a float", replaced(in_fp8(TINY), 7, Tensor.item), refused="v_scale"),
    Case("too few sinks", replaced(with_sinks(TINY), 8, lambda sinks: sinks[1:]), refused="sinks"),
    *(
        Case(f"{name}={value}", TINY, {name: value}, FP16, refused=name)
        for name, value in (("window", 0), ("softcap", 0.0), ("scale", nan))
    ),
]  # fmt: skip

DECODES, PREFILLS = [(1, 4096)] * 60, [(1024, 1024)] * 2
MIXED, LONG = llama_batch(DECODES + PREFILLS), llama_batch([(1, 32768)] * 4 + [(512, 512)])
MIXED_TIMED = [
    Timed(
        "serve-mixed", "60 decodes at 4,096 and 2 prefills of 1,024", MIXED, operation=SERVE_TUNED
    ),
    Timed("serve-long", "4 decodes at 32,768 and a prefill of 512", LONG, operation=SERVE_BY_SDPA),
    Timed(
        "serve-prefill", "4 prefills of 2,048", llama_batch([(2048, 2048)] * 4),
        operation=replace(SERVE_BY_SDPA, bound="compute"),
    ),
]  # fmt: skip
SERVING_TIMED = [
    *MIXED_TIMED,
    Timed(
        "serve-fp8", "60 decodes and 2 prefills, with an fp8 cache", in_fp8(MIXED),
        operation=SERVE_BY_SDPA,
    ),
    Timed(
        "serve-strided", "60 decodes and 2 prefills, with q and the caches as views",
        edited(MIXED, as_views), operation=SERVE_BY_SDPA,
    ),
    Timed(
        "call-serve", "3 decodes at 200 and a prefill of 40, 9 heads of 64 over 3",
        mixed([(1, 200)] * 3 + [(40, 40)], 9, 3, 64), operation=SERVE_BY_SDPA,
    ),
]  # fmt: skip
