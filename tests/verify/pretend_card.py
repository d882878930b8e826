"""A stand-in for a GPU, on which the job's own logic can run. Its times mean nothing."""

import contextlib
import itertools
import multiprocessing
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from triton_measured.evidence.schema import Ceilings
from triton_measured.gpu_job import extras
from triton_measured.inputs import Inputs
from triton_measured.timing import race
from triton_measured.verify import trial

SPEC = """\
from triton_measured.spec import Case, Operation, Snippet, Timed, eager, random

def never():
    raise AssertionError("a rival that compiles was built")

RIVALS = {"PyTorch": eager(lambda x: x * 2), "torch.compile": never, "Liger": never}
DOUBLE = Operation(lambda x: x * 2, RIVALS, lambda x: 2 * x.nbytes)
CASES = [
    Case("ragged", random([5])),
    Case("huge", random([2**40])),
    Case("bad", random([5]), refused="x"),
]
TIMED = [
    Timed("NAME", "plain", random([8])),
    Timed("NAME-train", "with a gradient", random([8]), backward=True),
    Timed("NAME-9", "swept", random([9]), sweep="Length", size=9),
]
step = Snippet("step.py", role="step", launcher="f", operation=DOUBLE, cases=CASES, timed=TIMED)
copy = Snippet("copy.py", role="copy", launcher="f", operation=DOUBLE, cases=CASES, timed=TIMED)
"""


def topic_files(name: str, expression: str) -> dict[str, str]:
    code = f"import torch\n\ndef f(x):\n    return {expression}\n"
    files = {"spec.py": SPEC.replace("NAME", name), "step.py": code, "copy.py": code}
    return {f"snippets/{name}/{file}": text for file, text in files.items()}


def ceilings_that_name_their_process() -> Ceilings:
    return Ceilings(float(os.getpid()), 500.0)


class _Event:
    ticks = itertools.count()

    def __init__(self, enable_timing: bool) -> None:
        self.tick = 0

    def record(self) -> None:
        self.tick = next(self.ticks)

    def elapsed_time(self, end: "_Event") -> float:
        return (end.tick - self.tick) / 100


@contextlib.contextmanager
def pretend_card() -> Iterator[None]:
    """Tensors stay on the CPU, and workers are forked from this process, patches and all."""
    real_init, real_empty = Inputs.__init__, torch.empty

    def empty(*shape: Any, **options: Any) -> torch.Tensor:
        return real_empty(*shape, **options | {"device": "cpu"})

    counters = ("memory_allocated", "max_memory_allocated", "memory_reserved")
    actions = ("synchronize", "empty_cache", "reset_peak_memory_stats")
    forking = mock.Mock(return_value=multiprocessing.get_context("fork"))
    with (
        mock.patch.multiple(torch.cuda, Event=_Event, **dict.fromkeys(counters + actions, int)),
        mock.patch.object(torch, "empty", empty),
        mock.patch.object(Inputs, "__init__", lambda s, *a: real_init(s, *a[:2], "cpu")),
        mock.patch.multiple(race, FLUSH_BYTES=2**20, LOOP_ROUNDS=1),
        mock.patch.object(trial, "_bounds_checked", return_value=contextlib.nullcontext()),
        mock.patch.multiple(
            extras, worker_count=lambda: 1, measure_ceilings=ceilings_that_name_their_process
        ),
        mock.patch("multiprocessing.get_context", forking),
    ):
        yield
