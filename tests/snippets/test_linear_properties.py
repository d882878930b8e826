"""Properties of the linear layer and the grouped product on seeded random inputs.

The interpreter runs programs in order, so a later one can hide what an earlier one wrongly stored.
These tests count the stores too. Run as a script, this file prints what each property found.
"""

import json
import random
import traceback
from itertools import accumulate

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import forks
from triton_measured.records.project import Project
from triton_measured.trace.tracer import trace
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_module


def snippet(name):
    return load_module(Project.locate().find_snippet(name).file)


def small_integers(*shape):
    """Their products and sums are exact in fp16, so results can be compared bit for bit."""
    return torch.randint(-2, 3, shape).half()


def stored_once(function, *arguments):
    with trace() as launches:
        y = function(*arguments)
    accesses = [access for launch in launches for access in launch.accesses]
    assert not any(access.stray.any() for access in accesses)
    stored = np.concatenate([a.addresses[a.mask] for a in accesses if a.kind == "store"])
    assert len(stored) == len(np.unique(stored)) == y.numel()
    return y


def every_linear_tile_is_exact(draw):
    module = snippet("linear/linear.py")
    for launch, tiles in (
        (module.launch_with_descriptors, module.DESCRIPTOR_TILES),
        (module.launch_with_pointers, module.POINTER_TILES),
    ):
        for tile in tiles:
            m, n = tile[0] - draw.randint(0, 9), tile[1] + draw.randint(1, 20)
            k = tile[2] + 8 * draw.randint(1, 4)
            x, weight, bias = small_integers(m, k), small_integers(n, k), small_integers(n)

            def linear(*tensors, launch=launch, tile=tile, shape=(m, n)):
                y = torch.empty(shape, dtype=torch.float16)
                launch(*tensors, y, "relu", tile)
                return y

            assert stored_once(linear, x, weight, bias).equal(F.linear(x, weight, bias).relu())


def a_row_alone_equals_that_row_in_a_batch(draw):
    linear = snippet("linear/linear.py").linear
    for k in (1, 127, 129, 576, 1024, 1025, 4100):
        x, weight = small_integers(3, k), small_integers(draw.randint(1, 20), k)
        assert stored_once(linear, x[1], weight).equal(linear(x, weight)[1])


def llama_layers_occupy_most_of_an_h100(draw):
    module = snippet("linear/linear.py")
    for m in (2, 16, 128, *draw.sample(range(3, 128), 20)):
        for n in (4096, 6144, 14336, 28672, 128256):
            tiles, waves = module.tiles_and_waves(m, n, module.best_tile(m, n, 132, True), 132)
            assert tiles >= 2 / 3 * 132 * waves, (m, n)


def groups_agree_with_pytorch(draw):
    for name, repeats in (
        ("grouped_matmul/grouped_matmul.py", 6),
        ("grouped_strips", 2),
        ("grouped_worst_case", 2),
    ):
        grouped_matmul = snippet(name).grouped_matmul
        for _ in range(repeats):
            sizes = [1, *draw.choices((0, 0, 1, 2, 63, 64, 65, 129), k=draw.randint(0, 4))]
            draw.shuffle(sizes)
            offsets = torch.tensor(list(accumulate(sizes)), dtype=torch.int32)
            k, n = draw.choice((8, 12, 72)), draw.choice((8, 24))
            x, weights = small_integers(sum(sizes), k), small_integers(len(sizes), k, n)
            expected = torch._grouped_mm(x.float(), weights.float(), offs=offsets).half()
            assert stored_once(grouped_matmul, x, weights, offsets).equal(expected), (name, sizes)


def impossible_offsets_never_give_a_number(draw):
    x, weights = small_integers(10, 8), small_integers(2, 8, 8)
    copy, *steps = (
        snippet(name).grouped_matmul
        for name in ("grouped_matmul/grouped_matmul.py", "grouped_strips", "grouped_worst_case")
    )
    for ends in ([4, 11], [7, 3], [-1, 10], [2**31 - 1, 10]):
        offsets = torch.tensor(ends, dtype=torch.int32)
        assert stored_once(copy, x, weights, offsets).isnan().all()
        for step in steps:
            with pytest.raises(RuntimeError, match="offsets"):
                step(x, weights, offsets)
    assert copy(x, weights, torch.tensor([4, 2**32 + 10])).isnan().all()


PROPERTIES = [
    every_linear_tile_is_exact,
    a_row_alone_equals_that_row_in_a_batch,
    llama_layers_occupy_most_of_an_h100,
    groups_agree_with_pytorch,
    impossible_offsets_never_give_a_number,
]


def test_properties_hold_in_the_interpreter():
    printed = forks.output(__file__, env=environment("3.9", True))
    assert json.loads(printed) == {check.__name__: "holds" for check in PROPERTIES}


if __name__ == "__main__":
    found = {}
    for check in PROPERTIES:
        torch.manual_seed(0)
        try:
            check(random.Random(0))
            found[check.__name__] = "holds"
        except AssertionError:
            found[check.__name__] = traceback.format_exc()
    print(json.dumps(found))
