"""Attention over a paged cache for prefill and decode together, with one shape of tile for both.

q: [T, H, D]. k_cache, v_cache: [pages, page_size, H_kv, D]. All fp16 or all bf16, with D <= 128.
block_table: [B, max_pages], cu_seqlens_q: [B + 1] and lengths: [B], of integers. Everything must be
contiguous. Returns [T, H, D]. No gradient.

This step trusts the integers: the sequences must cover q, and each new token's key must be in the
cache. paged_attention.py checks them.
"""

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
LOWEST = tl.constexpr(torch.finfo(torch.float32).min)
ROWS = 64


@triton.jit
def mixed_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, cu_ptr, lengths_ptr, out_ptr,
    batch_size, n_tokens, max_pages, scale,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    ROWS: tl.constexpr, BLOCK_KEYS: tl.constexpr, BLOCK_DIM: tl.constexpr,
    BLOCK_BATCH: tl.constexpr,
):  # fmt: skip
    # region: locate
    job, kv_head = tl.program_id(0) // KV_HEADS, tl.program_id(0) % KV_HEADS
    batch = tl.arange(0, BLOCK_BATCH)
    begins = tl.load(cu_ptr + batch, mask=batch < batch_size, other=n_tokens)
    sequence = tl.sum((begins * GROUP // ROWS + batch <= job).to(tl.int32)) - 1
    begin = tl.load(cu_ptr + sequence).to(tl.int32)
    count = tl.load(cu_ptr + sequence + 1).to(tl.int32) - begin
    tile = job - (begin * GROUP // ROWS + sequence)
    if tile * ROWS >= count * GROUP:  # a spare job
        return
    # endregion
    # region: rows
    rows, dims = tile * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK_DIM)[None, :]
    tokens, heads = rows // GROUP, kv_head * GROUP + rows % GROUP
    q_offsets = ((begin + tokens).to(tl.int64) * KV_HEADS * GROUP + heads) * DIM + dims
    q = tl.load(q_ptr + q_offsets, mask=(tokens < count) & (dims < DIM), other=0.0)
    # endregion
    # region: positions
    length = tl.load(lengths_ptr + sequence).to(tl.int32)
    positions = length - count + tokens
    end = tl.minimum(tl.max(positions) + 1, length)
    # endregion

    top = tl.full((ROWS, 1), LOWEST, tl.float32)
    total = tl.zeros((ROWS, 1), tl.float32)
    out = tl.zeros((ROWS, BLOCK_DIM), tl.float32)
    table_ptr += sequence.to(tl.int64) * max_pages
    # region: walk
    for start in range(0, end, BLOCK_KEYS):
        keys = start + tl.arange(0, BLOCK_KEYS)
        is_key, slots = keys[:, None] < end, keys[:, None] % PAGE_SIZE
        pages = tl.load(table_ptr + keys[:, None] // PAGE_SIZE, mask=is_key).to(tl.int64)
        offsets = ((pages * PAGE_SIZE + slots) * KV_HEADS + kv_head) * DIM + dims
        k = tl.load(k_ptr + offsets, mask=is_key & (dims < DIM), other=0.0)
        v = tl.load(v_ptr + offsets, mask=is_key & (dims < DIM), other=0.0)

        scores = tl.where(keys[None, :] <= positions, tl.dot(q, k.T) * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1, keep_dims=True))
        weights, shrink = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, axis=1, keep_dims=True)
        out = tl.dot(weights.to(v.dtype), v, out * shrink)
        top = new_top
    # endregion
    tl.store(out_ptr + q_offsets, out / total, mask=(tokens < count) & (dims < DIM))


def check_inputs(*tensors: torch.Tensor) -> None:
    q, k_cache, v_cache, block_table, cu_seqlens_q, lengths = tensors
    halves = (torch.float16,) if INTERPRETED else (torch.float16, torch.bfloat16)
    integers = (torch.int32, torch.int64)
    for name, tensor, dtypes, ndim in (
        ("q", q, halves, 3), ("k_cache", k_cache, halves, 4), ("v_cache", v_cache, halves, 4),
        ("block_table", block_table, integers, 2), ("cu_seqlens_q", cu_seqlens_q, integers, 1),
        ("lengths", lengths, integers, 1),
    ):  # fmt: skip
        if getattr(tensor, "dtype", None) not in dtypes:
            raise TypeError(f"{name} must be a tensor with a dtype among {dtypes}")
        if tensor.device != q.device or not (tensor.is_cuda or INTERPRETED):
            raise ValueError(f"{name} is on {tensor.device}, and must be on one GPU with q")
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} needs a gradient, and this kernel has no backward pass")
        if tensor.ndim != ndim or not tensor.is_contiguous():
            raise ValueError(f"{name} must be {ndim}-D and contiguous")
    if not q.dtype == k_cache.dtype == v_cache.dtype or k_cache.shape != v_cache.shape:
        raise ValueError("k_cache and v_cache must have one shape, and the dtype of q")
    if 0 in k_cache.shape[1:] or q.shape[1] % k_cache.shape[2]:
        raise ValueError("the heads of k_cache must divide those of q, and its pages hold keys")
    if not k_cache.shape[3] == q.shape[2] <= 128:
        raise ValueError("q and k_cache need one D, of at most 128")
    if not 0 < len(block_table) == len(lengths) == len(cu_seqlens_q) - 1:
        raise ValueError("block_table, lengths and cu_seqlens_q must agree on 1 or more sequences")


