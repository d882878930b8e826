import torch
import triton
import triton.language as tl


@triton.jit
def queue_kernel(experts_ptr, out_ptr, n, capacity, BLOCK: tl.constexpr):
    expert = tl.program_id(0)
    waiting = 0
    for first in range(0, n, BLOCK):
        picks = first + tl.arange(0, BLOCK)
        is_ours = tl.load(experts_ptr + picks, mask=picks < n, other=-1) == expert
        places = waiting + tl.cumsum(is_ours.to(tl.int32), axis=0) - 1
        tl.store(out_ptr + picks, tl.where(places < capacity, places, -1), mask=is_ours)
        waiting += tl.sum(is_ours.to(tl.int32))


def launch(
    experts: torch.Tensor, n_experts: int, capacity: int, out: torch.Tensor, block: int
) -> None:
    """experts: [n], int32, from 0 to n_experts − 1. out: [n], int32."""
    queue_kernel[(n_experts,)](experts, out, experts.numel(), capacity, BLOCK=block)
