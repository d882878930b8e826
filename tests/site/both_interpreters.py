"""Scripts that run unchanged in the page and on real Triton and torch.

Each prints a list of arrays. Their kernels are the snippets' own, where there is one.
"""

from triton_measured.pages.excerpts import find_source
from triton_measured.records.project import Project

_HEADER = """\
import json
import numpy as np
import triton
import triton.language as tl
from torch import tensor
from triton.tools.tensor_descriptor import TensorDescriptor

def data(*shape, dtype=np.float32):
    scrambled = np.arange(np.prod(shape), dtype=np.int64) ** 2 * 7919 % 1009
    return tensor(((scrambled - 504) / 97).reshape(shape).astype(dtype))

def show(*tensors):
    print(json.dumps([each.tolist() for each in tensors]))

"""
_EVERY_ATOMIC = """\
@triton.jit
def kernel(x_ptr, slots_ptr, seen_ptr, INTEGERS: tl.constexpr):
    offsets = tl.arange(0, 8)
    x = tl.load(x_ptr + tl.program_id(0) * 8 + offsets)
    slots, on = slots_ptr + offsets % 3, offsets != 5
    seen = tl.atomic_add(slots, x, mask=on)
    tl.store(seen_ptr + tl.program_id(0) * 8 + offsets, seen, mask=on)
    tl.atomic_max(slots + 3, x, mask=on)
    tl.atomic_min(slots + 6, x, mask=on)
    tl.atomic_cas(slots + 9, tl.load(slots + 9), x)
    if INTEGERS:
        tl.atomic_xchg(slots + 12, x, mask=on)
        tl.atomic_and(slots + 15, x, mask=on)
        tl.atomic_or(slots + 18, x, mask=on)
        tl.atomic_xor(slots + 21, x, mask=on)

for dtype in (np.float32, np.int32, np.int64):
    slots, seen = data(24, dtype=dtype), data(24, dtype=dtype)
    kernel[(3,)](data(25, dtype=dtype)[1:], slots, seen, INTEGERS=dtype != np.float32)
    show(slots, seen)
"""
_FUSED_MULTIPLY_ADD = """\
@triton.jit
def kernel(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.arange(0, 16))
    tl.store(out_ptr + tl.arange(0, 16), tl.fma(x, x, -(x * x)))  # the rounding error of x * x

for dtype in (np.float32, np.float64):
    out = data(16, dtype=dtype)
    kernel[(1,)](data(16, dtype=dtype), out)
    show(out)
"""


def _with(snippet: str, kernel: str, launch: str) -> str:
    source = find_source(Project.locate(), snippet)
    return "\n".join([*(source.lines[number] for number in source.select(kernel)), launch])


_BODIES = {
    "add": _with("add_minimal", "add_kernel", """
for dtype in (np.float32, np.float16):
    out = data(77, dtype=dtype)
    add_kernel[(5,)](data(77, dtype=dtype), data(80, dtype=dtype)[3:], out, 77, BLOCK=16)
    show(out)"""),
    "strides": _with("copy_tiles", "copy_kernel", """
x, out = data(9, 14).T[1::2], data(7, 9)
copy_kernel[(2, 3)](x, out, 7, 9, *x.stride(), BLOCK=4)
show(out)"""),
    "descriptors": _with("copy_descriptors", "copy_kernel", """
x, out = data(11, 12)[1:], data(16, 16)
tiles = [TensorDescriptor.from_tensor(each, block_shape=[8, 8]) for each in (x, out)]
copy_kernel[(2, 2)](*tiles, BLOCK=8)
show(out)"""),
    "atomics": _EVERY_ATOMIC,
    "fma": _FUSED_MULTIPLY_ADD,
    "softmax": _with("softmax_row", "softmax_kernel", """
out = data(5, 37)
softmax_kernel[(5,)](data(5, 37), out, 37, BLOCK=64)
show(out)"""),
    "matmul": _with("matmul_tiles", "matmul_kernel", """
c = data(19, 21)
matmul_kernel[(4,)](data(19, 35), data(35, 21), c, 19, 21, 35, 16, 16, 16)
show(c)"""),
}  # fmt: skip
SCRIPTS = {name: _HEADER + body for name, body in _BODIES.items()}
# The two NumPys have their own exponential and order of summation. The rest is equal to the bit.
ROUNDED = {"softmax", "matmul"}
