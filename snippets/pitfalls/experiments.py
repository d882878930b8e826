"""Tables that are measured on the GPU, beyond the timed cases."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import torch
import triton

from triton_measured.spec import (
    Experiment,
    Row,
)

SANITIZER_SECONDS = 12
SANITIZED = (
    "import torch; from missing_mask import add; "
    "x = torch.ones(6).cuda(); add(x, x); torch.cuda.synchronize()"
)


def sanitizer_report(folder: Path, caching: bool) -> str:
    """What compute-sanitizer says of an overrun of 8 bytes, without paths and addresses."""
    if not shutil.which("compute-sanitizer"):
        return "compute-sanitizer is not installed"
    options = ["--print-limit", "1", "--show-backtrace", "no", "--report-api-errors", "no"]
    with subprocess.Popen(
        ["compute-sanitizer", *options, sys.executable, "-B", "-c", SANITIZED],
        cwd=folder,
        env=os.environ | ({} if caching else {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        try:
            printed, _ = child.communicate(timeout=SANITIZER_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            return f"compute-sanitizer did not finish in {SANITIZER_SECONDS} s"
    report = "\n".join(line for line in printed.splitlines() if line.startswith("====="))
    report = re.sub(r"0x[0-9a-f]+", "0x…", re.sub(r"(?<!\w)/\S*/", "", report))
    return report or "compute-sanitizer printed nothing"


def under_the_sanitizer(module: ModuleType) -> list[Row]:
    folder = Path(str(module.__file__)).parent
    with ThreadPoolExecutor() as pool:
        on, off = pool.map(lambda caching: sanitizer_report(folder, caching), (True, False))
    return [{"Caching": "on", "Report": on}, {"Caching": "off", "Report": off}]


def new_lengths(module: ModuleType) -> list[Row]:
    """Wall-clock time of the first call with each length, after one call to warm up."""
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as empty, triton.knobs.cache.scope():
        triton.knobs.cache.dir = empty
        for length in range(1000, 1004):
            x = torch.ones(length, dtype=torch.float16, device="cuda")
            torch.cuda.synchronize()
            start = time.perf_counter()
            module.double(x)
            torch.cuda.synchronize()
            rows.append({"Length": length, "ms": round((time.perf_counter() - start) * 1e3, 3)})
    return rows[1:]


sanitizer_table = Experiment("missing_mask.py", "sanitizer", under_the_sanitizer)
recompiles_lengths = Experiment("recompiles.py", "lengths", new_lengths)
double_fixed_lengths = Experiment("double_fixed.py", "lengths", new_lengths)
