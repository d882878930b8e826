"""Runs kernels under `as_compiled`, and compares each with PyTorch. Run it in the interpreter."""

import json
import traceback

import torch
import triton
import triton.language as tl
from triton.language import exp
from triton.language.extra import libdevice
from triton.language.extra.cuda.libdevice import rsqrt

from triton_measured.trace.as_compiled import as_compiled
from triton_measured.trace.faults import faults
from triton_measured.trace.tracer import trace

N = tl.constexpr(256)


@triton.jit
def apply(x_ptr, y_ptr, out_ptr, number, FUNCTION: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out_ptr + at, FUNCTION(tl.load(x_ptr + at), tl.load(y_ptr + at), number))


def same(function, x, y, expected, number=0.0, **tolerances):
    out = torch.empty(N.value, dtype=expected.dtype)
    apply[(1,)](x, y, out, number, function)
    tolerances = tolerances or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(
        out.double(), expected.double().expand(out.shape), equal_nan=True, **tolerances
    )


def pair(dtype=torch.float32):
    return torch.randn(2, N.value).to(dtype)


@triton.jit
def first(x, y, number):
    return x


def casts_round_as_in_pytorch():
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        codes = torch.randint(0, 256, (N.value * dtype.itemsize,), dtype=torch.uint8).view(dtype)
        same(first, codes, codes, codes.float())
        top = torch.finfo(dtype).max
        ties = torch.randint(-1024, 1024, (N.value,)) / 4
        for x in (ties, pair()[0] * 2.0 ** torch.randint(-20, 20, (N.value,))):
            same(first, x, x, x.clamp(-top, top).to(dtype))

    @triton.jit
    def truncated(x, y, number):
        return x.to(tl.bfloat16, fp_downcast_rounding="rtz")

    same(truncated, x, x, (x.view(torch.int32) & -(2**16)).view(torch.float32))
    whole = torch.arange(N.value) * 37
    same(first, whole, whole, whole.bfloat16())


def bf16_arithmetic():
    @triton.jit
    def mixed(x, y, number):
        return tl.where(x < y and x > -1, -x * y + 2.5, tl.abs(x - y))

    x, y = pair(torch.bfloat16)
    same(mixed, x, y, torch.where((x < y) & (x > -1), -x * y + 2.5, (x - y).abs()))


def bf16_reductions_and_dots():
    @triton.jit
    def summed(x, y, number):
        return tl.sum(x) + tl.max(y)

    @triton.jit
    def product(x, y, number):
        return tl.dot(x.reshape(16, 16), y.reshape(16, 16), input_precision="bf16x3").reshape(N)

    x, y = pair(torch.bfloat16)
    same(summed, x, y, x.sum().float() + y.max(), rtol=1e-2, atol=0)
    expected = x.float().view(16, 16) @ y.float().view(16, 16)
    same(product, x, y, expected.flatten(), rtol=1e-5, atol=1e-5)


def bf16_atomics():
    @triton.jit
    def count(out_ptr):
        at = tl.arange(0, 16)
        tl.atomic_add(out_ptr + at % 3, 1.5, mask=at < 14)

    out = torch.ones(3, dtype=torch.bfloat16)
    with trace():
        count[(2,)](out)
    assert out.tolist() == [16, 16, 13]


def a_float_argument_is_fp32():
    @triton.jit
    def scaled(x, y, number):
        return x * number + number.to(tl.float16)

    @triton.jit
    def stated(out_ptr, wide: tl.float64, flag, plain=0.1):
        tl.store(out_ptr, wide)
        tl.store(out_ptr + 1, plain, mask=flag)

    x, y = pair(torch.float16)
    same(scaled, x, y, x.float() * 0.1 + torch.tensor(0.1).half(), number=0.1)
    stated[(1,)](out := torch.zeros(2, dtype=torch.float64), 0.1, True)
    assert out.tolist() == [0.1, torch.tensor(0.1).item()]


def loop_indices_are_scalars():
    @triton.jit
    def looping(x, y, number):
        total, halves = 0.0, 0
        for i in tl.range(-3, number, num_stages=2):
            halves += i.to(tl.int32) // 2  # towards zero
        for size in tl.static_range(1, 3):
            total += tl.sum(tl.full((size,), 1, tl.float32))
        return x * 0 + total + halves.to(tl.float32)

    same(looping, *pair(), torch.tensor(3.0 - 2 + 1), number=3)


def logic_and_extremes_go_by_element():
    @triton.jit
    def chosen(x, y, number):
        return tl.where(not (x > 0 or y > 0) and number is not None, min(x, y, -1), max(x, y))

    x, y = pair()
    same(chosen, x, y, torch.where((x > 0) | (y > 0), x.maximum(y), x.minimum(y).clamp(max=-1)))


def a_comparison_of_scalars_joins_a_mask():
    @triton.jit
    def chosen(x, y, number):
        return tl.where((x > 0) & (number > 0.5), x, y)

    x, y = pair()
    same(chosen, x, y, torch.where(x > 0, x, y), number=1.0)


def libdevice_however_it_is_imported():
    @triton.jit
    def mixed(x, y, number):
        return libdevice.pow(exp(x), 2) + rsqrt(y * y) + tl.extra.cuda.libdevice.fast_expf(y)

    x, y = pair()
    same(mixed, x, y, x.exp() ** 2 + 1 / y.abs() + y.exp(), rtol=1e-5, atol=0)


def libdevice_function_by_function():
    names = "acos acosh asin asinh atan atanh erf erfc erfinv expm1 lgamma log10 log1p sinh tanh"
    references = {name: getattr(torch, name) for name in names.split()}
    references |= {"normcdf": torch.special.ndtr, "normcdfinv": torch.special.ndtri}
    references |= {"rint": torch.round, "isinf": torch.isinf, "rcp_rn": torch.reciprocal}
    references["round"] = lambda x: x.sign() * (x.abs() + 0.5).floor()
    x, y = pair()
    x[:7] = torch.tensor([0, 1, -1, 0.5, 2.5, -1e-9, torch.inf])
    for name, reference in references.items():
        function = getattr(libdevice, name)

        @triton.jit
        def one(x, y, number):
            return function(x)  # noqa: B023 (it also tests a closure)

        same(one, x, y, reference(x.double()).float(), rtol=1e-6, atol=0)


def the_tracer_follows_a_value_through_libdevice():
    @triton.jit
    def careless(x_ptr):
        at = tl.arange(0, 4)
        tl.store(x_ptr, tl.sum(libdevice.tanh(tl.load(x_ptr + at, mask=at < 3))))

    with trace() as launches:
        careless[(1,)](torch.ones(3))
    assert [fault.kind for fault in faults(launches)] == ["undefined"]


CASES = [
    casts_round_as_in_pytorch,
    bf16_arithmetic,
    bf16_reductions_and_dots,
    bf16_atomics,
    a_float_argument_is_fp32,
    loop_indices_are_scalars,
    logic_and_extremes_go_by_element,
    a_comparison_of_scalars_joins_a_mask,
    libdevice_however_it_is_imported,
    libdevice_function_by_function,
    the_tracer_follows_a_value_through_libdevice,
]


def failure(case):
    torch.manual_seed(0)
    try:
        case()
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    with as_compiled():
        inside = {case.__name__: failure(case) for case in CASES}
    print(json.dumps({"inside": inside, "afterwards": failure(bf16_arithmetic)}))
