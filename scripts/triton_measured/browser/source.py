"""Running the reader's code as a file, and tracing an error back to its line."""

import linecache
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from triton_measured.browser.interpreter import unwrapped
from triton_measured.browser.refusals import Refused
from triton_measured.browser.torch.calls import Missing
from triton_measured.trace.tracer import TooLarge

FILE = "kernel.py"  # in the run's own folder. Triton reads a kernel's text from its file.
LONGEST_MESSAGE = 2000


def load(code: str, name: str = "__main__") -> ModuleType:
    """Run the code as a new module."""
    path = Path(FILE).resolve()
    path.write_text(code, encoding="utf-8", errors="replace")
    linecache.clearcache()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def is_the_readers(file: str) -> bool:
    return file == FILE or file.endswith(f"/{FILE}")


def describe(error: BaseException) -> dict[str, Any]:
    """An error for the page: its message, the reader's line if there is one, and any advice."""
    layers = unwrapped(error)
    cause = _as_missing(layers[-1])
    lines = [
        number
        for raised in layers
        for frame, number in traceback.walk_tb(raised.__traceback__)
        if is_the_readers(frame.f_code.co_filename)
    ]
    words = str(cause)
    if isinstance(cause, SyntaxError) and is_the_readers(cause.filename or ""):
        lines, words = [cause.lineno or 1], cause.msg
    if not isinstance(cause, Refused | TooLarge | Missing):
        kind = "MemoryError" if isinstance(cause, MemoryError) else type(cause).__name__
        words = f"{kind}: {words}" if words else kind
    return {
        "message": words[:LONGEST_MESSAGE],
        "line": lines[-1] if lines else None,
        "advice": _advice(cause),
    }


def _as_missing(error: BaseException) -> BaseException:
    """An import of something that the stand-in for torch lacks is like any other use of it."""
    if not (isinstance(error, ImportError) and f"{error.name}.".startswith("torch.")):
        return error
    imported = re.match(r"cannot import name '(\w+)'", str(error))
    return Missing(f"{error.name}.{imported[1]}" if imported else str(error.name))


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        if (error.name or "").startswith("triton."):
            return "The page has Triton's language and interpreter, and not its GPU back ends."
        return "The page has Triton, NumPy and a stand-in for torch, and can install nothing."
    if "'function' object is not subscriptable" in str(error):
        return "If that function is a kernel, put @triton.jit on the line above its def."
    if "cannot convert None" in str(error):
        return "Something on this line is None. Does a function that it calls lack a return?"
    too_big = ("array is too big", "Maximum allowed", "index-sized integer")
    if isinstance(error, MemoryError) or any(words in str(error) for words in too_big):
        return "That needs more memory than the page allows. Use smaller tensors."
    return " ".join(map(str, getattr(error, "__notes__", [])))[:LONGEST_MESSAGE]
