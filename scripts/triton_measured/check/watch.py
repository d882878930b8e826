"""Taking each launch that the script makes: pack it up for the compiler, and trace it."""

import contextlib
import inspect
import linecache
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction

from triton_measured.check import launch_pickle, links, places
from triton_measured.check.calls import Call, contiguous_loads
from triton_measured.check.findings import Finding, Job, Level, Place, Ran
from triton_measured.check.tuning import Tuning
from triton_measured.check.unwritten import Unwritten, marking_empty_tensors
from triton_measured.pool import report as send
from triton_measured.trace.as_compiled import as_compiled
from triton_measured.trace.faults import Fault, faults
from triton_measured.trace.tracer import Budget, Launch, TooLarge, trace
from triton_measured.verify.launches import tuning_with

# For each launch.
BUDGET = Budget(programs=10_000, elements=2**25, operations=400_000)
GRID_LIMITS = 2**31 - 1, 65_535, 65_535


class Stop(BaseException):
    """Ends the script, whatever exceptions it catches. The reason has been reported."""


class Watch:
    def __init__(self, script: str) -> None:
        self.script = script
        self.launches = 0
        self.is_faithful = True  # whether every launch so far computed what a GPU would
        self.unwritten, self.tuning = Unwritten(), Tuning()
        self._jobs: dict[str, int | None] = {}  # by version
        self._kernels: list[Any] = []  # kept, as a version holds the kernel's id
        self._interpret = InterpretedFunction.run

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        def run(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **options: Any) -> None:
            if not warmup:
                place = places.of_stack(inspect.currentframe(), self.script)
                self._launch(Call(kernel, arguments, options, place), grid)

        with contextlib.ExitStack() as stack:
            for kind in launch_pickle.KERNEL_TYPES:
                stack.enter_context(mock.patch.object(kind, "run", run))
            stack.enter_context(tuning_with(self.tuning.time_trial, self.tuning.around_call))
            stack.enter_context(marking_empty_tensors())
            stack.enter_context(as_compiled())
            yield

    def report(self, fault: Fault, level: Level = "fault", caveat: str = "") -> None:
        place = Place(fault.file, fault.line)
        send(Finding(level, fault.kind, place, fault.message + caveat, fault.page))

    def _launch(self, call: Call, grid: Any) -> None:
        is_new = call.version not in self._jobs
        if is_new:
            self._kernels.append(call.kernel)
            self._jobs[call.version] = self._pack(call)
        self.launches += 1
        self.tuning.latest = None
        launches: list[Launch] = []
        failure, is_whole = None, False
        try:
            sizes = call.grid(grid)
            self._check_grid(call, sizes)
            if not isinstance(call.kernel, InterpretedFunction):
                raise InterpreterError("Gluon has no interpreter")
            with trace(BUDGET) as launches, np.errstate(all="ignore"):
                self._interpret(
                    call.kernel, *call.arguments, grid=sizes, warmup=False, **call.options
                )
        except TooLarge as error:
            send(Finding("not checked", "too-large", call.place, str(error), links.TOO_LARGE))
            send(Ran(self._jobs[call.version], is_traced=False))
            raise Stop from error
        except Exception as error:
            failure = self._failure(call, error)
        except Stop:
            send(Ran(self._jobs[call.version], is_traced=False))
            raise
        if self.tuning.is_repeat:
            return
        for launch in launches:
            is_whole = self._examine(call, launch)
        if not is_whole:
            self.unwritten.forget(call.tensors)
            # A configuration that rules itself out is one that the autotuner skips.
            code = linecache.getline(*failure.place) if failure else ""
            self.is_faithful &= self.tuning.has_choice and "static_assert" in code
        loads = contiguous_loads(launches[0]) if is_new and launches else ()
        send(Ran(self._jobs[call.version], is_whole, loads, failure))

    def _pack(self, call: Call) -> int | None:
        try:
            pickled = launch_pickle.pack(call.kernel, call.arguments, call.options)
        except launch_pickle.NoSource as name:
            message = f"The compiler reads a kernel's source from its file, and {name} has none."
            send(Finding("fault", "compiler", call.place, message, links.NO_SOURCE))
            return None
        except Exception as error:
            message = f"{call.name} could not be handed to the compiler: {places.summary(error)}"
            send(Finding("not checked", "compiler", call.place, message, links.COMPILER))
            return None
        dtypes = [tensor.dtype for tensor in call.tensors.values()]
        choice = repr((id(call.kernel), dtypes)) if self.tuning.has_choice else ""
        number, obstacles = len(self._jobs), tuple(call.obstacles())
        send(Job(number, call.name, call.place, call.settings, choice, pickled, obstacles))
        return number

    def _check_grid(self, call: Call, sizes: tuple[int, ...]) -> None:
        for axis, (size, limit) in enumerate(zip(sizes, GRID_LIMITS, strict=False)):
            if size > limit:
                message = (
                    f"The grid has {size:,} programs along axis {axis}. CUDA allows {limit:,}."
                )
                send(Finding("fault", "grid", call.place, message, links.GRID_TOO_LARGE))

    def _examine(self, call: Call, launch: Launch) -> bool:
        """Report what a trace shows, and return whether it is all that a GPU would do."""
        takes_indices = any(not t.is_floating_point() for t in call.tensors.values())
        for fault in faults(launch, outputs=()):
            if self.is_faithful or not takes_indices:
                self.report(fault)
            else:
                self.report(fault, "not checked", " It may come of an earlier, uncomputed result.")
        gaps = list(_gaps(launch))
        for place, message in gaps:
            send(Finding("not checked", "interpreter", place, message, links.INTERPRETER))
        if launch.finished:
            self.tuning.latest = call, launch
            self.unwritten.note(launch, call.tensors)
        return launch.finished and not gaps

    def _failure(self, call: Call, error: Exception) -> Finding:
        chain = places.causes(error)
        place, reason = places.of_error(chain, self.script), places.summary(chain[-1])
        place = place if place.line else call.place
        if isinstance(error, TypeError):  # raised before any program ran
            return Finding("fault", "launch", place, reason, links.for_error(reason))
        code = linecache.getline(*place)
        if isinstance(chain[-1], AssertionError) and re.search(r"assert|assume", code):
            level: Level = "fault" if self.is_faithful else "not checked"
            return Finding(level, "assertion", place, f"In {call.name}: {reason}", links.SCRIPT)
        message = (
            f"The interpreter cannot run {call.name} past this line, so the rest of it was not "
            f"traced and its outputs were not computed. {reason}"
        )
        return Finding("not checked", "interpreter", place, message, links.INTERPRETER)


def _gaps(launch: Launch) -> Iterator[tuple[Place, str]]:
    for access in launch.accesses:
        if access.source == "integer" and access.stray.any():
            yield (
                Place(access.file, access.line),
                "This pointer was made from an integer and lies in none of the kernel's arguments, "
                "so the access was neither checked nor carried out.",
            )
            return
