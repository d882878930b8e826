"""Telling the page which line is running, since a worker that is busy cannot be asked."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from triton_measured.browser.source import is_the_readers

PAUSE_S = 0.05  # between reports of lines that have run before


@contextlib.contextmanager
def reported(show_line: Callable[[int], object]) -> Iterator[None]:
    """A line is always reported when it first runs, in case it never ends."""
    monitoring = vars(sys)["monitoring"]  # from Python 3.12, which the page has
    tool, now = monitoring.PROFILER_ID, time.monotonic
    seen: set[int] = set()
    due = 0.0

    def on_line(code: CodeType, line: int) -> Any:
        nonlocal due
        if not is_the_readers(code.co_filename):
            return monitoring.DISABLE  # so that a library's lines cost nothing from now on
        if line not in seen or now() > due:
            seen.add(line)
            due = now() + PAUSE_S
            show_line(line)
        return None

    monitoring.use_tool_id(tool, "the page")
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.set_events(tool, monitoring.events.LINE)
    try:
        yield
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)
