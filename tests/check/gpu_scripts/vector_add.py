"""Written for a GPU: a sum of vectors, its test, and a sweep of sizes."""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def add_kernel(a_ptr, b_ptr, sum_ptr, length, BLOCK: tl.constexpr):
    assert BLOCK >= 32
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < length
    tl.store(sum_ptr + at, tl.load(a_ptr + at, inside) + tl.load(b_ptr + at, inside), inside)


def add(a, b):
    total = torch.empty_like(a)
    assert a.is_cuda
    assert a.device == b.device == total.device == DEVICE
    add_kernel[lambda meta: (triton.cdiv(len(a), meta["BLOCK"]),)](a, b, total, len(a), BLOCK=1024)
    return total


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["length"],
        x_vals=[2**power for power in range(12, 28)],
        line_arg="library",
        line_vals=["triton", "torch"],
        line_names=["Triton", "PyTorch"],
        plot_name="add",
        args={},
    )
)
def bandwidth(length, library):
    a, b = torch.rand(2, length, device=DEVICE)
    function = add if library == "triton" else torch.add
    times = triton.testing.do_bench(lambda: function(a, b), quantiles=[0.5, 0.2, 0.8])
    print(*(rates := [12 * length / ms / 1e6 for ms in times]))
    return rates


a, b = torch.rand(100_000, device="cuda"), torch.rand(100_000).cuda()
assert torch.equal(add(a, b).cpu(), (a + b).cpu())
bandwidth.run(print_data=True, show_plots=True, save_path=".")

start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
with torch.cuda.stream(torch.cuda.Stream()):
    start.record()
    add(a, b)
    end.record()
torch.cuda.synchronize()
print(start.elapsed_time(end))