def paged_attention(
    q: torch.Tensor, k_cache: torch.Tensor, v_cache: torch.Tensor, block_table: torch.Tensor,
    cu_seqlens_q: torch.Tensor, lengths: torch.Tensor,
) -> torch.Tensor:  # fmt: skip
    check_inputs(q, k_cache, v_cache, block_table, cu_seqlens_q, lengths)
    (n_tokens, heads, dim), (_, page_size, kv_heads, _) = q.shape, k_cache.shape
    (batch_size, max_pages), group = block_table.shape, heads // kv_heads
    out, jobs = torch.empty_like(q), n_tokens * group // ROWS + batch_size
    with torch.cuda.device_of(q):
        mixed_kernel[(jobs * kv_heads,)](
            q, k_cache, v_cache, block_table, cu_seqlens_q, lengths, out,
            batch_size, n_tokens, max_pages, dim**-0.5,
            KV_HEADS=kv_heads, GROUP=group, DIM=dim, PAGE_SIZE=page_size, ROWS=ROWS, BLOCK_KEYS=64,
            BLOCK_DIM=max(triton.next_power_of_2(dim), 16),
            BLOCK_BATCH=max(triton.next_power_of_2(batch_size), 64),
        )  # fmt: skip
    return out


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    q = torch.randn(41, 2, 32, device=device).half()  # one decode, then a prefill of 40
    k_cache, v_cache = torch.randn(2, 12, 16, 1, 32, device=device).half()
    block_table = torch.randperm(12, device=device).view(2, 6)
    bounds, lengths = torch.tensor([0, 1, 41], device=device), torch.tensor([90, 40], device=device)
    out = paged_attention(q, k_cache, v_cache, block_table, bounds, lengths)
    for pages, tokens, length in ((block_table[0], [0], 90), (block_table[1], range(1, 41), 40)):
        k, v = (cache[pages].view(1, -1, 32)[:, :length] for cache in (k_cache, v_cache))
        pytorch = torch.nn.functional.scaled_dot_product_attention(
            q[tokens].transpose(0, 1), k, v, is_causal=len(tokens) > 1, enable_gqa=True
        )
        torch.testing.assert_close(out[tokens], pytorch.transpose(0, 1), rtol=2e-3, atol=2e-3)
    print("paged_attention matches PyTorch")
