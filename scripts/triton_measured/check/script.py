"""The interpreter's process: it runs the reader's script as `python FILE` would, and watches."""

import atexit
import contextlib
import os
import resource
import runpy
import signal
import sys
from collections.abc import Iterator
from types import FrameType

import triton
from triton.runtime.errors import InterpreterError

from triton_measured.check import gpu_code, links, places
from triton_measured.check.findings import Finding, Place
from triton_measured.check.watch import Stop, Watch
from triton_measured.pool import report as send


def main(script: str, arguments: list[str], seconds: int) -> None:
    def out_of_time(_: int, frame: FrameType | None) -> None:
        message = (
            f"The script was still here after {seconds} s. Look for a loop that never ends or a "
            "wait for input, use smaller tensors, or raise --timeout."
        )
        place = places.of_stack(frame, script)
        send(Finding("not checked", "too-long", place, message, links.TOO_LARGE))
        raise Stop

    _prepare(script, arguments)
    watch = Watch(script)
    ending: BaseException | None = None
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(seconds)
    try:
        with watch.watching():
            runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        is_success = isinstance(error, SystemExit) and error.code in (None, 0)
        ending = None if is_success else error
    signal.alarm(0)
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # closed, or replaced
            stream.flush()  # type: ignore[union-attr]

    if not isinstance(ending, Stop):
        for fault, level in watch.unwritten.remaining():
            watch.report(fault, level)
        for finding in _explain(ending, watch) if ending else _without_launches(watch):
            send(finding)


def _prepare(script: str, arguments: list[str]) -> None:
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    with contextlib.suppress(OSError):
        sys.stdin = open(0, closefd=False)  # noqa: SIM115 (multiprocessing took it away)
    sys.dont_write_bytecode = True  # no __pycache__ beside the script
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    atexit._clear()  # those of the process that it was forked from
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # or torch.compile would trace the tracer
    triton.knobs.runtime.interpret = True  # whatever the script does to TRITON_INTERPRET


def _without_launches(watch: Watch) -> Iterator[Finding]:
    if not watch.launches:
        yield from gpu_code.changes(watch.script)
        message = "The script launched no kernel. Add a few lines that call yours on CPU tensors."
        yield Finding("not checked", "script", Place(watch.script, 0), message, links.SCRIPT)


def _explain(error: BaseException, watch: Watch) -> Iterator[Finding]:
    """Why the script did not reach its end."""
    place, reason = places.of_error([error], watch.script), places.summary(error)
    if isinstance(error, InterpreterError) or "'Autotuner' object is not callable" in reason:
        message = "A kernel is launched with its grid in square brackets: kernel[grid](…)."
        yield Finding("fault", "launch", place, message, links.NO_GRID)
    elif gpu_code.is_about_a_gpu(str(error), place):
        found = [f for file in {watch.script, place.file} for f in gpu_code.changes(file)]
        yield from found
        message = f"This needs a GPU, and the check runs on CPU tensors. {reason}"
        yield Finding("not checked", "needs-a-gpu", place, message, links.GPU_SCRIPT)
    elif isinstance(error, AssertionError) and watch.launches and watch.is_faithful:
        message = f"The script's own check failed, and ended it. {reason}"
        yield Finding("fault", "assertion", place, message, links.SCRIPT)
    else:
        excuse = "" if watch.is_faithful else " That may come of a result that was not computed."
        message = f"The script stopped here, so nothing after it was checked. {reason}{excuse}"
        yield Finding("not checked", "script", place, message, links.SCRIPT)
