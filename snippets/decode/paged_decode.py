"""Attention for one new token of each sequence, over a paged cache of keys and values.

q: [B, H, D]. k_cache, v_cache: [pages, page_size, H_kv, D], where H_kv divides H and D <= 256. All
of one dtype (fp32, fp16 or bf16), with any strides. block_table: [B, max_pages] and lengths: [B],
int32 or int64. Key t of sequence b is k_cache[block_table[b, t // page_size], t % page_size], for
t < lengths[b]; the new token's own key must be among them. Returns [B, H, D]. No gradient.

`scale` defaults to D ** -0.5. `window` keeps only that many of the last keys. `softcap` turns each
scaled score s into softcap * tanh(s / softcap).

Slots and table entries that are not in use may hold anything, and sequences may share pages. A
length of 0 gives zeros. A length that is negative or beyond the table, or a page in use that is not
in the cache, gives NaN for that sequence. The host never reads lengths or block_table, so a CUDA
graph stays right when they change. Results are the same on every run, but their rounding depends
on the other lengths in the batch unless you pass split=False.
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
LOG2_E = tl.constexpr(math.log2(math.e))
LOWEST = tl.constexpr(torch.finfo(torch.float32).min)
BLOCK_HEADS = tl.constexpr(16)
Sizes = tuple[int, ...]


# region: settings
class Tile(NamedTuple):
    kv_heads: int  # how many neighbors one program reads, if it can
    key_bytes: int  # for each of those, the size of a step's keys
    warps: int  # also for each
    warps_per_sm: int  # how many to aim for, by splitting sequences into parts


USUAL, LARGE = Tile(1, 8192, 4, 12), Tile(1, 16384, 4, 8)
CROWDED, CROWDED_NARROW = Tile(1, 8192, 2, 6), Tile(4, 2048, 1, 8)
PART_KEYS, MOST_PARTS = 64, 128  # aim for no smaller parts, and make no more of one sequence
UNSPLIT_KEYS = 256  # up to this length, splitting would not repay a second launch
# endregion
STAGES = 3
MOST_SPLIT_BATCH = 1024  # when splitting, each program reads every length


@triton.jit
def read_lengths(lengths_ptr, length_stride, batch, batch_size, window):
    """How many keys the query of each sequence sees."""
    lengths_ptrs = lengths_ptr + batch.to(tl.int64) * length_stride
    lengths = tl.load(lengths_ptrs, mask=batch < batch_size, other=0)
    return tl.minimum(tl.maximum(lengths, 0), window).to(tl.int32)


@triton.jit
def share_out(lengths, shares, most_parts, PART_KEYS: tl.constexpr):
    """How many parts to cut each sequence into, so that all parts are of about one size."""
    size = tl.maximum(tl.sum(lengths.to(tl.int64)) / shares, PART_KEYS)
    nearest = (lengths / size + 0.5).to(tl.int32)
    return tl.minimum(tl.maximum(nearest, 1), most_parts)


@triton.jit
def find_part(job, counts, batch):
    """The batch's parts are numbered in one run. Whose is number `job`, and which of how many?"""
    ends = tl.cumsum(counts)
    is_earlier = ends <= job
    is_mine = ~is_earlier & (ends - counts <= job)
    sequence = tl.min(tl.where(is_earlier, batch.numel, batch))
    part = job - tl.sum(tl.where(is_earlier, counts, 0))
    return sequence, part, tl.sum(tl.where(is_mine, counts, 0))


@triton.jit
def tanh(x):
    """The formula with exp loses the digits of a small x, so a Padé approximant stands in there."""
    square = x * x
    near_zero = x - x * square * (315 + 14 * square) / (945 + square * (420 + 15 * square))
    return tl.where(square < 0.5, near_zero, 1 - 2 / (1 + tl.exp(2 * x)))


