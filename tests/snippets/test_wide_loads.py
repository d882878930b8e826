"""Kernels whose loops run between bounds that they look up must keep their vectorized loads.

Triton 3.9 forgets what it knew about alignment inside a loop whose start came from an earlier loop.
Results stay right, and Hopper's descriptors hide the cost, so this compiles for an older card. Run
as a script, with the interpreter off, it prints each kernel's number of two-byte loads.
"""

import json
import re
import sys

import pytest
import torch

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_module
from triton_measured.verify.offline import TARGETS, compiling_for


def floats(*shape):
    return torch.empty(shape, dtype=torch.bfloat16)


def integers(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def train(launcher, tensors, *rest):
    out = launcher(*(tensor.requires_grad_() for tensor in tensors), *rest)
    out.backward(torch.empty_like(out))


CALLS = {
    "attention/varlen_attention.py": lambda module: train(
        module.varlen_attention, [floats(64, 2, 64) for _ in "qkv"], integers(3), integers(3)
    ),
    "decode/paged_decode.py": lambda module: module.paged_decode(
        floats(2, 8, 64), *floats(2, 4, 16, 2, 64), integers(2, 64), integers(2)
    ),
    "grouped_matmul/grouped_matmul.py": lambda module: train(
        module.grouped_matmul, [floats(256, 128), floats(4, 128, 128)], integers(4)
    ),
}


@pytest.mark.parametrize("path", CALLS)
def test_aligned_rows_are_not_loaded_an_element_at_a_time(path):
    narrow = json.loads(forks.output(__file__, path, env=environment("3.9", False)))
    assert narrow
    assert narrow == dict.fromkeys(narrow, 0)


if __name__ == "__main__":
    path = sys.argv[1]
    with compiling_for(TARGETS["sm_86"]) as kernels:
        CALLS[path](load_module(Project.locate().find_snippet(path).file))
    print(
        json.dumps({k.name: len(re.findall(r"ld\.global\S*\.b16", k.asm["ptx"])) for k in kernels})
    )
