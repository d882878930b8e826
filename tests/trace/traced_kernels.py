"""Prints pictures of a few launches as JSON. Run it in the interpreter. It uses no torch."""

import json
import sys

import numpy as np
import triton
import triton.language as tl

from triton_measured.trace.pictures import picture
from triton_measured.trace.tracer import trace


class Tensor:
    """As much of a tensor as the interpreter and the tracer ask for."""

    dtype, itemsize = tl.float32, 4

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def data_ptr(self):
        return self.array.ctypes.data

    def stride(self):
        return tuple(step // self.itemsize for step in self.array.strides)


@triton.jit
def shifted_copy(x_ptr, out_ptr, shift):
    offsets = tl.program_id(0) * 4 + tl.arange(0, 4)
    x = tl.load(x_ptr + shift + offsets)
    tl.store(out_ptr + offsets, x, mask=offsets < 6)


def draw(shift):
    memory = np.zeros(12, np.float32)
    with trace() as launches:
        shifted_copy[(2,)](Tensor(memory[:6]), Tensor(memory[6:]), shift)
    return picture(launches[0])


if __name__ == "__main__":
    assert "torch" not in sys.modules
    # These two copy tensors to the host and back, with torch's methods.
    executor = triton.runtime.interpreter.GridExecutor
    executor._init_args_hst = lambda self, arguments, options: (arguments, options)
    executor._restore_args_dev = lambda *arguments: None
    print(json.dumps([draw(shift) for shift in (0, 6, -(2**30))]))
