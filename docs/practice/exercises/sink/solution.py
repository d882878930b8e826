import torch
import triton
import triton.language as tl


@triton.jit
def merge_kernel(partials_ptr, lse_ptr, sinks_ptr, out_ptr, n_parts, BLOCK: tl.constexpr):
    head, parts = tl.program_id(0), tl.arange(0, BLOCK)
    offsets, inside = head * n_parts + parts, parts < n_parts
    partials = tl.load(partials_ptr + offsets, mask=inside, other=0.0)
    lse = tl.load(lse_ptr + offsets, mask=inside, other=float("-inf"))
    sink = tl.load(sinks_ptr + head)
    top = tl.maximum(tl.max(lse), sink)
    weights = tl.exp(lse - top)
    total = tl.sum(weights) + tl.exp(sink - top)
    tl.store(out_ptr + head, tl.sum(weights * partials) / total)


def launch(
    partials: torch.Tensor, lse: torch.Tensor, sinks: torch.Tensor, out: torch.Tensor, block: int
) -> None:
    """partials and lse: [heads, n_parts], with n_parts at most block. sinks and out: [heads]."""
    heads, n_parts = lse.shape
    merge_kernel[(heads,)](partials, lse, sinks, out, n_parts, BLOCK=block)
