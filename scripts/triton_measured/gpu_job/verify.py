"""`triton-measured verify`: the checks, on the reader's own machine. It writes nothing."""

from collections import Counter

import torch

from triton_measured.evidence.project import Project, Topic
from triton_measured.evidence.schema import Level
from triton_measured.gpu_job.levels import run_level
from triton_measured.gpu_job.machine import OLDEST_NVIDIA_MAJOR


def verify(project: Project, topics: list[Topic]) -> int:
    levels: list[Level]
    if torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= OLDEST_NVIDIA_MAJOR:
        levels = ["gpu"]
        print(f"Checking on {torch.cuda.get_device_name()}.")
    else:
        levels = ["interpreted", "compiled"]
        print("No supported GPU found: interpreting on the CPU, and compiling offline.")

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
