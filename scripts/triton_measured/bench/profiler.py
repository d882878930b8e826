"""Reading the GPU's hardware counters with Nsight Compute, `ncu`."""

import csv
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from triton_measured.verify.accuracy import Skipped

TIME_OUT_S = 120
DURATION_NS = "gpu__time_duration.sum"

Counters = dict[str, float]


class NoCounters(Skipped):
    """`ncu` is missing, or this machine does not let it read the counters."""


def profile(script: str, folder: Path, metrics: Iterable[str]) -> list[Counters]:
    """The metrics and duration of each launch after the script's `torch.cuda.profiler.start()`.

    ncu repeats a launch as often as the metrics need, and we leave the clocks as they are.
    """
    if not shutil.which("ncu"):
        raise NoCounters("ncu is not installed")
    command = [
        *("ncu", "--csv", "--print-units", "base", "--clock-control", "none"),
        *("--profile-from-start", "off", "--metrics", ",".join([DURATION_NS, *metrics])),
        *(sys.executable, "-B", "-c", script),
    ]
    child = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=TIME_OUT_S)
    if "ERR_NVGPUCTRPERM" in child.stdout or "LibraryNotLoaded" in child.stdout:
        raise NoCounters("ncu may not read this GPU's counters")
    if child.returncode:
        raise RuntimeError(f"ncu failed: {child.stdout[-500:]}{child.stderr[-1000:]}")
    return parse(child.stdout)


def parse(printed: str) -> list[Counters]:
    """ncu prints a line of CSV for each metric of each launch, among its own messages."""
    launches: dict[str, Counters] = defaultdict(dict)
    for row in csv.DictReader(line for line in printed.splitlines() if line.startswith('"')):
        name, value = row["Metric Name"], row["Metric Value"]
        if value == "n/a":
            raise ValueError(f"ncu has no metric {name} on this GPU")
        launches[row["ID"]][name] = float(value.replace(",", ""))
    return list(launches.values())