@triton.jit
def look_up(table_ptr, entry_stride, runs, first, end, RUN: tl.constexpr, PAGE_SIZE: tl.constexpr):
    """The page of each run of RUN keys, given its first key. No run spans two pages."""
    entries = (runs.to(tl.uint32) // PAGE_SIZE).to(tl.int64)  # unsigned takes fewer instructions
    is_used = (runs + RUN > first) & (runs < end)
    return tl.load(table_ptr + entries * entry_stride, mask=is_used, other=0)


# These change from step to step in a server, and must not make Triton compile again.
VARYING = ["batch_size", "window", "shares", "most_parts"]


@triton.jit(do_not_specialize=[*VARYING, "n_pages", "capacity", "table_stride"])
def decode_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, lengths_ptr, out_ptr, partials_ptr, lse_ptr,
    batch_size, window, shares, most_parts, n_pages, capacity, scale, softcap,
    q_stride, q_head_stride, q_dim_stride,
    k_page_stride, k_slot_stride, k_head_stride, k_dim_stride,
    v_page_stride, v_slot_stride, v_head_stride, v_dim_stride,
    table_stride, entry_stride, length_stride,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    RUN: tl.constexpr, SPLIT: tl.constexpr, EARLY: tl.constexpr, PART_KEYS: tl.constexpr,
    BLOCK_BATCH: tl.constexpr, BLOCK_KV_HEADS: tl.constexpr, BLOCK_KEYS: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
):  # fmt: skip
    """Each program takes one part of one sequence, for up to 16 query heads of each KV head."""
    if EARLY:  # the merge may start, and will wait for us
        tl.extra.cuda.gdc_launch_dependents()
    head_blocks = tl.cdiv(GROUP, BLOCK_HEADS)
    job = tl.program_id(0) // (KV_HEADS // BLOCK_KV_HEADS * head_blocks)
    place = tl.program_id(0) % (KV_HEADS // BLOCK_KV_HEADS * head_blocks)
    if SPLIT:
        # region: locate
        batch = tl.arange(0, BLOCK_BATCH)
        lengths = read_lengths(lengths_ptr, length_stride, batch, batch_size, window)
        counts = share_out(lengths, shares, most_parts, PART_KEYS)
        sequence, part, parts = find_part(job, counts, batch)
        if sequence >= batch_size:  # the grid has room for the most parts that any lengths need
            return
        # endregion
    else:
        sequence, part, parts = job, 0, 1
    sequence = sequence.to(tl.int64)
    length = tl.load(lengths_ptr + sequence * length_stride)
    is_valid = (length >= 0) & (length <= capacity)
    length = tl.where(is_valid, length, 0).to(tl.int32)
    first = tl.maximum(length - window, 0)
    # Tiles start at multiples of their size, so that they line up with the pages.
    steps = tl.cdiv(tl.cdiv(length, BLOCK_KEYS) - first // BLOCK_KEYS, parts)
    first_step = first // BLOCK_KEYS + part * steps
    end = tl.minimum((first_step + steps) * BLOCK_KEYS, length)
    table_ptr += sequence * table_stride
    runs = first_step * BLOCK_KEYS + tl.arange(0, BLOCK_KEYS // RUN)[:, None] * RUN
    next_pages = look_up(table_ptr, entry_stride, runs, first, end, RUN, PAGE_SIZE)

    kv_heads = (place // head_blocks).to(tl.int64) * BLOCK_KV_HEADS
    if BLOCK_KV_HEADS > 1:  # every tile below gains a first axis, and each warp takes one head
        kv_heads += tl.arange(0, BLOCK_KV_HEADS)[:, None, None]
    members = place % head_blocks * BLOCK_HEADS + tl.arange(0, BLOCK_HEADS)[:, None]
    heads, dims = kv_heads * GROUP + members, tl.arange(0, BLOCK_DIM).to(tl.int64)[None, :]
    is_head, is_dim = members < GROUP, dims < DIM
    q_ptrs = q_ptr + sequence * q_stride + heads * q_head_stride + dims * q_dim_stride
    q = tl.load(q_ptrs, mask=is_head & is_dim, other=0.0)
    k_ptrs = k_ptr + kv_heads * k_head_stride + dims * k_dim_stride
    v_ptrs = v_ptr + kv_heads * v_head_stride + dims * v_dim_stride

    top = tl.full(heads.shape, LOWEST, tl.float32)  # from -inf, a score of -inf would be NaN
    total, out = tl.zeros(heads.shape, tl.float32), tl.zeros(q.shape, tl.float32)
    lost = tl.zeros(runs.shape, tl.int1)
    for step in range(first_step, tl.cdiv(end, BLOCK_KEYS)):
        keys = step * BLOCK_KEYS + tl.arange(0, BLOCK_KEYS)
        is_key = (keys >= first) & (keys < end)
        lost |= (next_pages < 0) | (next_pages >= n_pages)
        pages = next_pages.broadcast_to(BLOCK_KEYS // RUN, RUN).reshape(BLOCK_KEYS, 1)
        is_read = is_key[:, None] & (pages >= 0) & (pages < n_pages) & is_dim
        pages, slots = pages.to(tl.int64), (keys.to(tl.uint32) % PAGE_SIZE).to(tl.int64)[:, None]
        # region: ahead
        k = tl.load(k_ptrs + slots * k_slot_stride + pages * k_page_stride, mask=is_read, other=0.0)
        v = tl.load(v_ptrs + slots * v_slot_stride + pages * v_page_stride, mask=is_read, other=0.0)
        next_runs = runs + (step + 1 - first_step) * BLOCK_KEYS
        next_pages = look_up(table_ptr, entry_stride, next_runs, first, end, RUN, PAGE_SIZE)
        # endregion

        scores = tl.dot(q, tl.trans(k), input_precision="ieee")
        if softcap is None:
            scores *= scale * LOG2_E
        else:
            scores = softcap * LOG2_E * tanh(scores * (scale / softcap))
        scores = tl.where(is_key, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=-1, keep_dims=True))
        weights, shrink = tl.exp2(scores - new_top), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, axis=-1, keep_dims=True)
        out = tl.dot(weights.to(v.dtype), v, out * shrink, input_precision="ieee")
        top = new_top

    total = tl.maximum(total, 1.0)  # the top key alone gives 1, so this acts only if there is none
    out = tl.where(is_valid & (tl.max(lost.to(tl.int32)) == 0), out / total, float("nan"))
    if not SPLIT or parts == 1:
        rows = sequence * KV_HEADS * GROUP + heads
        tl.store(out_ptr + rows * DIM + dims, out, mask=is_head & is_dim)
    else:
        rows = job.to(tl.int64) * KV_HEADS * GROUP + heads
        tl.store(partials_ptr + rows * DIM + dims, out, mask=is_head & is_dim)
        tl.store(lse_ptr + rows, top + tl.log2(total), mask=is_head)


@triton.jit(do_not_specialize=VARYING)
def merge_kernel(
    partials_ptr, lse_ptr, lengths_ptr, out_ptr,
    batch_size, window, shares, most_parts, length_stride,
    HEADS: tl.constexpr, DIM: tl.constexpr, EARLY: tl.constexpr, PART_KEYS: tl.constexpr,
    BLOCK_BATCH: tl.constexpr, BLOCK_PARTS: tl.constexpr, BLOCK_DIM: tl.constexpr,
):  # fmt: skip
    """Each program joins the parts of one head of one sequence."""
    row = tl.program_id(0).to(tl.int64)
    sequence, head, batch = row // HEADS, row % HEADS, tl.arange(0, BLOCK_BATCH)
    # region: early
    lengths = read_lengths(lengths_ptr, length_stride, batch, batch_size, window)
    counts = share_out(lengths, shares, most_parts, PART_KEYS)
    first_job = tl.sum(tl.where(batch < sequence, counts, 0))
    parts = tl.sum(tl.where(batch == sequence, counts, 0))
    if EARLY:  # launched with launch_pdl, so the parts may not all be stored yet
        tl.extra.cuda.gdc_wait()
    # endregion
    if parts > 1:
        in_block, dims = tl.arange(0, BLOCK_PARTS)[:, None], tl.arange(0, BLOCK_DIM)[None, :]
        top, total = tl.full((), LOWEST, tl.float32), tl.zeros((), tl.float32)
        out = tl.zeros((1, BLOCK_DIM), tl.float32)
        for start in range(0, parts, BLOCK_PARTS):
            rows = (first_job + start + in_block).to(tl.int64) * HEADS + head
            is_part = start + in_block < parts
            lse = tl.load(lse_ptr + rows, mask=is_part, other=float("-inf"))
            outs = tl.load(partials_ptr + rows * DIM + dims, mask=is_part & (dims < DIM), other=0.0)
            new_top = tl.maximum(top, tl.max(lse))
            weights, shrink = tl.exp2(lse - new_top), tl.exp2(top - new_top)
            top, total = new_top, total * shrink + tl.sum(weights)
            out = out * shrink + tl.sum(weights * outs, axis=0, keep_dims=True)
        tl.store(out_ptr + row * DIM + dims, out / total, mask=dims < DIM)


def keep(kernel: Any, programs: int, *numbers: Any, **settings: Any) -> Any:
    """A launch that lacks only its tensors. It keeps what kernel[grid] looks up on every call."""
    rest = *numbers, *(settings[name] for name in kernel.arg_names if name in settings)
    grid = programs, 1, 1
    kept: dict[Any, Any] = {}

    def launch(*tensors: Any) -> None:
        device = tensors[0].get_device()
        kinds = tuple([t if t is None else (t.dtype, t.data_ptr() % 16) for t in tensors])
        if (run := kept.get(kinds)) and device == torch.cuda.current_device():
            run(*tensors, *rest, stream=triton.runtime.driver.active.get_current_stream(device))
            return
        with torch.cuda.device(device):
            if compiled := kernel[grid](*tensors, *numbers, **settings):  # None if interpreted
                kept[kinds] = compiled[grid]

    return launch


@lru_cache
def card_of(device: torch.device) -> tuple[int, bool]:
    """Its SMs, and whether it can start a kernel before the last one has finished."""
    if INTERPRETED:
        return 3, False
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count, card.major >= 9 and not torch.version.hip


def power_of_2(n: int) -> int:
    """As triton.next_power_of_2, which costs microseconds outside a kernel."""
    return 1 << (n - 1).bit_length()


def choose_tile(dim: int, itemsize: int, is_crowded: bool, is_short: bool, split: bool) -> Tile:
    """Without `split`, the choice may not depend on the batch, as the rounding would too."""
    if itemsize == 4:
        return USUAL
    if dim > 128 or not split:
        return LARGE
    if is_crowded:
        return CROWDED if dim == 128 else CROWDED_NARROW
    return LARGE if is_short else USUAL


@lru_cache(maxsize=1024)
def plan(
    q_shape: Sizes, cache_shape: Sizes, max_pages: int, strides: Sizes, itemsize: int,
    device: torch.device, scale: float, window: int | None, softcap: float | None, split: bool,
) -> tuple[int, Any, Any]:  # fmt: skip
    """The number of jobs, and the two launches. The second is None if nothing is split."""
    (batch_size, heads, dim), (n_pages, page_size, kv_heads, _) = q_shape, cache_shape
    (sms, can_overlap), capacity = card_of(device), max_pages * page_size
    window, block_dim = min(window or capacity, capacity), max(power_of_2(dim), 16)
    is_crowded = 2 * batch_size * kv_heads >= sms
    tile = choose_tile(dim, itemsize, is_crowded, window <= UNSPLIT_KEYS, split)
    block_kv_heads = math.gcd(tile.kv_heads, kv_heads)
    block_keys = min(max(tile.key_bytes // (block_dim * itemsize), 16), 128)
    warps = tile.warps * block_kv_heads
    programs_per_job = kv_heads // block_kv_heads * math.ceil(heads // kv_heads / BLOCK_HEADS.value)
    # region: plan
    shares = max(tile.warps_per_sm * sms // warps // programs_per_job, 1)
    most_parts = min(shares, math.ceil(window / PART_KEYS), MOST_PARTS)
    split = split and window > UNSPLIT_KEYS and shares > 1 and batch_size <= MOST_SPLIT_BATCH
    jobs = min(shares + batch_size, most_parts * batch_size) if split else batch_size
    # endregion
    sharing, early = (batch_size, window, shares, most_parts), split and can_overlap
    block_batch = max(power_of_2(batch_size), 32) if split and batch_size > 1 else 1
    common = {
        "DIM": dim, "EARLY": early, "PART_KEYS": PART_KEYS, "BLOCK_BATCH": block_batch,
        "BLOCK_DIM": block_dim,
    }  # fmt: skip
    attend = keep(
        decode_kernel, jobs * programs_per_job, *sharing, n_pages, capacity, scale, softcap,
        *strides, KV_HEADS=kv_heads, GROUP=heads // kv_heads, PAGE_SIZE=page_size,
        RUN=math.gcd(page_size, block_keys), SPLIT=split, BLOCK_KV_HEADS=block_kv_heads,
        BLOCK_KEYS=block_keys, num_warps=warps, num_stages=2 if torch.version.hip else STAGES,
        **common,
    )  # fmt: skip
    if not split:
        return jobs, attend, None
    # A lone sequence has many parts. In a batch most have few, so blocks are small.
    block_parts = power_of_2(most_parts) if batch_size < 4 else 8
    merge = keep(
        merge_kernel, batch_size * heads, *sharing, strides[-1], HEADS=heads,
        BLOCK_PARTS=block_parts, num_warps=4 if block_parts > 8 else 1, **common,
        **({"launch_pdl": True} if early else {}),
    )  # fmt: skip
    return jobs, attend, merge


def decode(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, lengths: Tensor,
    scale: float, window: int | None, softcap: float | None, split: bool,
) -> Tensor:  # fmt: skip
    batch_size, heads, dim = shape = q.shape
    out = q.new_empty(batch_size, heads, dim)
    if out.numel() == 0:
        return out
    strides = q.stride() + k_cache.stride() + v_cache.stride() + block_table.stride()
    layout = shape, k_cache.shape, block_table.shape[1], strides + lengths.stride(), q.itemsize
    jobs, attend, merge = plan(*layout, q.device, scale, window, softcap, split)
    partials = lse = None
    if merge:
        partials = q.new_empty(jobs, heads, dim, dtype=torch.float32)
        lse = partials.new_empty(jobs, heads)
    attend(q, k_cache, v_cache, block_table, lengths, out, partials, lse)
    if merge:
        merge(partials, lse, lengths, out)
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


decode_op = operator(decode, fake=lambda q, *_: q.new_empty(q.shape))


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")


def check_inputs(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, lengths: Tensor
) -> None:
    check_tensor("q", q)
    for name, cache in (("k_cache", k_cache), ("v_cache", v_cache)):
        check_tensor(name, cache)
        if (cache.dtype, cache.device) != (q.dtype, q.device):
            found = f"{cache.dtype} on {cache.device}"
            raise ValueError(f"q is {q.dtype} on {q.device}, but {name} is {found}")
    if q.ndim != 3 or not 0 < q.shape[2] <= 256:
        raise ValueError(f"q must be [B, H, D] with D from 1 to 256, but is {tuple(q.shape)}")
    shape = tuple(k_cache.shape)
    if len(shape) != 4 or 0 in shape[1:] or q.shape[1] % shape[2] or shape[3] != q.shape[2]:
        wanted = f"[pages, page_size, H_kv, {q.shape[2]}] with H_kv dividing {q.shape[1]}"
        raise ValueError(f"to go with q, k_cache must be {wanted}, but is {shape}")
    if v_cache.shape != shape:
        raise ValueError(f"k_cache is {shape}, but v_cache is {tuple(v_cache.shape)}")
    for name, tensor, ndim in (("block_table", block_table, 2), ("lengths", lengths, 1)):
        if getattr(tensor, "dtype", None) not in (torch.int32, torch.int64):
            raise TypeError(f"{name} must be a tensor of int32 or int64")
        if tensor.ndim != ndim or tensor.shape[0] != q.shape[0] or tensor.device != q.device:
            raise ValueError(
                f"to go with q, {name} must be {ndim}-D with a first size of {q.shape[0]} on "
                f"{q.device}, but is {tuple(tensor.shape)} on {tensor.device}"
            )
    if block_table.shape[1] * shape[1] > 2**29:
        raise ValueError("block_table has room for more than 2**29 keys in one sequence")


def paged_decode(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor,
    lengths: Tensor, *, scale: float | None = None, window: int | None = None,
    softcap: float | None = None, split: bool = True,
) -> Tensor:  # fmt: skip
    check_inputs(q, k_cache, v_cache, block_table, lengths)
    if window is not None and not (isinstance(window, int) and window > 0):
        raise ValueError(f"window must be a positive integer or None, but is {window}")
    if softcap is not None and not 0 < softcap < math.inf:
        raise ValueError(f"softcap must be a positive number or None, but is {softcap}")
    scale = q.shape[2] ** -0.5 if scale is None else float(scale)
    options = scale, window, softcap and float(softcap), bool(split)
    return decode_op(q, k_cache, v_cache, block_table, lengths, *options)


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    q = torch.randn(2, 6, 32, device=device)
    k_cache, v_cache = torch.randn(2, 80, 16, 2, 32, device=device)
    block_table = torch.randperm(80, device=device).view(2, 40)
    lengths = torch.tensor([600, 21], device=device)
    out = paged_decode(q, k_cache, v_cache, block_table, lengths)
    for i, length in enumerate(lengths.tolist()):
        k, v = (cache[block_table[i]].flatten(0, 1)[:length] for cache in (k_cache, v_cache))
        pytorch = torch.nn.functional.scaled_dot_product_attention(
            q[i].view(2, 3, 32), k.transpose(0, 1), v.transpose(0, 1)
        )
        torch.testing.assert_close(out[i], pytorch.flatten(0, 1), rtol=1e-4, atol=1e-5)
    print("paged_decode matches PyTorch")
