"""The interpreter's process: it runs the reader's script as `python FILE` would, and watches."""

import ast
import atexit
import contextlib
import os
import re
import resource
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType

import triton
from triton.runtime.errors import InterpreterError

from triton_measured.check import links, places, pretend_torch, pretend_triton
from triton_measured.check.cards import CARDS
from triton_measured.check.comparisons import Comparisons, with_excuses
from triton_measured.check.findings import Finding, Place
from triton_measured.check.pretend_card import PretendCard
from triton_measured.check.watch import Stop, Watch
from triton_measured.pool import report as send

_NEEDS_A_REAL_CARD = re.compile(
    r"not compiled with CUDA|No CUDA GPUs|no NVIDIA driver|'CPU' backend|with no GPU"
)


def main(script: str, arguments: list[str], seconds: int, target: str) -> None:
    def out_of_time(_: int, frame: FrameType | None) -> None:
        message = (
            f"The script was still here after {seconds} s. Look for a loop that never ends or a "
            "wait for input, use smaller tensors, or raise --timeout."
        )
        place = places.of_stack(frame, script)
        send(Finding("not checked", "too-long", place, message, links.TOO_LARGE))
        raise Stop

    _prepare(script, arguments)
    card = PretendCard(CARDS[target])
    watch = Watch(script, seconds, card)
    Comparisons(script, lambda: watch.is_faithful).install()
    pretend_torch.install(card, watch.note_graph)
    pretend_triton.install(card)
    ending: BaseException | None = None
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(seconds)
    try:
        with watch.watching():
            _run(script)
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


def _run(script: str) -> None:
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = script
    tree = with_excuses(ast.parse(Path(script).read_bytes(), script))
    exec(compile(tree, script, "exec", dont_inherit=True), vars(module))


def _without_launches(watch: Watch) -> Iterator[Finding]:
    if not watch.launches:
        message = "The script launched no kernel. Add a few lines that call yours."
        yield Finding("not checked", "script", Place(watch.script, 0), message, links.SCRIPT)


def _explain(error: BaseException, watch: Watch) -> Iterator[Finding]:
    """Why the script did not reach its end."""
    place, reason = places.of_error([error], watch.script), places.summary(error)
    if isinstance(error, InterpreterError) or "'Autotuner' object is not callable" in reason:
        message = "A kernel is launched with its grid in square brackets: kernel[grid](…)."
        yield Finding("fault", "launch", place, message, links.NO_GRID)
    elif _NEEDS_A_REAL_CARD.search(reason):
        message = f"The pretend card cannot do this, so nothing after it was checked. {reason}"
        yield Finding("not checked", "script", place, message, links.GPU_SCRIPT)
    elif isinstance(error, AssertionError) and watch.launches and watch.is_faithful:
        message = f"The script's own check failed, and ended it. {reason}"
        yield Finding("fault", "assertion", place, message, links.SCRIPT)
    else:
        excuse = "" if watch.is_faithful else " That may come of a result that was not computed."
        message = f"The script stopped here, so nothing after it was checked. {reason}{excuse}"
        yield Finding("not checked", "script", place, message, links.SCRIPT)
