"""`triton-measured verify`: the checks, on the reader's own machine. It writes nothing."""

from collections import Counter

import torch

from triton_measured.records.project import Project, Topic
from triton_measured.records.schema import Level
from triton_measured.run.levels import run_level
from triton_measured.run.machine import OLDEST_NVIDIA_MAJOR
from triton_measured.run.no_gpu import why_no_gpu


def verify(project: Project, topics: list[Topic]) -> int:
    levels: list[Level]
    if torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= OLDEST_NVIDIA_MAJOR:
        levels = ["gpu"]
        print(f"Checking on {torch.cuda.get_device_name()}.")
    else:
        levels = ["interpreted", "compiled"]
        cause = "it is too old for Triton" if torch.cuda.is_available() else why_no_gpu()
        print(f"No supported GPU found: {cause}. Interpreting on the CPU, and compiling offline.")

    failed = False
    for topic in topics:
        for level in levels:
            for path, evidence in run_level(project, topic, level)[1].items():
                counts = Counter(check.outcome for check in evidence.checks)
                summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
                print(f"{path}, {level}: {summary}", flush=True)
                for check in evidence.checks:
                    if check.outcome in ("failed", "skipped"):
                        print(f"  {check.outcome}: {check.name}: {check.detail}")
                failed |= counts["failed"] > 0
    return int(failed)
