"""For experiments that try several launch settings, of which some may not fit the card."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import torch
from triton.runtime.errors import OutOfResources

from triton_measured.bench.timer import Call, Name


def that_fit(calls: Mapping[Name, Call], in_threads: bool = False) -> dict[Name, Call]:
    """Make each call once, and keep those whose kernel fits.

    First calls compile, mostly outside Python, so threads save time. They are not for calls that
    patch the snippet's module.
    """
    if in_threads:
        first, *others = calls.values()
        # A thread needs a CUDA context for descriptors.
        with ThreadPoolExecutor(len(calls), initializer=torch.cuda.synchronize) as pool:
            fits = [_fits(first), *pool.map(_fits, others)]
    else:
        fits = [_fits(call) for call in calls.values()]
    return {name: calls[name] for name, fit in zip(calls, fits, strict=True) if fit}


def _fits(call: Call) -> bool:
    try:
        call()
    except OutOfResources:
        return False
    return True
