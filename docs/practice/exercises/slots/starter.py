import torch
import triton
import triton.language as tl


@triton.jit
def slots_kernel(
    bounds_ptr, lengths_ptr, table_ptr, out_ptr, max_pages, page_size, BLOCK: tl.constexpr
):
    sequence = tl.program_id(0)
    begin, end = tl.load(bounds_ptr + sequence), tl.load(bounds_ptr + sequence + 1)
    length = tl.load(lengths_ptr + sequence)
    # Store a slot for each token from begin up to end.


def launch(
    bounds: torch.Tensor, lengths: torch.Tensor, table: torch.Tensor, page_size: int,
    out: torch.Tensor, block: int,
) -> None:  # fmt: skip
    """bounds: [B + 1]. lengths: [B]. table: [B, max_pages]. out: [T]. All contiguous int32."""
    batch_size, max_pages = table.shape
    slots_kernel[(batch_size,)](bounds, lengths, table, out, max_pages, page_size, BLOCK=block)
