"""The rivals that only some cases have."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters

from triton_measured.records.project import Project
from triton_measured.spec import Inputs, compiled, max_autotuned
from triton_measured.verify.loading import load_subjects

PROJECT = Project.locate()
TO_COPY = [
    path
    for path, snippet in PROJECT.snippets.items()
    if snippet.role == "copy" and snippet.declaration.cases
]


def spec_of(path):
    subjects = load_subjects(PROJECT.topics[PROJECT.snippets[path].topic])
    (spec,) = (subject.spec for subject in subjects if subject.source.path == path)
    return spec


@pytest.mark.parametrize("path", TO_COPY)
def test_the_main_case_and_no_other_has_max_autotune(path):
    spec = spec_of(path)
    tuned = [
        timed
        for timed in spec.timed
        if any("max-autotune" in name for name in (timed.operation or spec.operation).rivals)
    ]
    assert tuned == [next(timed for timed in spec.timed if timed.sweep is None)]
    assert spec.operation.rivals.keys() < tuned[0].operation.rivals.keys()


@pytest.mark.parametrize(("rival", "is_kept"), [(compiled, True), (max_autotuned, False)])
def test_max_autotune_keeps_no_graph_from_an_earlier_compilation(rival, is_kept):
    """A cached graph holds the kernels that won, perhaps on a busy card."""
    x = torch.randn(2, 3)
    for _ in range(2):
        torch.compiler.reset()
        counters.clear()
        assert torch.equal(rival(lambda x: x.cumsum(1))()(x), x.cumsum(1))
    assert bool(counters["aot_autograd"]["autograd_cache_hit"]) == is_kept
    assert bool(counters["inductor"]["fxgraph_cache_hit"]) == is_kept


def test_pytorchs_chunked_loss_is_a_rival_just_where_torch_has_it():
    spec = spec_of("cross_entropy/linear_cross_entropy.py")
    arguments = spec.cases[0].arguments(Inputs("", torch.float32, "cpu"))
    for timed in spec.timed:
        rival = timed.operation.rivals.get("F.linear_cross_entropy")
        assert bool(rival) == hasattr(F, "linear_cross_entropy")
        if rival:
            torch.testing.assert_close(rival()(*arguments), spec.operation.reference(*arguments))
