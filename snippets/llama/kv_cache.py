"""The keys and values of a language model's earlier tokens, kept in pages, and attention over them.

Needs attention.py, paged_attention.py, paged_decode.py and rotary.py in the same folder. Every
sequence of a batch has the same room. The lengths live on the device and no tensor ever moves, so a
CUDA graph can hold a step. No gradient.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from attention import attention
from paged_attention import paged_attention
from paged_decode import paged_decode
from rotary import prepare

INTERPRETED = triton.knobs.runtime.interpret
PAGE_SIZE = 16


# region: store
@triton.jit
def store_kernel(
    k_ptr, v_ptr, k_pages_ptr, v_pages_ptr, table_ptr, owners_ptr, positions_ptr,
    n_tokens, pages_each,
    k_batch_stride, k_head_stride, k_token_stride, k_dim_stride,
    v_batch_stride, v_head_stride, v_token_stride, v_dim_stride,
    DIM: tl.constexpr, PAGE_SIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program copies the key and the value of one head of one token to their slot."""
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    batch, token = row // n_tokens, row % n_tokens
    dims = tl.arange(0, BLOCK)
    k_ptr += batch * k_batch_stride + head * k_head_stride + token * k_token_stride
    v_ptr += batch * v_batch_stride + head * v_head_stride + token * v_token_stride
    k = tl.load(k_ptr + dims * k_dim_stride, mask=dims < DIM)
    v = tl.load(v_ptr + dims * v_dim_stride, mask=dims < DIM)

    sequence, position = tl.load(owners_ptr + batch), tl.load(positions_ptr + row)
    if position < pages_each * PAGE_SIZE:
        page = tl.load(table_ptr + sequence * pages_each + position // PAGE_SIZE)
        slot = page * PAGE_SIZE + position % PAGE_SIZE
        offsets = (slot * tl.num_programs(1) + head) * DIM + dims
        tl.store(k_pages_ptr + offsets, k, mask=dims < DIM)
        tl.store(v_pages_ptr + offsets, v, mask=dims < DIM)
        # endregion


class Cache:
    """Room for `room` tokens of each sequence. Tokens beyond the last page give NaN."""

    def __init__(
        self, layers: int, batch_size: int, room: int, kv_heads: int, dim: int,
        dtype: torch.dtype, device: torch.device | str,
    ) -> None:  # fmt: skip
        n_pages = batch_size * triton.cdiv(room, PAGE_SIZE)
        shape = (layers, 2, n_pages, PAGE_SIZE, kv_heads, dim)
        self.pages = torch.empty(shape, dtype=dtype, device=device)
        self.layers = [pages.unbind() for pages in self.pages]  # a view costs time: make each once
        self.table = torch.arange(n_pages, device=device).view(batch_size, -1)
        self.lengths = torch.zeros(batch_size, dtype=torch.int64, device=device)
        self.sequences = torch.arange(batch_size, device=device)
        self.bounds: torch.Tensor | None = None
        self.is_empty = True

    def clear(self) -> None:
        self.lengths.zero_()
        self.is_empty = True

    def truncate(self, length: int) -> None:
        """Keep only the first tokens. Later ones will overwrite the rest."""
        self.lengths.fill_(length)
        self.is_empty = length == 0

    # region: grow
    def grow(self, n_tokens: int) -> torch.Tensor:
        """Make each sequence longer, and return the new tokens' positions, [B, n_tokens]."""
        if n_tokens > 1 and not self.is_empty:
            raise ValueError("after the prompt, tokens come one at a time: clear() the cache first")
        self.positions = self.lengths[:, None] + torch.arange(n_tokens, device=self.lengths.device)
        self.lengths += n_tokens
        self.owners, self.bounds, self.is_empty = self.sequences, None, False
        return self.positions
        # endregion

    # region: grow-each
    def grow_each(self, counts: Sequence[int]) -> torch.Tensor:
        """Give each sequence its own number of tokens. They come end to end, as a batch [T, 1]."""
        if len(counts) != len(self.lengths) or min(counts) < 0:
            raise ValueError(f"counts must be {len(self.lengths)} numbers of tokens, not {counts}")
        added, total = self.lengths.new_tensor(counts), sum(counts)
        self.bounds = torch.nn.functional.pad(added.cumsum(0), (1, 0))
        self.owners = self.sequences.repeat_interleave(added, output_size=total)
        shifts = (self.lengths - self.bounds[:-1])[
            self.owners
        ]  # from a token's row to its position
        self.positions = (torch.arange(total, device=added.device) + shifts)[:, None]
        self.lengths += added
        self.is_empty = False
        return self.positions
        # endregion

    def store(self, layer: int, k: torch.Tensor, v: torch.Tensor) -> None:
        """Keep k and v, [B, H_kv, S, D], at the positions that were last given out."""
        (batch_size, n_tokens), (kv_heads, dim) = self.positions.shape, self.pages.shape[-2:]
        shape = (batch_size, kv_heads, n_tokens, dim)
        if not k.shape == v.shape == shape:
            found = f"{tuple(k.shape)} and {tuple(v.shape)}"
            raise ValueError(f"k and v must be {shape} for this cache, but are {found}")
        prepare(
            store_kernel, (batch_size * n_tokens, kv_heads),
            n_tokens, self.table.shape[1], *k.stride(), *v.stride(),
            DIM=dim, PAGE_SIZE=PAGE_SIZE, BLOCK=1 << (dim - 1).bit_length(), num_warps=1,
        )(k, v, *self.layers[layer], self.table, self.owners, self.positions)  # fmt: skip

    # region: attend
    def attend(self, layer: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """Causal attention of the new tokens, [B, H, S, D], to themselves and all before them."""
        self.store(layer, k, v)
        if q.shape[2] > 1:  # the prompt, which has nothing before it
            return attention(q, k, v, causal=True)
        k_pages, v_pages = self.layers[layer]
        if self.bounds is None:  # one token of each sequence
            out = paged_decode(q.squeeze(2), k_pages, v_pages, self.table, self.lengths)
        else:  # any number of each
            batch = self.table, self.bounds, self.lengths
            out = paged_attention(q.squeeze(2), k_pages, v_pages, *batch)
        return out.unsqueeze(2)
        # endregion


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 2, 18, 32, device=device)
    cache = Cache(1, 1, 18, 2, 32, torch.float32, device)
    outputs = []
    for tokens in (slice(0, 15), slice(15, 16), slice(16, 17), slice(17, 18)):
        cache.grow(tokens.stop - tokens.start)
        outputs.append(cache.attend(0, q[:, :, tokens], k[:, :, tokens], v[:, :, tokens]))
    pytorch = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    torch.testing.assert_close(torch.cat(outputs, 2), pytorch, rtol=1e-4, atol=1e-5)
    print("a prompt of 15 tokens and 3 more, one at a time, match PyTorch on all 18")
