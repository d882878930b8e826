"""A script to check. A comment marks each line that must get a finding, and no other line may."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

SCALE = 2.0


@triton.jit
def read(x_ptr, at, n):
    return tl.load(x_ptr + at, mask=at <= n, other=0.0)  # fault: out-of-bounds


@triton.jit
def one_too_far(x_ptr, out_ptr, n):
    tl.store(out_ptr, tl.sum(read(x_ptr, tl.arange(0, 8), n)))


one_too_far[(1,)](torch.ones(5), torch.empty(1), 5)


@triton.jit
def ignoring_strides(x_ptr, out_ptr):
    tl.store(out_ptr, tl.sum(tl.load(x_ptr + tl.arange(0, 4))))  # fault: out-of-bounds


ignoring_strides[(1,)](torch.ones(8)[::2], torch.empty(1))


@triton.jit
def shift_in_place(x_ptr):
    me = tl.program_id(0)
    tl.store(x_ptr + me, tl.load(x_ptr + me + 1))  # fault: race


shift_in_place[(3,)](torch.arange(4.0))


@triton.jit
def through_memory(x_ptr, y_ptr):
    at = tl.arange(0, 1024)
    tl.store(x_ptr + at, at)
    tl.debug_barrier()
    tl.store(y_ptr + at, tl.load(x_ptr + 1023 - at))  # fault: race
    tl.store(x_ptr + 1023 - at, tl.load(y_ptr + 1023 - at))


through_memory[(1,)](torch.empty(1024), torch.empty(1024))


@triton.jit
def locked_sum(total_ptr, lock_ptr):
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    tl.store(total_ptr, tl.load(total_ptr) + 1)
    tl.atomic_xchg(lock_ptr, 0)


locked_sum[(4,)](torch.zeros(1), torch.zeros(1, dtype=torch.int32))


@triton.jit
def without_other(x_ptr, out_ptr, n):
    at = tl.arange(0, 8)
    masked_again = tl.load(x_ptr + at, mask=at < n)
    tl.store(out_ptr + at, tl.exp(masked_again), mask=at < n)
    replaced = tl.load(x_ptr + at, mask=at < n)
    tl.store(out_ptr, tl.sum(tl.where(at < n, replaced, 0.0)))
    times_zero = tl.load(x_ptr + at, mask=at < n)  # fault: undefined
    tl.store(out_ptr, tl.sum(times_zero * (at < n)))
    meant = tl.load(x_ptr + at, mask=at < n)  # check: allow undefined
    tl.store(out_ptr, tl.max(meant))


without_other[(1,)](torch.ones(5), torch.empty(5), 5)


@triton.jit
def python_logic(x_ptr, out_ptr, bias_ptr, M, N):
    rows, cols = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    inside = rows < M and not (cols >= N or cols < 0)
    x = tl.load(x_ptr + rows * N + cols, mask=inside)
    if bias_ptr is not None and tl.load(bias_ptr) > 0:
        x += 1
    tl.store(out_ptr + rows * N + cols, x, mask=inside)


python_logic[(1,)](torch.ones(5, 6), torch.empty(5, 6), None, 5, 6)


@triton.jit
def fill(empty_ptr, zeros_ptr, finished_ptr, twice_ptr):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(empty_ptr + at, 1.0)  # fault: unwritten
    tl.store(zeros_ptr + at, 1.0)  # advice: unwritten
    tl.store(finished_ptr + at, 1.0)
    tl.store(twice_ptr + at, 0.0)


@triton.jit
def fill_the_rest(out_ptr):
    tl.store(out_ptr + 8 + tl.arange(0, 2), 0.0)


finished_by_torch, filled_twice = torch.empty(10), torch.zeros(10)
fill[(10 // 4,)](torch.empty(10), torch.zeros(10), finished_by_torch, filled_twice)
finished_by_torch[8:] = 1
fill_the_rest[(1,)](filled_twice)

CONFIGS = [triton.Config({"BLOCK": block}) for block in (16, 8)]


@triton.autotune(CONFIGS, key=[])
@triton.jit
def tuned_with_a_fixed_grid(out_ptr, BLOCK: tl.constexpr):
    tl.store(out_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)  # fault: unwritten


@triton.autotune(CONFIGS, key=[], reset_to_zero=["reset_ptr"])
@triton.jit
def tuned_count(total_ptr, reset_ptr, BLOCK: tl.constexpr):
    tl.atomic_add(total_ptr, BLOCK)  # fault: autotuning
    tl.atomic_add(reset_ptr, BLOCK)


@triton.autotune(CONFIGS, key=[])
@triton.heuristics({"FITS": lambda arguments: arguments["BLOCK"] <= 8})
@triton.jit
def tuned_with_one_ruled_out(out_ptr, BLOCK: tl.constexpr, FITS: tl.constexpr):
    tl.static_assert(FITS)
    tl.store(out_ptr + tl.arange(0, BLOCK), 1.0)


tuned_with_a_fixed_grid[(2,)](torch.empty(32))
tuned_count[(1,)](torch.zeros(1), torch.zeros(1))
tuned_with_one_ruled_out[(1,)](torch.empty(8))


@triton.jit
def scaled(x):
    return x * SCALE  # fault: compiler


@triton.jit
def calls_a_bad_helper(x_ptr):
    tl.store(x_ptr, scaled(tl.load(x_ptr)))


calls_a_bad_helper[(1,)](torch.ones(1))


@triton.jit
def double(x_ptr, y_ptr, n, ragged):
    at = tl.arange(0, 1024)
    x = tl.load(x_ptr + at, mask=at < n)
    tl.store(x_ptr + at, 2 * x, mask=at < n)
    y = tl.load(y_ptr + at, mask=at < ragged)  # advice: vector-loads
    tl.store(y_ptr + at, 2 * y, mask=at < ragged)


double[(1,)](torch.ones(1008), torch.ones(1001), 1008, 1001)


@triton.jit
def scaled_tile(tiles, scale_ptr):
    return tiles.load([0, 0]) * tl.load(scale_ptr)  # only the scale is a thread's own load


@triton.jit
def through_descriptors(tiles, x_ptr, scale_ptr, n):
    made_here = tl.make_tensor_descriptor(x_ptr, [n, 64], [64, 1], [64, 64])
    tiles.store([0, 0], scaled_tile(tiles, scale_ptr) + made_here.load([0, 0]))


ragged_tiles = TensorDescriptor.from_tensor(torch.ones(61, 64)[:, :61], [64, 64])
through_descriptors[(1,)](ragged_tiles, torch.ones(61, 64), torch.ones(1), 61)


@triton.jit
def never_used(x_ptr, scale_ptr):
    tl.load(x_ptr + tl.arange(0, 1024))  # the compiler drops it
    tl.store(scale_ptr, 2 * tl.load(scale_ptr))


never_used[(1,)](torch.ones(1024), torch.ones(1))


@triton.jit
def read_block(ptr, n):
    at = tl.arange(0, 1024)
    return tl.load(ptr + at, mask=at < n, other=0.0)  # advice: vector-loads


@triton.jit
def one_wide_and_one_narrow(x_ptr, y_ptr, ragged):
    x = tl.load(x_ptr + tl.arange(0, 1024))
    y = read_block(y_ptr, ragged)
    tl.store(x_ptr + tl.arange(0, 1024), x + y)


one_wide_and_one_narrow[(1,)](torch.ones(1024), torch.ones(1001), 1001)


@triton.jit
def normalise(x_ptr, BLOCK: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, BLOCK))
    tl.store(x_ptr + tl.arange(0, BLOCK), x / tl.sum(x))


normalise[(1,)](torch.ones(8192), 8192, num_warps=8)
normalise[(1,)](torch.ones(8192), 8192, num_warps=1)  # advice: spills


@triton.jit
def tanh(x_ptr):
    tl.store(x_ptr, libdevice.tanh(tl.load(x_ptr)))
    tl.store(x_ptr, libdevice.j0(tl.load(x_ptr)))  # not checked: interpreter


@triton.jit
def square(x_ptr):
    x = tl.load(x_ptr)
    tl.store(x_ptr, x * x)


tanh[(1,)](torch.ones(1))
square[(1,)](torch.ones(1, dtype=torch.bfloat16))
square[(1,)](torch.ones(1), BLOCK=4)  # fault: compiler
