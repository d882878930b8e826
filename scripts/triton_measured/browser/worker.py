"""The worker's one way into Python.

A request names its entry point as `entry`, "module:function". That function takes the reader's code
and the request, and returns a dictionary for the page. `output` is added to it here, and `error` if
the function raises. docs/assets/runner.js lists the fields that the page shows.
"""

import contextlib
import io
import json
import pkgutil
from collections.abc import Callable
from typing import Any

from triton_measured.browser import gpu, interpreter, progress, source
from triton_measured.browser.isolation import isolated
from triton_measured.browser.refusals import Refused

PLAIN_RUN = "triton_measured.browser.running:run"
MOST_OUTPUT = 20_000  # characters


class _Output(io.StringIO):
    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__()
        self.show = show

    def write(self, text: str) -> int:
        room = MOST_OUTPUT - self.tell()
        if kept := text[:room]:
            super().write(kept)
            self.show(kept)
        if len(text) > room:
            raise Refused(f"The run was stopped after printing {MOST_OUTPUT:,} characters.")
        return len(text)

    def close(self) -> None:
        """What was printed is still wanted."""


def handle(
    code: str,
    request_json: str = "{}",
    show: Callable[[str], object] = len,
    show_line: Callable[[int], object] | None = None,
) -> str:
    """The result as JSON. A run that is stopped leaves only what `show` and `show_line` got."""
    request = json.loads(request_json)
    entry = pkgutil.resolve_name(request.get("entry", PLAIN_RUN))
    output = _Output(show)
    result: dict[str, Any]
    with (
        isolated(),
        interpreter.adapted(),
        gpu.pretended(),
        progress.reported(show_line) if show_line else contextlib.nullcontext(),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            result = entry(code, request)
        except BaseException as error:
            result = {"error": source.describe(error)}
    return json.dumps({"error": None, **result, "output": output.getvalue()}, allow_nan=False)
