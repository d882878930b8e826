"""Properties of the mixture-of-experts layer on seeded random routings.

Run as a script, with the interpreter on, this file checks them all.
"""

import random

import numpy as np
import torch

import forks
from triton_measured.inputs import Inputs
from triton_measured.records.project import Project
from triton_measured.trace.tracer import trace
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_subjects


def lopsided_ids(draw, tokens, top_k, experts):
    """Some experts get most picks, and some get none."""
    shares = [1, *(draw.choice((0, 1, 20)) for _ in range(experts - 1))]
    return torch.tensor(draw.choices(range(experts), shares, k=tokens * top_k)).view(tokens, top_k)


def the_counting_sort_equals_a_stable_sort(draw, step, to_copy):
    for tokens in (1, 7, 100, 200):
        experts, height = draw.randint(1, 6), draw.choice((16, 64, 128))
        ids = lopsided_ids(draw, tokens, 3, experts)
        routing = to_copy.module.empty_routing(ids, experts, height)
        to_copy.module.sort_picks(ids, routing)
        picks, owners = step.module.sort_picks(ids, experts, height)
        n_strips = int((picks[::height] >= 0).sum())
        assert routing.n_strips.tolist() == [n_strips]
        assert routing.picks[:n_strips].flatten().equal(picks[: n_strips * height])
        assert routing.experts[:n_strips].equal(owners[:n_strips])
        assert picks[routing.rows.flatten()].tolist() == list(range(ids.numel()))


def with_gradients(function, x, gate_up, down, ids, weights):
    leaves = [tensor.detach().requires_grad_() for tensor in (x, gate_up, down, weights)]
    y = function(*leaves[:3], ids, leaves[3])
    return y, *torch.autograd.grad(y, leaves, x.flip(1))


def any_routing_is_right_and_stores_nothing_twice(draw, step, to_copy):
    """The interpreter runs programs in order, so a right result does not rule out a race."""
    for tokens in (3, 25, 100):
        new, width = Inputs(str(tokens), torch.half, "cpu"), draw.choice((8, 24, 35))
        x, gate_up, down = new(tokens, width), new(3, 32, width) / 5, new(3, width, 16) / 4
        arguments = x, gate_up, down, lopsided_ids(draw, tokens, 2, 3), new(tokens, 2).sigmoid()
        with trace() as launches:
            ours = with_gradients(to_copy.launcher, *arguments)
        for launch in launches:
            stored = [a.addresses[a.mask] for a in launch.accesses if a.kind == "store"]
            _, counts = np.unique(np.concatenate(stored), return_counts=True)
            assert counts.max() == 1, launch.kernel
        wide = [a.double() if a.is_floating_point() else a for a in arguments]
        truths = with_gradients(to_copy.spec.operation.reference, *wide)
        for result, truth in zip(ours, truths, strict=True):
            assert (result - truth).norm() < 2e-3 * truth.norm()


def a_bad_id_spoils_only_its_own_token(draw, step, to_copy):
    new = Inputs("bad id", torch.float32, "cpu")
    ids = torch.tensor([[0, 1], [1, 2], [1, 0]])
    tensors = new(3, 16), new(2, 32, 16), new(2, 16, 16), ids, new(3, 2)
    y, dx, d_gate_up, d_down, d_weights = with_gradients(to_copy.launcher, *tensors)
    assert y.isnan().equal(dx.isnan())
    assert y.isnan().sum(1).tolist() == [0, 16, 0]
    assert d_weights.isnan().equal(ids == 2)
    assert d_gate_up.isfinite().all()
    assert d_down.isfinite().all()


def test_the_properties_hold_in_the_interpreter():
    assert forks.output(__file__, env=environment("3.9", True)) == "they hold\n"


if __name__ == "__main__":
    subjects = {s.spec.role: s for s in load_subjects(Project.locate().topics["moe"])}
    for check in (
        the_counting_sort_equals_a_stable_sort,
        any_routing_is_right_and_stores_nothing_twice,
        a_bad_id_spoils_only_its_own_token,
    ):
        check(random.Random(0), subjects["step"], subjects["copy"])
    print("they hold")
