"""Properties of paged_decode.py on seeded random batches, in the interpreter.

Run as a script, this file checks the property that is named.
"""

import random
import sys
from math import nan

import pytest
import torch
import torch.nn.functional as F

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.loading import load_module


def scattered(lengths, kv_heads, page_size, window, dim=16):
    """Keys and values, whole and in pages. All that no query sees is NaN, or page -1."""
    width = -(-max(*lengths, 300) // page_size)
    whole = torch.randn(2, len(lengths), width * page_size, kv_heads, dim).half()
    keys, ends = torch.arange(width * page_size), torch.tensor(lengths)[:, None]
    is_seen = (keys < ends) & (keys >= ends - (window or len(keys)))
    whole[:, ~is_seen] = nan
    order = torch.randperm(len(lengths) * width)
    caches = whole.view(2, -1, page_size, kv_heads, dim)[:, order.argsort()]
    table = order.view(-1, width).where(is_seen.view(-1, width, page_size).any(2), -1)
    return whole, is_seen, (*caches, table, ends[:, 0])


def any_window_and_page_size_agree_with_sdpa(paged_decode, draw):
    """A server frees the pages that have left the window, so those may not count as missing."""
    for kv_heads, batch_size in ((1, 1), (1, 3), (2, 2), (2, 4), (3, 3), (4, 2)):
        lengths = [draw.randint(200, 420), *(draw.randint(1, 70) for _ in range(batch_size - 1))]
        draw.shuffle(lengths)
        page_size = draw.choice((1, 6, 16, 24, 256))
        window = draw.choice((None, draw.randint(1, 64), draw.randint(257, 300)))
        whole, is_seen, cache = scattered(lengths, kv_heads, page_size, window)
        q = torch.randn(batch_size, kv_heads * draw.choice((1, 3)), 16).half()
        k, v = whole.nan_to_num().transpose(2, 3).double()
        expected = F.scaled_dot_product_attention(
            q[:, :, None].double(), k, v, is_seen[:, None, None], enable_gqa=True
        )
        found = paged_decode(q, *cache, window=window).double()
        torch.testing.assert_close(found, expected[:, :, 0], atol=3e-3, rtol=3e-3)


def unsplit_results_do_not_depend_on_the_batch(paged_decode, draw):
    lengths = [draw.randint(100, 300) for _ in range(6)]
    k, v, table, ends = scattered(lengths, 2, 16, None)[2]
    q = torch.randn(6, 4, 16).half()
    together = paged_decode(q, k, v, table, ends, split=False)
    assert paged_decode(q[4:5], k, v, table[4:5], ends[4:5], split=False).equal(together[4:5])


PROPERTIES = [any_window_and_page_size_agree_with_sdpa, unsplit_results_do_not_depend_on_the_batch]


@pytest.mark.parametrize("name", [check.__name__ for check in PROPERTIES])
def test_a_property_of_decoding_holds(name):
    assert forks.output(__file__, name, env=environment("3.9", True)) == "holds\n"


if __name__ == "__main__":
    torch.manual_seed(0)
    module = load_module(Project.locate().root / "snippets/decode/paged_decode.py")
    globals()[sys.argv[1]](module.paged_decode, random.Random(0))
    print("holds")
