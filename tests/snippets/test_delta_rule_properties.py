"""Seeded properties of the gated delta rule. As a script, this file checks one of them."""

import random
import sys

import pytest
import torch
import torch.nn.functional as F

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_subjects


def subject(file):
    subjects = load_subjects(Project.locate().topics["linear_attention"])
    return next(one for one in subjects if one.spec.file == file)


def draw(n_tokens, dtype=torch.float32):
    width_k, width_v = random.randint(1, 16), random.randint(1, 16)
    q, k, v = (torch.randn(1, n_tokens, 1, d, dtype=dtype) for d in (width_k, width_k, width_v))
    g, beta = torch.rand(2, 1, n_tokens, 1, dtype=dtype)
    state = torch.randn(1, 1, width_k, width_v, dtype=dtype)
    tensors = q, F.normalize(k, dim=-1), v, -0.1 * g, 2 * beta, state
    return [x.requires_grad_() for x in tensors]


def token_by_token(q, k, v, g, beta, state, corrects=True):
    outs = []
    for t in range(q.shape[1]):
        state = state * g[:, t, :, None, None].exp()
        error = v[:, t, :, None] - corrects * k[:, t, :, None] @ state
        state = state + beta[:, t, :, None, None] * k[:, t, :, :, None] * error
        outs.append(q[:, t, :, None] @ state)
    return torch.cat(outs, 2).transpose(1, 2), state


def require_close(ours, theirs, leaves, tolerance):
    upstream = [torch.randn_like(y) for y in ours]
    results = [(*ys, *torch.autograd.grad(ys, leaves, upstream)) for ys in (ours, theirs)]
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


def the_chunked_references_are_the_recurrences():
    delta = subject("gated_delta_rule.py").spec.operation.reference
    linear = subject("linear_chunked.py").spec.operation.reference
    for n_tokens in (1, 64, 131):
        *inputs, state = leaves = draw(n_tokens, torch.float64)
        require_close(delta(*inputs, 1.0, state), token_by_token(*leaves), leaves, 1e-10)
        ones = torch.ones_like(inputs[4])
        added, _ = token_by_token(*inputs[:4], ones, 0 * state, corrects=False)
        require_close([linear(*inputs[:4])], [added], inputs[:4], 1e-10)


def every_length_of_chunk_gives_the_recurrence():
    """The interpreter alone would choose 16, and never reach the inverse's last two levels."""
    module = subject("gated_delta_rule.py").module
    module.choose_tiles = lambda *_: [module.Tile(16, 4, 1)] * 2
    for chunk in (16, 32, 64):
        module.chunk_length = lambda *_, chunk=chunk: chunk
        *inputs, state = leaves = draw(chunk + random.randint(1, 5))
        ours = module.gated_delta_rule(*inputs, 1.0, state)
        require_close(ours, token_by_token(*leaves), leaves, 2e-4)


def a_sequence_can_be_cut_anywhere():
    run = subject("gated_delta_rule.py").launcher
    for cut in (0, random.randint(1, 15), 20):
        *inputs, state = leaves = draw(20)
        first, middle = run(*(x[:, :cut] for x in inputs), initial_state=state)
        second, final = run(*(x[:, cut:] for x in inputs), initial_state=middle)
        whole = run(*inputs, initial_state=state)
        require_close((torch.cat([first, second], 1), final), whole, leaves, 1e-4)


def a_cleared_state_lets_nothing_through_in_either_direction():
    run = subject("gated_delta_rule.py").launcher
    for border in (random.randint(1, 15), 16):
        q, k, v, g, beta, state = draw(20)
        cleared = g.index_fill(1, torch.tensor(border), -torch.inf)
        out, final = run(q, k, v, cleared, beta, initial_state=state)
        alone = run(*(x[:, border:] for x in (q, k, v, g, beta)))
        torch.testing.assert_close((out[:, border:], final), alone)
        dv, d_state = torch.autograd.grad(out[:, border:].sum() + final.sum(), (v, state))
        assert not dv[:, :border].any()
        assert not d_state.any()


PROPERTIES = [
    the_chunked_references_are_the_recurrences,
    every_length_of_chunk_gives_the_recurrence,
    a_sequence_can_be_cut_anywhere,
    a_cleared_state_lets_nothing_through_in_either_direction,
]


@pytest.mark.parametrize("name", [function.__name__ for function in PROPERTIES])
def test_property(name):
    assert forks.output(__file__, name, env=environment("3.9", True)).strip() == "holds"


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
    print("holds")
