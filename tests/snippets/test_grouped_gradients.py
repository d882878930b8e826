"""Properties of grouped_matmul.py's gradients on seeded random groups, in the interpreter.

fp16 goes through descriptors, and fp32 through pointers. Run as a script, this file checks the
property that is named.
"""

import random
import sys
from itertools import accumulate, product
from math import nan

import pytest
import torch

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_module

DTYPES = torch.float16, torch.float32


def small_integers(dtype, *shape):
    """Their products and sums are exact in fp16, so results can be compared bit for bit."""
    return torch.randint(-2, 3, shape).to(dtype)


def gradients(function, x, weights, ends, dy):
    leaves = x.detach().requires_grad_(), weights.detach().requires_grad_()
    return torch.autograd.grad(function(*leaves, torch.tensor(ends)), leaves, dy)


def row_by_row(x, weights, offsets):
    groups = torch.searchsorted(offsets, torch.arange(offsets[-1]), right=True)
    y = torch.einsum("mk,mkn->mn", x[: len(groups)].float(), weights.float()[groups])
    return torch.cat([y, y.new_zeros(len(x) - len(y), y.shape[1])]).to(x.dtype)


def gradients_are_exact_and_laid_out_as_the_weights(grouped_matmul, draw):
    for dtype, is_transposed, _ in product(DTYPES, (False, True), range(2)):
        sizes = draw.choices((0, 0, 1, 31, 64, 65, 129), k=draw.randint(1, 6))
        ends, m = list(accumulate(sizes)), sum(sizes) + draw.choice((1, 5))
        k, n = draw.choice((8, 136)), draw.choice((24, 264))
        x, dy = small_integers(dtype, m, k), small_integers(dtype, m, n)
        weights = small_integers(dtype, len(sizes), n, k).mT
        weights = weights if is_transposed else weights.contiguous()
        found = gradients(grouped_matmul, x, weights, ends, dy)
        expected = gradients(row_by_row, x, weights, ends, dy)
        assert all(map(torch.equal, found, expected)), (dtype, sizes)
        assert found[1].stride() == weights.stride()


def no_row_reaches_the_gradient_of_another_group(grouped_matmul, draw):
    for dtype in DTYPES:
        x, dy = small_integers(dtype, 2, 40, 16)
        weights, ends = small_integers(dtype, 4, 16, 16), [5, 5, draw.randint(6, 20), 30]
        clean = gradients(grouped_matmul, x, weights, ends, dy)[1]
        for tensor in (x, dy):
            tensor[5 : ends[2]] = tensor[30:] = nan
        spoiled = gradients(grouped_matmul, x, weights, ends, dy)[1]
        assert spoiled[[0, 1, 3]].equal(clean[[0, 1, 3]])
        assert not spoiled[1].any()
        assert spoiled[2].isnan().all()


def impossible_offsets_give_no_gradient_a_number(grouped_matmul, draw):
    for dtype, ends in product(DTYPES, ([4, 11], [7, 3], [-1, 10], [4, 2**32 + 10])):
        x, dy = small_integers(dtype, 2, 10, 8)
        found = gradients(grouped_matmul, x, small_integers(dtype, 2, 8, 8), ends, dy)
        assert all(gradient.isnan().all() for gradient in found), (dtype, ends)


PROPERTIES = [
    gradients_are_exact_and_laid_out_as_the_weights,
    no_row_reaches_the_gradient_of_another_group,
    impossible_offsets_give_no_gradient_a_number,
]


@pytest.mark.parametrize("name", [check.__name__ for check in PROPERTIES])
def test_a_property_of_the_grouped_gradients_holds(name):
    assert forks.output(__file__, name, env=environment("3.9", True)) == "holds\n"


if __name__ == "__main__":
    torch.manual_seed(0)
    module = load_module(Project.locate().root / "snippets/grouped_matmul/grouped_matmul.py")
    globals()[sys.argv[1]](module.grouped_matmul, random.Random(0))
    print("holds")
