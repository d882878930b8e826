"""An alternative that is too large for the card is left out. Any other fault is raised."""

from unittest import mock

import pytest
import torch
from triton.runtime.errors import OutOfResources

from triton_measured.bench.alternatives import that_fit


@pytest.mark.parametrize("in_threads", [False, True])
def test_only_a_call_that_does_not_fit_is_left_out(in_threads, monkeypatch):
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    too_large = mock.Mock(side_effect=OutOfResources(2, 1, "shared memory"))
    calls = {"small": mock.Mock(), "large": too_large, "medium": mock.Mock()}
    assert list(that_fit(calls, in_threads)) == ["small", "medium"]
    assert [call.call_count for call in calls.values()] == [1, 1, 1]
    with pytest.raises(ZeroDivisionError):
        that_fit(calls | {"broken": lambda: 1 / 0}, in_threads)
