"""What the first call costs: compiling, and autotuning where there is any."""

import tempfile
import time

import torch
import triton

from triton_measured.inputs import Inputs
from triton_measured.verify.loading import Subject, load_module


def first_call_ms(subject: Subject) -> float:
    """On the snippet's first timed case, with an empty cache but Triton itself already loaded."""
    timed = subject.spec.timed[0]
    arguments = timed.arguments(Inputs(timed.name, timed.dtype, "cuda"))
    subject.launcher(*arguments, **timed.options)
    with tempfile.TemporaryDirectory() as empty, triton.knobs.cache.scope():
        triton.knobs.cache.dir = empty
        launcher = getattr(load_module(subject.source.file), subject.spec.launcher)
        torch.cuda.synchronize()
        start = time.perf_counter()
        launcher(*arguments, **timed.options)
        torch.cuda.synchronize()
        return round((time.perf_counter() - start) * 1000, 1)
