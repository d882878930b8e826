"""Finding the reader's own line in a stack or an exception."""

import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType

import numpy
import torch
import triton

import triton_measured
from triton_measured.check.findings import Place

_LIBRARIES = [
    Path(str(module.__file__)).parent for module in (numpy, torch, triton, triton_measured)
]
_LIBRARIES += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


@cache
def is_library(file: str) -> bool:
    return file.startswith("<frozen") or any(map(Path(file).is_relative_to, _LIBRARIES))


def causes(error: BaseException) -> list[BaseException]:
    """The error, then the one that it was raised from, and so on."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return chain


def of_error(errors: list[BaseException], script: str) -> Place:
    return _innermost((f for e in errors for f in traceback.walk_tb(e.__traceback__)), script)


def of_stack(frame: FrameType | None, script: str) -> Place:
    return _innermost(reversed(list(traceback.walk_stack(frame))), script)


def _innermost(frames: Iterable[tuple[FrameType, int]], script: str) -> Place:
    place = Place(script, 0)
    for frame, line in frames:
        file = frame.f_code.co_filename
        if file == script or (line and Path(file).is_file() and not is_library(file)):
            place = Place(file, line or 0)
    return place


def summary(error: BaseException) -> str:
    """The error's type and message as one sentence."""
    text = " ".join(str(error).split())
    return sentence(f"{type(error).__name__}: {text}" if text else type(error).__name__)


def sentence(text: str) -> str:
    text = " ".join(text.split())
    text = text if len(text) <= 400 else text[:400] + "…"
    return text if text.endswith((".", "?", "!", "…")) else text + "."
