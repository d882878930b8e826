"""Running the page's bundle without a browser, on a Python that can see nothing else but NumPy."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.runtime import bundle

TIME_OUT_S = 600

_HANDLE_ALL = """
import json, sys
from triton_measured.browser.worker import handle

for code, request in json.load(sys.stdin):
    print(handle(code, json.dumps(request)))
"""


def run_python(project: Project, script: str, stdin: str = "", seconds: int = TIME_OUT_S) -> str:
    """What the script printed. Kernels can be launched inside `browser.interpreter.adapted()`."""
    numpy = find_spec("numpy")
    if numpy is None or numpy.origin is None:
        raise ProjectError("running the page's Python here needs NumPy")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        members = bundle.triton() | bundle.ours(project) | {"script.py": script.encode()}
        for member, content in members.items():
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            (folder / member).write_bytes(content)
        (folder / "numpy").symlink_to(Path(numpy.origin).parent)
        child = subprocess.run(
            [sys.executable, "-E", "-S", "-X", "utf8", folder / "script.py"],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=seconds,
        )
    if child.returncode != 0:
        raise ProjectError(f"the page's Python failed:\n{child.stderr[-3000:]}")
    return child.stdout


def run_requests(
    project: Project, requests: Sequence[tuple[str, Mapping[str, Any]]], seconds: int = TIME_OUT_S
) -> list[dict[str, Any]]:
    """What one worker would answer to each pair of code and request, in turn."""
    printed = run_python(project, _HANDLE_ALL, json.dumps(requests), seconds)
    return [json.loads(line) for line in printed.splitlines()]
