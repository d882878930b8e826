"""Files that end in an error on purpose: requiring the error, and keeping its message."""

import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import triton

from triton_measured.records.schema import CAUGHT, Level
from triton_measured.tritons import environment
from triton_measured.verify.accuracy import Mismatch
from triton_measured.verify.loading import run_as_script
from triton_measured.vocabulary import Raises, Snippet

TIME_OUT_S = 120
_FRAMES = re.compile(r"^Traceback \(most recent call last\):\n(?:  .*\n)*", re.MULTILINE)
_FOLDERS = re.compile(r"(?<![\w/:.])/(?:[^\s/'\"()]+/)+")
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]+")


def expected_error(spec: Snippet, level: Level) -> Raises | None:
    """What the spec says of this level on the Triton that is running."""
    here = (r for r in spec.raises if triton.__version__.startswith(tuple(r.triton)))
    return next((raises for raises in here if level in raises.levels), None)


def require_from_call(raises: Raises, call: Callable[[], object]) -> str:
    return _require(raises, _message_from(call))


def require_from_script(raises: Raises, file: Path, level: Level) -> str:
    if raises.alone:
        return _require(raises, _message_from_process(file, level))
    return require_from_call(raises, partial(run_as_script, file))


def describe(error: BaseException) -> str:
    """What Python prints for the error and its causes, less the frames, folders and addresses."""
    text = _FRAMES.sub("", "".join(traceback.format_exception(error)))
    return _ADDRESS.sub("…", _FOLDERS.sub("", text)).strip()


def _require(raises: Raises, message: str) -> str:
    if not message:
        raise Mismatch(f"it should raise {raises.pattern!r}, but raised nothing")
    if not re.search(raises.pattern, message):
        raise Mismatch(f"it should raise {raises.pattern!r}, but: {message}")
    return f"{CAUGHT}{message}"


def _message_from(call: Callable[[], object]) -> str:
    try:
        call()
    except Exception as error:
        return describe(error)
    return ""


def _message_from_process(file: Path, level: Level) -> str:
    variables = environment(None, interpret=level == "interpreted")
    if level != "gpu":
        variables |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "message.txt")
        command = [sys.executable, "-m", __name__, str(file.resolve()), str(report)]
        child = subprocess.run(command, env=variables, capture_output=True, timeout=TIME_OUT_S)
        if report.exists():
            return report.read_text(encoding="utf-8")
    if child.returncode < 0:
        return signal.strsignal(-child.returncode) or f"Signal {-child.returncode}"
    raise Mismatch(f"its process ended early: {child.stderr.decode(errors='replace')[-1000:]}")


def _report(file: str, report: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no core file behind
    Path(report).write_text(_message_from(partial(run_as_script, Path(file))), encoding="utf-8")
    os._exit(0)  # after an illegal access, releasing the GPU's objects raises again


if __name__ == "__main__":
    _report(*sys.argv[1:])
