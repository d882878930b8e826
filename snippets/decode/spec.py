"""Decoding over a paged cache: the inputs that the snippets are checked and timed on."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, nan

import torch
from torch import Tensor

from triton_measured.spec import (
    Arguments,
    Case,
    Experiment,
    Function,
    Inputs,
    Recording,
    Snippet,
    Timed,
    variants,
    with_layouts,
)

from .families import at_models_shapes
from .rivals import DECODE, LEADERS, OTHERS, TUNED, on_contiguous, one_by_one, varlen
from .serving_cases import MIXED_CASES, MIXED_TIMED, SERVING_CASES, SERVING_TIMED
from .serving_rivals import SERVE
from .serving_tables import apart_and_together, rounding_errors, three_sequences, tile_heights

HALVES = (torch.bfloat16, torch.float16)
FP16 = (torch.float16,)
UNEVEN = {
    "SDPA, flash, one by one": on_contiguous(one_by_one),
    "SDPA, cuDNN": LEADERS["SDPA, cuDNN"],
    "varlen_attn": on_contiguous(varlen),
    **OTHERS,
}


def paged(
    lengths: Sequence[int], heads: int = 4, kv_heads: int = 2, dim: int = 16, page_size: int = 16,
    room: int = 0,
) -> Arguments:  # fmt: skip
    """Pages in random order. Unused slots hold NaN, and unused entries of the table -1.

    The table has room for the longest sequence, or for `room` keys if that is more.
    """

    def arguments(new: Inputs) -> tuple[Tensor, ...]:
        counts = torch.tensor(lengths, dtype=torch.int32, device=new.device)
        width = -(-max([room, *lengths]) // page_size)
        keys = torch.arange(width * page_size, device=new.device).view(width, page_size)
        is_key = keys < counts[:, None, None]
        is_page = is_key[:, :, 0]
        n_pages = int(is_page.sum()) + 1
        order = torch.randperm(n_pages, generator=new.generator, device=new.device)[1:]
        table = torch.full_like(is_page, -1, dtype=torch.int32)
        table[is_page] = order.int()
        is_stale = is_key.new_ones(n_pages, page_size)
        is_stale[order] = ~is_key[is_page]
        shape = n_pages, page_size, kv_heads, dim
        k, v = (new(*shape).masked_fill_(is_stale[:, :, None, None], nan) for _ in "kv")
        return new(len(lengths), heads, dim), k, v, table, counts

    return arguments


def llama(*lengths: int, room: int = 0) -> Arguments:
    return paged(lengths, 32, 8, 128, room=room)


def changed(arguments: Arguments, change: Function) -> Arguments:
    return lambda new: change(*arguments(new))


def one_key(new: Inputs) -> tuple[Tensor, ...]:
    q, k, v, table, lengths = paged([1], 1, 1, 2)(new)
    return q, k, v * 0 + 1, table, lengths


def specials(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    q[:, :, 0] = 1
    k[table[0, :16], :, 0, 0] = -inf  # whole tiles and parts that get no weight
    v[table[0, 17], 3, 1, 5] = inf
    k[table[1, 0], 2, 0, 0], k[table[1, 0], 2, 1, 0] = nan, inf
    return q, k, v, table, lengths


def corrupt(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    table, lengths = table.long(), lengths.long()
    table[0, 17], table[1, 0], table[2, 0] = len(k), -1, 2**32
    lengths[3], lengths[4], lengths[5] = -1, table.shape[1] * k.shape[1] + 1, 2**32 + 3
    return q, k, v, table, lengths


def far_pages(new: Inputs) -> tuple[Tensor, ...]:
    q, _, _, _, lengths = paged([40])(new)
    k, v = new.far_apart(3, 1024).unflatten(1, (2, 16, 2, 16)).unbind(1)
    return q, k, v, new.of([[2, 0, 1]]).int(), lengths


def head_by_head(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor) -> tuple:
    """One buffer, [pages, 2, H_kv, page_size, D], of which the two caches are views."""
    both = torch.stack([k.transpose(1, 2), v.transpose(1, 2)], dim=1).contiguous()
    return q, *both.transpose(2, 3).unbind(1), table, lengths


SMALL = paged([20, 7])
LONG = paged([300, 7], room=528)  # with room for over 256 keys, the one to copy splits
CASES = [
    Case("ragged lengths", paged([200, 21], 6, 2, 24, room=528)),
    Case("a tile less one, and one more", paged([63, 65, 127, 129], 2, 1), dtypes=HALVES),
    Case("one key", one_key, dtypes=FP16, expected=[[[1, 1]]]),
    Case("an empty sequence", paged([0, 5], 1, 1, room=528), dtypes=FP16),
    Case("no sequences", paged([]), dtypes=FP16),
    Case("pages of 5", paged([33], page_size=5), dtypes=FP16),
    Case("pages of 1", paged([33], page_size=1), dtypes=FP16),
    Case("one page for each sequence", paged([150, 9], page_size=160), dtypes=FP16),
    Case(
        "shared pages, and indices in int64",
        changed(SMALL, lambda q, k, v, table, n: (q, k, v, table[[0, 0]].long(), n.long())),
        dtypes=FP16,
    ),
    Case("infinities and NaN", changed(LONG, specials), dtypes=HALVES),
    Case("large scores", changed(LONG, lambda q, *rest: (50 * q, *rest)), dtypes=HALVES),
    Case("20 heads in a group", paged([300], 40, 2, room=528), dtypes=FP16, awkward=True),
    Case("heads of 256", paged([40], 2, 1, 256), awkward=True),
    *(
        replace(case, dtypes=FP16)
        for case in with_layouts(paged([16], page_size=8), q=0, k_cache=1, v_cache=2)
    ),
    Case(
        "strided indices",
        changed(
            LONG,
            lambda q, k, v, table, n: (
                q,
                k,
                v,
                table.T.contiguous().T,
                n.repeat_interleave(2)[::2],
            ),
        ),
        dtypes=FP16,
        awkward=True,
    ),
    Case("pages 2³⁰ apart", far_pages, dtypes=FP16, last_rows=3, awkward=True),
    Case(
        "Llama's heads",
        llama(5000, 1, 0, 700, 2049),
        dtypes=HALVES,
        repeatable=True,
        gpu_only=True,
    ),
    Case("Llama's heads, short", llama(129, 256, 31), gpu_only=True, compiled=True),
    Case("heads of 96", paged([900, 77], 8, 8, 96), dtypes=HALVES, gpu_only=True),
    Case("one head, many parts", paged([70000], 1, 1, 64), dtypes=HALVES, gpu_only=True),
    Case("200 sequences", llama(9000, *range(199)), dtypes=FP16, gpu_only=True),
    Case("66,000 programs", paged([3] * 1100, 60, 60, room=528), dtypes=FP16, gpu_only=True),
    *(
        Case(name, changed(SMALL, change), dtypes=HALVES, refused=argument)
        for name, argument, change in (
            ("3 heads over 2", "q", lambda q, *rest: (q[:, :3].contiguous(), *rest)),
            ("fewer pages of values", "v_cache", lambda q, k, v, t, n: (q, k, v[1:], t, n)),
            ("a table of floats", "block_table", lambda q, k, v, t, n: (q, k, v, t.float(), n)),
            ("too few lengths", "lengths", lambda q, k, v, t, n: (q, k, v, t, n[1:])),
            ("lengths in a list", "lengths", lambda q, k, v, t, n: (q, k, v, t, n.tolist())),
        )
    ),
]
EXTRAS = [
    Case(
        "bad pages and lengths", changed(paged([300, *[3] * 6], 2, 1, room=528), corrupt), {}, FP16
    ),
    Case("every share rounds up", paged([97] * 16, 1, 1, room=528), dtypes=FP16),
    Case("many parts in a batch", paged([700, 1, 2, 3], 1, 1), dtypes=FP16),
    Case("a short window", LONG, {"window": 37, "scale": 0.5}, HALVES),
    Case("a window that is split", paged([700, 7], 2, 1), {"window": 531}, HALVES),
    Case("soft-capping", LONG, {"softcap": 2.0}),
    Case("a high soft cap", SMALL, {"softcap": 1000}),
    Case("no splitting", LONG, {"split": False}, FP16),
    Case("a window of 0", SMALL, {"window": 0}, FP16, refused="window"),
    Case("a negative cap", SMALL, {"softcap": -1.0}, FP16, refused="softcap"),
]

ONE_LONG, BATCH = llama(65536), llama(*[4096] * 32)
RAGGED = llama(*(32768 // (rank * 13 % 32 + 1) for rank in range(1, 33)))
LADDER = [
    Timed("decode-64k", "one sequence of 65,536", ONE_LONG, operation=TUNED),
    Timed("decode-batch", "32 sequences of 4,096", BATCH),
    Timed(
        "decode-ragged",
        "32 sequences of 1,024 to 32,768",
        RAGGED,
        operation=replace(DECODE, rivals=UNEVEN),
    ),
    *(
        Timed(
            f"decode-length-{n}",
            f"one sequence of {n:,}",
            llama(n),
            operation=replace(DECODE, rivals=LEADERS),
            sweep="Keys",
            size=n,
        )
        for n in (128, 512, 2048, 8192, 32768, 131072)
    ),
]
TIMED = [
    *LADDER,
    Timed("decode-short", "one sequence of 256", llama(256)),
    Timed("decode-smollm", "one sequence of 256, 9 heads of 64 over 3", paged([256], 9, 3, 64)),
    Timed(
        "decode-strided",
        "32 sequences of 4,096, stored head by head",
        changed(BATCH, head_by_head),
    ),
    *at_models_shapes(paged),
]


unsplit = Snippet(
    "decode_unsplit.py",
    role="step",
    launcher="paged_decode",
    operation=DECODE,
    cases=CASES,
    dtypes=HALVES,
    timed=LADDER,
)
split = Snippet(
    "decode_split.py",
    role="step",
    launcher="paged_decode",
    operation=DECODE,
    cases=CASES,
    dtypes=HALVES,
    timed=LADDER,
)
to_copy = Snippet(
    "paged_decode.py",
    role="copy",
    launcher="paged_decode",
    operation=DECODE,
    cases=[*CASES, *EXTRAS],
    timed=TIMED,
)
one_tile = Snippet(
    "mixed_one_tile.py",
    role="step",
    launcher="paged_attention",
    operation=SERVE,
    cases=MIXED_CASES,
    dtypes=HALVES,
    timed=MIXED_TIMED,
)
serving = Snippet(
    "paged_attention.py",
    role="copy",
    launcher="paged_attention",
    operation=SERVE,
    cases=SERVING_CASES,
    timed=SERVING_TIMED,
)
heights_table = Experiment("mixed_one_tile.py", "heights", tile_heights)
together_table = Experiment("paged_attention.py", "together", apart_and_together)
mixed_picture = Recording(
    "mixed_one_tile.py", "tiles", "interpreted", variants(three_sequences, only=["q_ptr", "k_ptr"])
)
rounding_table = Recording("paged_attention.py", "rounding", "interpreted", rounding_errors)
