"""Importing this makes a process's CPU stand in for a GPU. Its times mean nothing."""

import contextlib
import itertools
import os
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo
import torch._inductor.config

from triton_measured.bench import ceilings, timer
from triton_measured.inputs import Inputs
from triton_measured.records.schema import Ceilings
from triton_measured.run import session  # noqa: F401 (so that no child has to import it)
from triton_measured.verify import trial

real_init, real_empty, ticks = Inputs.__init__, torch.empty, itertools.count()


class Event:
    def __init__(self, enable_timing):
        self.tick = 0

    def record(self):
        self.tick = next(ticks)

    def elapsed_time(self, end):
        return (end.tick - self.tick) / 100


counters = ("memory_allocated", "max_memory_allocated", "memory_reserved")
actions = ("synchronize", "empty_cache", "reset_peak_memory_stats")
for patch in (
    mock.patch.multiple(
        torch.cuda,
        Event=Event,
        is_available=lambda: True,
        get_device_name=lambda: "NVIDIA H100 80GB HBM3",
        get_device_capability=lambda: (9, 0),
        get_device_properties=lambda device: SimpleNamespace(total_memory=10 * 2**30),
        **dict.fromkeys(counters + actions, int),
    ),
    mock.patch.object(torch.compiler, "reset", int),
    mock.patch.object(torch, "empty", lambda *a, **k: real_empty(*a, **k | {"device": "cpu"})),
    mock.patch.object(Inputs, "__init__", lambda self, *a: real_init(self, *a[:2], "cpu")),
    mock.patch.multiple(timer, FLUSH_BYTES=2**20, LOOP_ROUNDS=1),
    mock.patch.object(trial, "_bounds_checked", return_value=contextlib.nullcontext()),
    # They name their process.
    mock.patch.multiple(ceilings, measure_ceilings=lambda: Ceilings(float(os.getpid()), 500.0)),
):
    patch.start()
