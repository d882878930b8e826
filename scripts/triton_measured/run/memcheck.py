"""Running one topic's files to copy under compute-sanitizer's memcheck, and reading its report."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from triton_measured.pool import Lost
from triton_measured.records.errors import ProjectError
from triton_measured.records.schema import CAUGHT, Check

CONTROL_KERNEL = "control_kernel"
OPTIONS = (
    *("--tool", "memcheck", "--print-limit", "10", "--show-backtrace", "no"),
    *("--report-api-errors", "no"),  # libraries probe the driver with calls that may fail
    *("--padding", "1024"),  # or an overrun could land in the next allocation
    *("--launch-timeout", "300", "--max-connections", "100"),  # many start at once
)
_ERROR = re.compile(r"^=+ (\S.*)\n=+ +at (.+)$", re.MULTILINE)


def find_sanitizer() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    if found := shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path=toolkit
    ):
        return found
    raise ProjectError("--memcheck needs compute-sanitizer, from the CUDA toolkit, on PATH")


def sanitizer_version() -> str:
    printed = subprocess.run([find_sanitizer(), "--version"], capture_output=True, text=True).stdout
    found = re.search(r"Version (\S+)", printed)
    return found[1] if found else "unknown"


def memcheck(
    root: Path, topic: str, deadline: float, variables: dict[str, str]
) -> dict[str, list[Check]]:
    """Each file's checks, by its path. Raises `Lost` if the run proves nothing."""
    if time.monotonic() >= deadline:
        raise Lost("the job ran out of time before this")
    with tempfile.TemporaryDirectory() as scratch:
        log, report, errors = (Path(scratch, name) for name in ("log", "report", "errors"))
        log.touch()
        program = [sys.executable, "-m", "triton_measured.verify.memcheck_cases", str(root), topic]
        with report.open("wb") as stdout, errors.open("wb") as stderr:
            child = subprocess.Popen(
                [find_sanitizer(), *OPTIONS, *program, str(log)],
                # With its cache on, PyTorch carves tensors out of one large allocation.
                env=variables | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            child.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            lines = log.read_text(encoding="utf-8").splitlines() or ["its start"]
            raise Lost(f"it ran out of time at {lines[-1]}") from None
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        return judge(*(f.read_text("utf-8", errors="replace") for f in (log, report, errors)))


def judge(log: str, report: str, stderr: str) -> dict[str, list[Check]]:
    """A run counts only if every case ran, and memcheck flagged the control and nothing else."""
    notes = [json.loads(line) for line in log.splitlines()]
    errors = [(what, _without_addresses(where)) for what, where in _ERROR.findall(report)]
    faults = [f"{what} at {where}" for what, where in errors if CONTROL_KERNEL not in where]
    state, path, case = notes[-1] if notes else ("", "", "")
    if faults and state == "started":
        return {path: [Check("gpu", case, "failed", faults[0])]}

    printed = f"memcheck printed:\n{report[:1500]}\nPython printed:\n{stderr[-1500:]}"
    if faults:
        raise Lost(f"{faults[0]}\n{printed}")
    if state != "control":
        raise Lost(f"the run stopped at {case or 'its start'}\n{printed}")
    if "Internal Sanitizer Error" in report:
        raise Lost(f"memcheck could not watch every kernel\n{printed}")
    if not any(what.startswith("Invalid __global__ read") for what, _ in errors):
        raise Lost(f"memcheck missed the control's fault, so its silence means nothing\n{printed}")

    checks: dict[str, list[Check]] = defaultdict(list)
    for state, path, case in notes:
        if state == "ran":
            checks[path].append(Check("gpu", case, "passed"))
        elif state == "too large":
            checks[path].append(Check("gpu", case, "skipped", "too large for memcheck"))
    control = Check("gpu", "the control", "passed", CAUGHT + errors[0][0])
    return {path: [*found, control] for path, found in checks.items()}


def _without_addresses(place: str) -> str:
    return re.sub(r"\+?0x[0-9a-f]+|(?<!\w)/\S*/", "", place).strip()
