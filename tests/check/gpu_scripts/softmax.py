"""Written for a GPU: a persistent softmax, whose grid comes from the card and its registers."""

import torch
import triton
import triton.language as tl
from triton.runtime import driver

card = driver.active.utils.get_device_properties(torch.cuda.current_device())


@triton.jit
def softmax_kernel(y_ptr, x_ptr, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        at = row.to(tl.int64) * width + columns
        x = tl.load(x_ptr + at, mask=columns < width, other=-float("inf")).to(tl.float32)
        weights = tl.exp(x - tl.max(x))
        tl.store(y_ptr + at, weights / tl.sum(weights), mask=columns < width)


def softmax(x):
    y, block, warps = torch.empty_like(x), triton.next_power_of_2(x.shape[1]), 8
    kernel = softmax_kernel.warmup(y, x, *x.shape, BLOCK=block, num_warps=warps, grid=(1,))
    kernel._init_handles()
    by_registers = card["max_num_regs"] // (kernel.n_regs * card["warpSize"] * warps)
    by_memory = card["max_shared_mem"] // kernel.metadata.shared
    programs = min(card["multiprocessor_count"] * min(by_registers, by_memory), len(x))
    languages = kernel.asm.keys() & {"ptx", "amdgcn"}
    print(torch.cuda.get_device_name(), card["multiprocessor_count"], *languages)
    kernel[(programs, 1, 1)](y, x, *x.shape, block)
    return y


x = torch.randn(300, 781, device="cuda", dtype=torch.bfloat16)
torch.testing.assert_close(softmax(x), x.softmax(1))
