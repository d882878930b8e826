"""Written for a GPU, with the driver's device, a grid function and a benchmark report."""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def sum_kernel(a_ptr, b_ptr, c_ptr, length, BLOCK_SIZE: tl.constexpr):
    places = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    a = tl.load(a_ptr + places, mask=places < length)
    b = tl.load(b_ptr + places, mask=places < length)
    tl.store(c_ptr + places, a + b, mask=places < length)


def vector_sum(a: torch.Tensor, b: torch.Tensor):
    c = torch.empty_like(a)
    assert a.device == DEVICE
    assert b.is_cuda
    sum_kernel[lambda meta: (triton.cdiv(c.numel(), meta["BLOCK_SIZE"]),)](
        a, b, c, c.numel(), BLOCK_SIZE=1024
    )
    return c


torch.manual_seed(0)
a, b = torch.rand(2500, device=DEVICE), torch.rand(2500, device=DEVICE)
print(f"largest difference: {torch.max(torch.abs(a + b - vector_sum(a, b)))}")
print("ms:", triton.testing.do_bench(lambda: vector_sum(a, b), quantiles=[0.5, 0.2, 0.8]))


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["length"],
        x_vals=[2**20, 2**27],
        line_arg="provider",
        line_vals=["triton"],
        line_names=["Triton"],
        plot_name="bandwidth",
        args={},
    )
)
def bandwidth(length, provider):
    a = torch.rand(length, device=DEVICE, dtype=torch.float32)
    return 3 * a.nbytes / triton.testing.do_bench(lambda: vector_sum(a, a))


bandwidth.run(print_data=True, show_plots=True)
