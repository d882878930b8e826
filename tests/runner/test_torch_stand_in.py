"""The page's stand-in for torch beside the real one, call by call, on seeded random tensors."""

import re

import numpy as np
import pytest
import torch
from torch_calls import CALLS, outcome

from triton_measured.browser.torch import MODULES, calls

stand_in = MODULES["torch"]

TRIALS = 30
# PyTorch rounds a half at more steps than the stand-in does, and adds up in another order.
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-10}
# PyTorch's CPU lacks some pairs of operation and dtype, where the meaning is not in doubt.
NO_KERNEL = "not implemented for|does not support bool"


def memory_of(x, names):
    """Which of the call's tensors it is a view of, and where it starts."""
    memory = lambda t: t.data_ptr() - t.storage_offset() * t.element_size()  # noqa: E731
    used = [name for name in names.tensors if name in names and names[name].numel()]
    return [(name, x.storage_offset()) for name in used if memory(names[name]) == memory(x)]


def converts_an_expanded_tensor(x, names):
    """PyTorch's CPU first copies it, which changes the result's strides. Its GPU code does not."""
    used = [names[name] for name in names.tensors if name in names]
    return any(0 in each.stride() for each in used) and len({t.dtype for t in [x, *used]}) > 1


def assert_same(ours, real, our_names, real_names):
    if isinstance(real, torch.Tensor):
        facts = lambda x: (str(x.dtype), tuple(x.shape), x.requires_grad)  # noqa: E731
        assert facts(ours) == facts(real)
        if real.numel():  # No element is reached by the stride of an axis of length 1.
            strides = lambda x: [x.stride(d) for d in range(x.ndim) if x.shape[d] > 1]  # noqa: E731
            assert strides(ours) == strides(real) or converts_an_expanded_tensor(real, real_names)
            assert memory_of(ours, our_names) == memory_of(real, real_names)
        a, b = (np.array(x.tolist()) for x in (ours, real))
        if tolerance := TOLERANCES.get(str(real.dtype).removeprefix("torch.")):
            scale = abs(b[np.isfinite(b)]).max(initial=1)
            np.testing.assert_allclose(a, b, tolerance, tolerance * min(scale, 8))
        else:
            np.testing.assert_array_equal(a, b)
    elif isinstance(real, tuple | list) and not isinstance(real, torch.Size):
        for pair in zip(ours, real, strict=True):
            assert_same(*pair, our_names, real_names)
    else:
        assert repr(ours) == repr(real)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_what_pytorch_gives_or_fails_as_it_does(call):
    both_answered = both_refused = 0
    for trial in range(TRIALS):
        seed = f"{call}{trial}"
        (ours, our_names), (real, real_names) = (outcome(x, call, seed) for x in (stand_in, torch))
        given = {
            name: (value.dtype, value.shape, value.stride())
            if name in real_names.tensors
            else value
            for name, value in real_names.items()
            if name in re.findall(r"\w+", call) and name not in ("torch", "F")
        }
        if isinstance(real, Exception):
            if not re.search(NO_KERNEL, str(real)):
                assert isinstance(ours, Exception), f"PyTorch refuses {given}: {real}"
                both_refused += 1
        elif isinstance(ours, calls.Missing):
            continue
        elif isinstance(ours, Exception):
            # The stand-in may refuse a tensor with no axes or no elements, which few scripts have.
            tensors = [real_names[name] for name in real_names.tensors if name in real_names]
            assert not all(x.ndim and x.numel() for x in tensors), f"{given}: {ours!r}"
        else:
            try:
                assert_same(ours, real, our_names, real_names)
            except AssertionError as error:
                raise AssertionError(f"{given}: {error}") from None
            both_answered += 1
    assert both_answered or both_refused > TRIALS * 0.8


def test_every_call_on_tensors_is_compared():
    words = set(re.findall(r"\w+", " ".join(CALLS)))
    names = {path.split(".")[-1].strip("_") for path in calls.OFFERED if "Tensor." in path}
    names |= {path.split(".")[-1] for path in calls.OFFERED if ".functional." in path}
    operators = {path.split("__")[1] for path in calls.OFFERED if "__" in path}
    assert names - operators <= {word.strip("_") for word in words}
