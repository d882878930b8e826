"""A compiler's process: it compiles each job for one card, and sends back what it found."""

import os
import re
import resource
import tempfile
from typing import IO, Any

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import PTXASError

from triton_measured.check import launch_pickle, links, places
from triton_measured.check.cards import CARDS, TENSOR_MEMORY_COLUMNS
from triton_measured.check.findings import Built, Details, Finding, Job, Place
from triton_measured.pool import report
from triton_measured.verify import compiler_output
from triton_measured.verify.offline import compiling_for
from triton_measured.verify.targets import MAX_THREADS, Target


def main(card: str, jobs: list[Job]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no core file behind
    with compiling_for(CARDS[card], enforce_limits=False):
        for job in jobs:
            with tempfile.TemporaryFile() as log:  # A failing pass prints pages of IR.
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                report(_build(job, CARDS[card], log))


def details(card: str, job: Job) -> Details | str:
    """For a script that asks, or else why the kernel does not compile."""
    try:
        with compiling_for(CARDS[card], enforce_limits=False):
            function, arguments, options = launch_pickle.unpack(job.pickled)
            kernel = function.run(*arguments, grid=(1,), warmup=True, **options)
    except Exception as error:
        return places.summary(error)
    used = compiler_output.resources(kernel)
    metadata = {n: v for n, v in kernel.metadata._asdict().items() if isinstance(v, int | str)}
    return Details(kernel.name, used.registers, used.spilled_bytes // 4, metadata, {**kernel.asm})


def _build(job: Job, target: Target, log: IO[bytes]) -> Built:
    try:
        function, arguments, options = launch_pickle.unpack(job.pickled)
    except Exception as error:
        message = f"{job.kernel} could not be handed to the compiler: {places.summary(error)}"
        return Built(Finding("not checked", "compiler", job.place, message, links.COMPILER))
    try:
        kernel = function.run(*arguments, grid=(1,), warmup=True, **options)
    except Exception as error:
        log.seek(0)
        refusal = _refusal(error, job, log.read().decode(errors="replace"))
        return Built(refusal, isinstance(error, CompileTimeAssertionFailure | PTXASError))
    return _measured(kernel, job, target)


def _measured(kernel: Any, job: Job, target: Target) -> Built:
    warps = kernel.metadata.num_warps
    if (threads := warps * target.warp_size) > MAX_THREADS:
        message = f"{warps} warps are {threads:,} threads, and a program can have {MAX_THREADS:,}."
        return Built(Finding("fault", "compiler", job.place, message, links.COMPILER), True)
    if (columns := getattr(kernel.metadata, "tmem_size", 0) or 0) > TENSOR_MEMORY_COLUMNS:
        message = (
            f"Its products need {columns:,} columns of tensor memory, and there are "
            f"{TENSOR_MEMORY_COLUMNS}. Use smaller tiles, or fewer accumulators."
        )
        return Built(Finding("fault", "tensor-memory", job.place, message, links.COMPILER), True)
    used = compiler_output.resources(kernel)
    spilled = used.spilled_bytes - compiler_output.local_array_bytes(kernel)
    widths: dict[int | None, int] = {}
    for line, load in compiler_output.loads_with_lines(kernel):
        widths[line] = max(load.width, widths.get(line, 0))
    return Built(
        warps=warps,
        shared_bytes=used.shared_bytes,
        spilled_bytes=spilled if spilled >= 16 else 0,  # less is padding
        needs_allocator=bool(getattr(kernel.metadata, "global_scratch_size", 0)),
        load_widths=widths,
    )


def _refusal(error: Exception, job: Job, log: str) -> Finding:
    """The innermost reason that the compiler gives, at the innermost of the reader's lines."""
    place, message = job.place, ""
    for cause in places.causes(error):
        if not isinstance(cause, CompilationError):
            message = places.summary(cause).replace("dynamic_func(", f"{job.kernel}(")
            continue
        if isinstance(cause, CompileTimeAssertionFailure):
            message = f"tl.static_assert failed. {cause.error_message}"
        else:
            message = cause.error_message or message
        if definition := launch_pickle.definitions.get(cause.src):
            place = Place(definition.file, definition.line + getattr(cause.node, "lineno", 1) - 1)
    # Where a later pass fails, the exception says only that, and the reason is in the log.
    if not isinstance(error, CompilationError) and (
        logged := re.search(r"^(.+?):(\d+):\d+: error: (.*)", log, re.MULTILINE)
    ):
        place, message = Place(logged[1], int(logged[2])), logged[3]
    if wrapped := re.fullmatch(r"\w+\((['\"])(.*)\1\)", message, re.DOTALL):  # an error's repr
        message = wrapped[2].replace("\\n", " ").replace("\\'", "'")
    return Finding("fault", "compiler", place, places.sentence(message), links.for_error(message))
