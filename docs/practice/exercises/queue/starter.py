import torch
import triton
import triton.language as tl


@triton.jit
def queue_kernel(experts_ptr, out_ptr, n, capacity, BLOCK: tl.constexpr):
    expert = tl.program_id(0)
    # Walk through all the picks, and number those that chose this expert.


def launch(
    experts: torch.Tensor, n_experts: int, capacity: int, out: torch.Tensor, block: int
) -> None:
    """experts: [n], int32, from 0 to n_experts − 1. out: [n], int32."""
    queue_kernel[(n_experts,)](experts, out, experts.numel(), capacity, BLOCK=block)
