"""The quantizers beside the int8 and MXFP4 kernels, and properties of int8_linear on random sizes.

Run as a script, with the interpreter on, this file checks the properties.
"""

import random
from unittest import mock

import pytest
import torch

import forks
from triton_measured.inputs import LAYOUTS, Inputs
from triton_measured.records.project import Project
from triton_measured.spec import FLOATS
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_module


def snippet(name):
    return load_module(Project.locate().find_snippet(name).file)


@pytest.fixture(scope="module")
def int8():
    return snippet("int8_linear/int8_linear.py")


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_row_reaches_127_and_no_weight_moves_over_half_a_step(int8, dtype):
    weight = Inputs("weights", dtype, "cpu")(7, 50) * torch.logspace(-3, 3, 7, dtype=dtype)[:, None]
    codes, scales = int8.quantize(torch.nn.Parameter(weight))
    assert (codes.dtype, scales.dtype, scales.requires_grad) == (torch.int8, torch.float32, False)
    assert codes.int().abs().amax(1).tolist() == [127] * 7
    assert (codes - weight.double() / scales[:, None]).abs().max() <= 0.5001


@pytest.mark.parametrize("layout", LAYOUTS)
def test_codes_of_any_weight_need_no_copy_before_the_product(int8, layout):
    weight = LAYOUTS[layout](Inputs(layout, torch.float32, "cpu"), 5, 41)
    found = int8.quantize(weight)
    assert all(map(torch.equal, found, int8.quantize(weight.contiguous())))
    assert int8.aligned(found[0]) is found[0]


def test_zeros_stay_and_an_infinity_or_nan_spoils_only_its_row(int8):
    codes, scales = int8.quantize(torch.tensor([[0, 0], [1, torch.inf], [torch.nan, 1]]))
    assert (codes * scales[:, None])[0].tolist() == [0, 0]
    assert scales.isnan().tolist() == [False, True, True]


@pytest.mark.parametrize("weight", [torch.ones(4), torch.ones(2, 0), torch.ones(2, 4).int(), [[1]]])
def test_a_bad_weight_is_refused(int8, weight):
    with pytest.raises((TypeError, ValueError), match=r"^weight "):
        int8.quantize(weight)


def test_mxfp4_rounds_to_the_nearest_level_and_stops_at_six():
    mxfp4, x = snippet("mxfp4_matmul"), torch.zeros(1, 96)
    x[0, :5], x[0, 32] = torch.tensor([7.9, -0.6, 1.3, 2.6, -4.9]) * 8, 2**-10
    codes, scales = mxfp4.to_mxfp4(x)
    assert scales.tolist() == [[127 + 3, 127 - 12, 0]]
    assert codes[0, :3].tolist() == [0x97, 0x53, 0x0E]
    x[0, :5] = torch.tensor([6, -0.5, 1.5, 3, -4]) * 8
    assert mxfp4.from_mxfp4(codes, scales).equal(x)


def test_every_tile_gives_the_exact_sums_and_a_row_the_same_bits_alone():
    assert forks.output(__file__, env=environment("3.9", True)).strip() == "passed"


if __name__ == "__main__":
    module, draw = snippet("int8_linear/int8_linear.py"), random.Random(0)
    torch.manual_seed(0)
    for kind, tiles in module.TILES.items():
        for tile in tiles:
            m, n = tile.rows + draw.randint(1, 3), tile.cols + 8 * draw.randint(1, 3)
            k = tile.depth + draw.choice((16, 1, 23))
            x, weights = torch.randn(m, k).half(), module.quantize(torch.randn(n, k))
            module.prepare_launches.cache_clear()
            with (
                mock.patch.object(module, "card_of", return_value=(2, kind == "TMA")),
                mock.patch.object(module, "plan", return_value=tile),
            ):
                y = module.int8_linear(x, *weights)
            x_codes, x_scales = module.quantize(x)
            sums = (x_codes.double() @ weights[0].double().T).float()
            assert y.equal((sums * weights[1] * x_scales[:, None]).half()), (kind, tile)
            assert y[-1].equal(module.int8_linear(x[-1], *weights)), (kind, tile)
    print("passed")
