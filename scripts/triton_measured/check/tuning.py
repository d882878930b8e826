"""Standing in for the autotuner's timer, so that each configuration runs and is checked."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

from triton_measured.check import links
from triton_measured.check.calls import Call
from triton_measured.check.findings import Finding, Place
from triton_measured.pool import report as send
from triton_measured.trace.accesses import Launch, Program
from triton_measured.trace.faults import Fault, unwritten


class Trial(NamedTuple):
    call: Call
    launch: Launch
    programs: list[Program]  # those that ran


class Tuning:
    def __init__(self) -> None:
        self.configurations = 1  # of the autotuner that is launching, if any is
        self.is_trial = False
        self.latest: Trial | None = None
        self.repeating: Trial | None = None
        self._trials: list[tuple[str, list[Fault] | None]] = []  # settings, and gaps if known

    @contextlib.contextmanager
    def around_call(self, configurations: int) -> Iterator[None]:
        self.configurations, self._trials = configurations, []
        try:
            yield
        finally:
            self.configurations, self.is_trial, self.latest = 1, False, None
        self._compare_coverage()

    def time_trial(self, run: Callable[[], None]) -> float:
        """All that work tie, so the first of them wins."""
        self.is_trial = True
        run()
        if trial := self.latest:
            if not self._trials:
                self._repeat(run, trial)
            is_whole = len(trial.programs) == math.prod(trial.launch.grid)
            gaps = list(unwritten([trial.launch])) if is_whole else None
            self._trials.append((trial.call.settings, gaps))
        self.is_trial = False
        return 1.0 if trial else math.inf

    def _repeat(self, run: Callable[[], None], trial: Trial) -> None:
        """On a GPU each trial runs many times. That must come to the same as running once."""
        call, launch, _ = trial
        read = {a.tensor for a in launch.accesses if a.kind != "store"} & call.tensors.keys()
        updates = {a.tensor: a for a in launch.accesses if a.kind != "load" and a.tensor in read}
        if not updates:
            return
        before = {name: _bits(call.tensors[name]) for name in updates}
        self.repeating = trial
        try:
            run()
        finally:
            self.repeating = None
        for name, access in updates.items():
            if not torch.equal(before[name], _bits(call.tensors[name])):
                message = (
                    f"Every trial run of the autotuner changes {name} again, so the first call for "
                    "each key is wrong. Name it in reset_to_zero or restore_value."
                )
                place = Place(access.file, access.line)
                send(Finding("fault", "autotuning", place, message, links.AUTOTUNING))

    def _compare_coverage(self) -> None:
        """The trials share their outputs, so one that fills them hides one that does not."""
        whole = [(settings, found) for settings, found in self._trials if found is not None]
        gaps = [{fault.tensor for fault in found} for _, found in whole]
        for settings, found in whole:
            for fault in found:
                if not all(fault.tensor in gap for gap in gaps):
                    message = f"{fault.message} This is with {settings}; another one fills it."
                    place = Place(fault.file, fault.line)
                    send(Finding("fault", fault.kind, place, message, fault.page))


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
