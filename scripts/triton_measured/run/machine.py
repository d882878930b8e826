"""Describing the GPU and the libraries, and nothing that would identify the machine."""

import importlib.metadata
import os
import platform

import torch
import triton

from triton_measured.records.errors import ProjectError
from triton_measured.records.schema import Environment
from triton_measured.run.no_gpu import nvidia_driver, why_no_gpu

OLDEST_NVIDIA_MAJOR = 8  # Triton supports compute capability 8.0 and later
GIB_FOR_EACH_WORKER = 5


def describe() -> tuple[Environment, int]:
    """The machine, and how many processes can share it."""
    require_gpu()
    libraries = {
        "triton": triton.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
    }
    for rival in ("liger-kernel", "fla-core", "transformers"):
        for installed in importlib.metadata.distributions(name=rival):
            libraries.setdefault(rival, installed.version)
    gib: int = torch.cuda.get_device_properties(0).total_memory // 2**30
    workers = max(min(len(os.sched_getaffinity(0)), gib // GIB_FOR_EACH_WORKER), 1)
    return Environment("gpu", libraries, torch.cuda.get_device_name(), nvidia_driver()), workers


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise ProjectError(
            f"no GPU found: {why_no_gpu()}. Nothing was measured and nothing was written. "
            "`triton-measured verify` checks the kernels without one"
        )
    major, minor = torch.cuda.get_device_capability()
    if major < OLDEST_NVIDIA_MAJOR:
        raise ProjectError(
            f"Triton needs compute capability {OLDEST_NVIDIA_MAJOR}.0 or later, and "
            f"{torch.cuda.get_device_name()} has {major}.{minor}; nothing was written"
        )
