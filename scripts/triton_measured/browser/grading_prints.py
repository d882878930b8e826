"""Collecting what the reader prints in one case, with the line and program that printed it."""

import inspect
import io
import operator

import triton.language as tl

from triton_measured.browser.source import is_the_readers
from triton_measured.trace.accesses import Launch

MOST = 8000  # characters. The rest is dropped, so that printing cannot fail a right answer.


class Prints(io.StringIO):
    def __init__(self, launches: list[Launch]) -> None:
        super().__init__()
        self._launches = launches
        self._at_line_start = True

    def write(self, text: str) -> int:
        if text and self.tell() <= MOST:
            label = self._label() if self._at_line_start else ""
            if "\n" in text.strip():  # a tile, whose rows should stay in line
                super().write(f"{label}\n{text[:MOST]}")
            else:
                super().write(label + text[:MOST])
            self._at_line_start = text.endswith("\n")
        return len(text)

    def text(self) -> str:
        printed = self.getvalue()
        return printed if len(printed) <= MOST else f"{printed[:MOST]}\n… and more, not shown.\n"

    def _label(self) -> str:
        frame = inspect.currentframe()
        while frame and not is_the_readers(frame.f_code.co_filename):
            frame = frame.f_back
        if frame is None:
            return ""
        running = [x for x in self._launches[-1:] if x.grid and not x.finished]
        ids = [operator.index(tl.program_id(axis)) for x in running for axis in range(len(x.grid))]
        program = f", program {tuple(ids) if ids[1:] else ids[0]}" if ids else ""
        return f"Line {frame.f_lineno}{program}: "
