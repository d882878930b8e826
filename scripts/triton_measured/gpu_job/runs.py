"""Running one file of tests/gpu on one topic, in a process of its own with a time-out.

The job starts dozens of processes, and importing torch and its compiler takes each of them as long
as its checks do. So one server imports them, and every process is forked from it.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from triton_measured.evidence.project import Project, Topic
from triton_measured.verify.processes import environment, send_output_to

TIME_OUT_S = 480
NO_TESTS = 5  # pytest's exit status for a shard that drew none
PRELOADED = [
    "pytest",
    "torch._inductor.compile_fx",
    "liger_kernel.transformers.functional",
    "triton_measured.gpu_job.preload",
]


def start_server() -> None:
    """Call this before importing torch, and the two imports overlap."""
    os.environ.update(
        environment(None, interpret=False),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        PYTORCH_NVML_BASED_CUDA_CHECK="1",  # lets an import ask for a GPU without starting CUDA
        TORCHINDUCTOR_COMPILE_THREADS="1",  # the job already runs a process on each core
    )
    # A module that is not installed is passed over: `triton-measured measure` needs no pytest.
    multiprocessing.set_forkserver_preload(PRELOADED)
    multiprocessing.forkserver.ensure_running()


@dataclass(frozen=True)
class Run:
    project: Project
    topic: Topic
    test_file: str
    findings: Path
    options: tuple[str, ...] = ()

    def execute(self) -> str | None:
        """Returns None if every test passed, or else the end of what pytest printed."""
        arguments = [
            f"tests/gpu/{self.test_file}",
            *("-q", "--tb=short", "--maxfail=5", "--disable-warnings", "-p", "no:cacheprovider"),
            *("-p", "pytest_benchmark.plugin", "--benchmark-columns=median,iqr,rounds"),
            *(f"--topic={self.topic.name}", f"--findings={self.findings}", *self.options),
        ]
        log = Path(f"{self.findings}.log")
        log.touch()
        child = multiprocessing.get_context("forkserver").Process(
            target=_run_pytest, args=(self.project.root, arguments, log)
        )
        child.start()
        child.join(TIME_OUT_S)
        if child.exitcode is None:
            child.kill()
            child.join()
            return f"{self.test_file} did not finish in {TIME_OUT_S} s"
        printed = log.read_text(encoding="utf-8", errors="replace")
        if child.exitcode in (0, NO_TESTS):
            print(f"{self.topic.name}, {self.test_file}: {printed.splitlines()[-1]}", flush=True)
            return None
        print(f"{self.topic.name}, {self.test_file}:\n{printed}", flush=True)
        return f"pytest ended with status {child.exitcode}: {printed[-1500:]}"


def _run_pytest(root: Path, arguments: list[str], log: Path) -> None:
    import pytest

    os.chdir(root)
    send_output_to(log)
    sys.exit(int(pytest.main(arguments)))
