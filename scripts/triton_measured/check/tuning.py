"""Standing in for the autotuner's timer, so that each configuration runs and is checked."""

import contextlib
import math
from collections.abc import Callable, Iterator

import torch

from triton_measured.check import links
from triton_measured.check.calls import Call
from triton_measured.check.findings import Finding, Place
from triton_measured.pool import report as send
from triton_measured.trace.accesses import Launch
from triton_measured.trace.faults import Fault, unwritten


class Tuning:
    def __init__(self) -> None:
        self.has_choice = False  # whether an autotuner with several configurations is launching
        self.latest: tuple[Call, Launch] | None = None
        self.is_repeat = False
        self._trials: list[tuple[str, list[Fault]]] = []  # settings, and what they left unwritten

    @contextlib.contextmanager
    def around_call(self, configurations: int) -> Iterator[None]:
        self.has_choice, self._trials = configurations > 1, []
        try:
            yield
        finally:
            self.has_choice, self.latest = False, None
        self._compare_coverage()

    def time_trial(self, run: Callable[[], None]) -> float:
        """All that work tie, so the first of them wins."""
        run()
        if self.latest is None:
            return math.inf
        call, launch = self.latest
        if not self._trials:
            self._repeat(run, call, launch)
        self._trials.append((call.settings, list(unwritten([launch]))))
        return 1.0

    def _repeat(self, run: Callable[[], None], call: Call, launch: Launch) -> None:
        """On a GPU each trial runs many times. That must come to the same as running once."""
        read = {a.tensor for a in launch.accesses if a.kind != "store"} & call.tensors.keys()
        updates = {a.tensor: a for a in launch.accesses if a.kind != "load" and a.tensor in read}
        if not updates:
            return
        before = {name: _bits(call.tensors[name]) for name in updates}
        self.is_repeat = True
        try:
            run()
        finally:
            self.is_repeat = False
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
        gaps = [{fault.tensor for fault in found} for _, found in self._trials]
        for settings, found in self._trials:
            for fault in found:
                if not all(fault.tensor in gap for gap in gaps):
                    message = f"{fault.message} This is with {settings}; another one fills it."
                    place = Place(fault.file, fault.line)
                    send(Finding("fault", fault.kind, place, message, fault.page))


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
