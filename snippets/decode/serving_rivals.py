"""Prefill and decode over a paged cache in PyTorch: the reference, and the rivals."""

import contextlib
from collections.abc import Callable
from functools import partial
from itertools import groupby, pairwise
from math import inf, nan
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.weak import WeakIdKeyDictionary

from triton_measured.spec import Operation, Rival, max_autotuned, prepared, with_rivals

Call = Callable[[], Any]
Run = tuple[Tensor, Tensor, Tensor]  # q, k and v of like sequences, each [B, heads, tokens, D]


def gathered(cache: Tensor, pages: Tensor, keys: Tensor, scale: Any, dtype: torch.dtype) -> Tensor:
    """[H_kv, keys, D]. The pages are indexed as bytes, since fp8 has few operations of its own."""
    bits = cache.view(torch.uint8) if cache.itemsize == 1 else cache
    found = bits[pages, keys % cache.shape[1]].view(cache.dtype).transpose(0, 1).to(dtype)
    return found if scale is None else found * scale.to(dtype).reshape(-1, 1, 1)


def reference(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, cu_seqlens_q: Tensor,
    lengths: Tensor, k_scale: Tensor | None = None, v_scale: Tensor | None = None,
    sinks: Tensor | None = None, scale: float | None = None, window: int | None = None,
    softcap: float | None = None, split: bool = True,
) -> Tensor:  # fmt: skip
    """One sequence at a time. Like SDPA's math back end, it works in fp32 at the least."""
    n_pages, page_size, kv_heads, dim = k_cache.shape
    wide, bounds = torch.promote_types(q.dtype, torch.float32), cu_seqlens_q.tolist()
    out = q.new_zeros(q.shape)
    if any(a > b for a, b in pairwise([0, *bounds, len(q)])):
        return out * nan
    for b, ((begin, end), length) in enumerate(
        zip(pairwise(bounds), lengths.tolist(), strict=True)
    ):
        out[begin:end] = nan
        if begin == end or not 0 <= length <= block_table.shape[1] * page_size:
            continue
        past = length - (end - begin)
        keys = torch.arange(max(past + 1 - window, 0) if window else 0, length, device=q.device)
        pages = block_table[b, keys // page_size]
        if ((pages < 0) | (pages >= n_pages)).any():
            continue
        k = gathered(k_cache, pages, keys, k_scale, wide)
        v = gathered(v_cache, pages, keys, v_scale, wide)
        rows = q[begin:end].transpose(0, 1).reshape(kv_heads, -1, dim).to(wide)
        scores = (rows @ k.mT).view(q.shape[1], end - begin, len(keys))
        scores = scores * (dim**-0.5 if scale is None else scale)
        if softcap is not None:
            scores = softcap * (scores / softcap).tanh()
        behind = torch.arange(past, length, device=q.device)[:, None] - keys
        sees = (behind >= 0) & (behind < (window or 2**30))
        sink = scores.new_full((*scores.shape[:2], 1), -inf)
        sink = sink if sinks is None else sinks.to(wide).view(-1, 1, 1).expand_as(sink)
        weights = torch.cat([scores.masked_fill(~sees, -inf), sink], 2).softmax(2)[..., :-1]
        weights = weights.where(sees.any(1, keepdim=True), 0).reshape(*rows.shape[:2], len(keys))
        out[begin:end] = (weights @ v).view(q.shape[1], -1, dim).transpose(0, 1)
    return out


# The rivals know nothing of pages or of fp8. They share one contiguous copy of the cache in q's
# dtype, which is made before the timing. They take decodes and whole prompts.
UNPAGED: Any = WeakIdKeyDictionary()


def runs_of(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, cu_seqlens_q: Tensor,
    lengths: Tensor, k_scale: Tensor | None = None, v_scale: Tensor | None = None,
) -> list[Run]:  # fmt: skip
    """Neighbours with the same numbers of queries and keys make one batch."""
    if k_cache not in UNPAGED:
        runs, counts, bounds = [], cu_seqlens_q.diff().tolist(), cu_seqlens_q.tolist()
        kinds = list(zip(counts, lengths.tolist(), strict=True))
        for (count, length), members in groupby(range(len(kinds)), key=kinds.__getitem__):
            batch, keys = list(members), torch.arange(length, device=q.device)
            queries = q[bounds[batch[0]] : bounds[batch[-1] + 1]].unflatten(0, (-1, count))
            k, v = q.new_empty(2, len(batch), k_cache.shape[2], length, q.shape[2])
            for i, pages in enumerate(block_table[batch][:, keys // k_cache.shape[1]]):
                k[i] = gathered(k_cache, pages, keys, k_scale, torch.float32)
                v[i] = gathered(v_cache, pages, keys, v_scale, torch.float32)
            runs.append((queries.transpose(1, 2), k, v))
        UNPAGED[k_cache] = runs
    return UNPAGED[k_cache]


def call_for_each(prepare: Callable[..., Call], is_eager: bool = True) -> Rival:
    """One call for the decodes and one for the prefills. Joining their results is not timed."""

    def prepare_all(*arguments: Tensor) -> Call:
        calls = [prepare(*run) for run in runs_of(*arguments)]

        def tokens(out: Tensor) -> list[Tensor]:
            return [out[:, :, 0]] if out.shape[2] == 1 else list(out.transpose(1, 2))

        return lambda: [part for call in calls for part in tokens(call())]

    return prepared(prepare_all, is_eager)


def sdpa(backend: SDPBackend | None, q: Tensor, k: Tensor, v: Tensor) -> Call:
    def call() -> Tensor:
        with contextlib.nullcontext() if backend is None else sdpa_kernel(backend):
            return F.scaled_dot_product_attention(
                q, k, v, is_causal=q.shape[2] > 1, enable_gqa=True
            )

    return call


def flex(q: Tensor, k: Tensor, v: Tensor, tuned: bool = False) -> Call:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    plain = partial(torch.compile, flex_attention, dynamic=False, fullgraph=True)
    function: Any = max_autotuned(flex_attention)() if tuned else plain()
    if q.shape[2] == 1:  # the heads of a group as so many queries, so that each key is read once
        rows = q[:, :, 0].unflatten(1, (k.shape[1], -1))
        return lambda: function(rows, k, v).flatten(1, 2)[:, :, None]
    length = k.shape[2]
    mask = create_block_mask(lambda b, h, i, j: j <= i, None, None, length, length, q.device)
    return partial(function, q, k, v, block_mask=mask, enable_gqa=True)


def composed(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    rows = (q * q.shape[3] ** -0.5).reshape(*k.shape[:2], -1, q.shape[3])
    scores = rows @ k.mT
    if q.shape[2] > 1:
        keys = torch.arange(k.shape[2], device=q.device)
        scores = scores.masked_fill(keys > keys.repeat(q.shape[1] // k.shape[1])[:, None], -inf)
    return (scores.softmax(-1) @ v).view(q.shape)


def inductor(*run: Tensor) -> Call:
    return partial(torch.compile(composed, dynamic=False, fullgraph=True), *run)


RIVALS = {
    "SDPA": call_for_each(partial(sdpa, None)),
    "SDPA, cuDNN": call_for_each(partial(sdpa, SDPBackend.CUDNN_ATTENTION)),
    "SDPA, flash": call_for_each(partial(sdpa, SDPBackend.FLASH_ATTENTION)),
    "PyTorch, composed": call_for_each(lambda *run: partial(composed, *run)),
    "FlexAttention": call_for_each(flex, is_eager=False),
    "torch.compile": call_for_each(inductor, is_eager=False),
}


def useful_bytes(q: Tensor, k: Tensor, v: Tensor, table: Tensor, _: Tensor, *rest: Tensor) -> int:
    return 2 * int(rest[0].sum()) * k[0, 0].numel() * k.itemsize + 2 * q.nbytes


def flops(q: Tensor, k: Tensor, v: Tensor, table: Tensor, cu_q: Tensor, *rest: Tensor) -> int:
    """Only scores that a query sees count as work."""
    counts, lengths = cu_q.diff().long(), rest[0].long()
    return 4 * q[0].numel() * int((counts * lengths - counts * (counts - 1) // 2).sum())


SERVE = Operation(reference, RIVALS, useful_bytes, flops)
SERVE_TUNED = with_rivals(
    SERVE,
    {"FlexAttention, max-autotune": call_for_each(partial(flex, tuned=True), is_eager=False)},
)
SERVE_BY_SDPA = Operation(
    reference, {n: RIVALS[n] for n in ("SDPA", "SDPA, cuDNN", "SDPA, flash")}, useful_bytes, flops
)
