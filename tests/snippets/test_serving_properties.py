"""paged_attention.py on random batches and options.

Run as a script, with the interpreter on. It prints what each trial found.
"""

import json
import random
from itertools import accumulate
from math import inf

import pytest
import torch

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.guards import guarded_outputs
from triton_measured.verify.loading import load_module

TRIALS = 6


def largest_error(module, seed):
    """Each query is worked out alone, from the words of the file's docstring."""
    draw = random.Random(seed)
    group, page_size = draw.choice([1, 3, 5]), draw.choice([7, 16, 32])
    window = draw.choice([None, 3, 40, 280])
    counts = [1, *draw.choices([0, 1, 3, 4, 11], k=2)]
    lengths = [draw.randint(200, 300), *(n + draw.choice([0, 1, 15, 33]) for n in counts[1:])]
    bounds, width = [0, *accumulate(counts)], -(-300 // page_size)
    q, sinks = torch.randn(bounds[-1], group, 8), torch.randn(group) + draw.choice([3, -inf])
    k, v = torch.randn(2, 3 * width, page_size, 1, 8)
    table, scales = torch.randperm(3 * width).view(3, width), torch.rand(2) + 0.5
    batch = table, torch.tensor(bounds), torch.tensor(lengths)
    with guarded_outputs(module):
        out = module.paged_attention(q, k, v, *batch, *scales, sinks, window=window)
    for pages, end, count, length in zip(table, bounds[1:], counts, lengths, strict=True):
        keys, values = k[pages].view(-1, 8) * scales[0], v[pages].view(-1, 8) * scales[1]
        for later in range(count):
            seen = torch.arange(length - later)[-(window or length) :]
            scores = q[end - 1 - later] @ keys[seen].T / 8**0.5
            weights = torch.cat([scores, sinks[:, None]], 1).softmax(1)[:, :-1]
            out[end - 1 - later] -= weights @ values[seen]
    return out.abs().max().item()


def is_batch_invariant(module, split):
    """Whether a decode has the same bits alone as beside a longer one."""
    q, (k, v) = torch.randn(2, 1, 8).half(), torch.randn(2, 1, 1400, 1, 8).half()
    table, bounds = torch.zeros(2, 1, dtype=torch.int32), torch.arange(3)
    lengths = torch.tensor([400, 1400])
    k, v = (x.expand(-1, -1, 2, -1) for x in (k, v))
    alone, beside = (
        module.paged_attention(
            q[:n].expand(-1, 2, -1), k, v, table[:n], bounds[: n + 1], lengths[:n], split=split
        )[0]
        for n in (1, 2)
    )
    return alone.equal(beside)


@pytest.fixture(scope="module")
def found():
    return json.loads(forks.output(__file__, env=environment("3.9", interpret=True)))


def test_each_query_of_a_random_batch_attends_as_it_would_alone(found):
    assert [error < 2e-5 for error in found["errors"]] == [True] * TRIALS


def test_only_without_splitting_does_the_batch_leave_a_sequences_bits_alone(found):
    assert found["invariant"] == [True, False]


if __name__ == "__main__":
    torch.manual_seed(0)
    paged = load_module(Project.locate().root / "snippets/decode/paged_attention.py")
    errors = [largest_error(paged, seed) for seed in range(TRIALS)]
    invariant = [is_batch_invariant(paged, split) for split in (False, True)]
    print(json.dumps({"errors": errors, "invariant": invariant}))
