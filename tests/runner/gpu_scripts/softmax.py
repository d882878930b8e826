"""Written for a GPU, with a grid that is sized from the card and from a compiled kernel."""

import torch
import triton
import triton.language as tl
from triton.runtime import driver

DEVICE = driver.active.get_active_torch_device()
CARD = driver.active.utils.get_device_properties(DEVICE.index)
assert driver.active.get_current_target().backend == "cuda"


@triton.jit
def rows_kernel(y_ptr, x_ptr, x_stride, y_stride, n_rows, n_cols, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), n_rows, tl.num_programs(0), num_stages=2):
        x = tl.load(x_ptr + row * x_stride + cols, mask=cols < n_cols, other=-float("inf"))
        powers = tl.exp(x - tl.max(x, axis=0))
        tl.store(y_ptr + row * y_stride + cols, powers / tl.sum(powers, axis=0), mask=cols < n_cols)


def softmax(x):
    y = torch.empty_like(x)
    arguments = y, x, x.stride(0), y.stride(0), *x.shape
    block = triton.next_power_of_2(x.shape[1])
    compiled = rows_kernel.warmup(*arguments, BLOCK=block, num_warps=8, grid=(1,))
    compiled._init_handles()
    by_registers = CARD["max_num_regs"] // (compiled.n_regs * CARD["warpSize"] * 8)
    at_once = min(by_registers, CARD["max_shared_mem"] // compiled.metadata.shared)
    compiled[(min(CARD["multiprocessor_count"] * at_once, len(x)), 1, 1)](*arguments, block)
    return y


x = torch.randn(23, 81, device=DEVICE)
powers = torch.exp(x - x.max(dim=1)[0][:, None])
print(torch.allclose(softmax(x), torch.softmax(x, axis=1)))
torch.testing.assert_close(softmax(x), powers / powers.sum(dim=1)[:, None])
