"""Taking each launch that the script makes: pack it up for the compiler, and trace it."""

import contextlib
import inspect
import linecache
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction

from triton_measured import pool
from triton_measured.check import launch_pickle, links, places
from triton_measured.check.calls import Call, contiguous_loads
from triton_measured.check.findings import Details, Finding, Job, Level, Place, Question, Ran
from triton_measured.check.pointer_tables import PointerTables
from triton_measured.check.pretend_card import PretendCard
from triton_measured.check.pretend_torch import HOST, home
from triton_measured.check.pretend_triton import CompiledKernel, has_allocator
from triton_measured.check.sampling import BUDGET, Sampler
from triton_measured.check.tuning import Trial, Tuning
from triton_measured.check.unwritten import Blanks, Unwritten, marking_empty_tensors
from triton_measured.pool import report as send
from triton_measured.trace.as_compiled import as_compiled
from triton_measured.trace.faults import Fault, faults
from triton_measured.trace.tracer import Chooser, Launch, TooLarge, trace
from triton_measured.verify.launches import tuning_with

GRID_LIMITS = 2**31 - 1, 65_535, 65_535


class Stop(BaseException):
    """Ends the script, whatever exceptions it catches. The reason has been reported."""


class Watch:
    def __init__(self, script: str, seconds: int, card: PretendCard) -> None:
        self.script, self.card = script, card
        self.launches = 0
        self.is_faithful = True  # whether every launch so far computed what a GPU would
        self.unwritten, self.tuning = Unwritten(), Tuning()
        self._tables = PointerTables()
        self._deadline = time.monotonic() + seconds
        self._jobs: dict[tuple[str, bool], Job | None] = {}  # by version, and `has_allocator`
        self._kernels: list[Any] = []  # kept, as a version holds the kernel's id
        self._interpret = InterpretedFunction.run

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        def run(kernel: Any, *arguments: Any, grid: Any, warmup: bool, **options: Any) -> Any:
            call = Call(kernel, arguments, options, self._place())
            if not warmup:
                self._launch(call, grid)
            return CompiledKernel(call, launch_again, self._details)

        def launch_again(call: Call, grid: Any) -> None:
            self._launch(replace(call, place=self._place()), grid)

        with contextlib.ExitStack() as stack:
            for kind in launch_pickle.KERNEL_TYPES:
                stack.enter_context(mock.patch.object(kind, "run", run))
            stack.enter_context(tuning_with(self.tuning.time_trial, self.tuning.around_call))
            stack.enter_context(marking_empty_tensors())
            stack.enter_context(self._tables.listening())
            stack.enter_context(as_compiled())
            yield

    def report(self, fault: Fault, level: Level = "fault", caveat: str = "") -> None:
        place = Place(fault.file, fault.line)
        send(Finding(level, fault.kind, place, fault.message + caveat, fault.page))

    def note_graph(self) -> None:
        message = "The launches in a CUDA graph run once, as they are captured. No replay does."
        send(Finding("not checked", "script", self._place(), message, links.GPU_SCRIPT))
        self.is_faithful = False

    def _place(self) -> Place:
        return places.of_stack(inspect.currentframe(), self.script)

    def _launch(self, call: Call, grid: Any) -> None:
        if trial := self.tuning.repeating:
            self._trace(call, grid, lambda *_: trial.programs)
            return
        if is_new := (key := (call.version, has_allocator())) not in self._jobs:
            self._kernels.append(call.kernel)
            self._jobs[key] = self._pack(call)
        job = self._jobs[key]
        if job and is_new:
            send(job)
        number = job.number if job else None
        self.launches += 1
        self._check_devices(call)
        share = 1 / 8 if self.tuning.is_trial else 1 / 2  # of the time that is left
        sampler, blanks = Sampler((self._deadline - time.monotonic()) * share), Blanks(call.tensors)
        try:
            launch, failure = self._trace(call, grid, sampler)
        except Stop:
            send(Ran(number, "no"))
            raise

        self.tuning.latest = None
        ran = Ran(number, "no", contiguous_loads(launch) if is_new and launch else (), failure)
        if launch and self._examine(call, launch):
            is_whole = launch.finished and len(sampler.chosen) >= math.prod(launch.grid)
            if not failure:
                ran = replace(ran, traced="in full" if is_whole else "in part")
                self.tuning.latest = Trial(call, launch, sampler.chosen)
            if is_whole:
                self.unwritten.note(launch, call.tensors)
                for fault in blanks.updated_by(launch) if self.is_faithful else ():
                    self.report(fault)
            elif not failure:
                send(_too_large(call, launch, sampler))
        if ran.traced != "in full":
            self.unwritten.forget(call.tensors)
            self.is_faithful &= self.tuning.is_trial  # whose results the real launch replaces
        send(ran)

    def _trace(
        self, call: Call, grid: Any, choose: Chooser
    ) -> tuple[Launch | None, Finding | None]:
        launches: list[Launch] = []
        failure = None
        try:
            sizes = call.grid(grid)
            self._check_grid(call, sizes)
            if not isinstance(call.kernel, InterpretedFunction):
                raise InterpreterError("Gluon has no interpreter")
            with trace(BUDGET, choose) as launches, np.errstate(all="ignore"):
                # The tracer takes any tensor for an argument. The kernel gets only its own.
                options = call.options | self._tables.reached_by(call)
                self._interpret(call.kernel, *call.arguments, grid=sizes, warmup=False, **options)
        except TooLarge:
            pass  # The launch is left unfinished.
        except Exception as error:
            failure = self._failure(call, error)
        return next(iter(launches), None), failure

    def _pack(self, call: Call) -> Job | None:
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
        choice = repr((id(call.kernel), dtypes)) if self.tuning.configurations > 1 else ""
        about = call.name, call.place, call.settings, choice
        return Job(len(self._jobs), *about, pickled, tuple(call.obstacles()), has_allocator())

    def _details(self, call: Call) -> Details:
        self.card.note(model=True)
        job = self._pack(call)
        answer: Details | str = pool.ask(Question(job)) if job else "it could not be handed over."
        if isinstance(answer, str):
            raise RuntimeError(f"{call.name} does not compile: {answer}")
        return answer

    def _check_devices(self, call: Call) -> None:
        homes = {name: home(tensor) for name, tensor in call.tensors.items() if tensor.numel()}
        strays = [name for name in homes if homes[name] == HOST]
        if self.card.seen.tensors and 0 < len(strays) < len(homes):
            message = (
                f"{strays[0]} is on the CPU, where {call.name} cannot reach it, so this launch "
                "raises an error. Give that tensor the device of the others."
            )
            send(Finding("fault", "launch", call.place, message, links.CPU_POINTER))

    def _check_grid(self, call: Call, sizes: tuple[int, ...]) -> None:
        for axis, (size, limit) in enumerate(zip(sizes, GRID_LIMITS, strict=False)):
            if size > limit:
                message = (
                    f"The grid has {size:,} programs along axis {axis}. CUDA allows {limit:,}."
                )
                send(Finding("fault", "grid", call.place, message, links.GRID_TOO_LARGE))

    def _examine(self, call: Call, launch: Launch) -> bool:
        """Report what a trace shows, and return whether each access in it was carried out."""
        takes_indices = any(not t.is_floating_point() for t in call.tensors.values())
        for fault in faults(launch, outputs=()):
            if self.is_faithful or not takes_indices:
                self.report(fault)
            else:
                self.report(fault, "not checked", " It may come of an earlier, uncomputed result.")
        gaps = list(_gaps(launch))
        for place, message in gaps:
            send(Finding("not checked", "interpreter", place, message, links.INTERPRETER))
        return not gaps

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


def _too_large(call: Call, launch: Launch, sampler: Sampler) -> Finding:
    started, total = len(sampler.chosen), math.prod(launch.grid)
    remedy = "Raise --timeout, or use" if sampler.is_short_of_time else "Use"
    how_far = (
        f"{started:,} of its {total:,} programs were traced: the first, the last and the edges"
        if launch.finished
        else f"It was stopped in program {started:,} of {total:,}, perhaps in an endless loop"
    )
    message = (
        f"This launch of {call.name} is too large to trace in full. {how_far}. So its outputs are "
        "unfinished, whatever the script says of them, and a race or a gap may be missed. "
        f"{remedy} smaller tensors."
    )
    return Finding("not checked", "too-large", call.place, message, links.TOO_LARGE)


def _gaps(launch: Launch) -> Iterator[tuple[Place, str]]:
    for access in launch.accesses:
        if access.source == "integer" and access.stray.any():
            yield (
                Place(access.file, access.line),
                "This pointer was made from an integer, and lies outside every tensor that the "
                "launch is known to reach. The access may be out of bounds, and was skipped.",
            )
            return
