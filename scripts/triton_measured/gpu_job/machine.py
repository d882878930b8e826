"""Describing the GPU and the libraries, and nothing that would identify the machine."""

import importlib.metadata
import platform
import subprocess

import torch
import triton

from triton_measured.evidence.schema import Environment, card_slug


def describe_environment() -> Environment:
    gpu = torch.cuda.get_device_name()
    libraries = {
        "triton": triton.__version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
    }
    for rival in ("liger-kernel", "transformers"):
        for installed in importlib.metadata.distributions(name=rival):
            libraries.setdefault(rival, installed.version)
    major, minor, *_ = triton.__version__.split(".")
    return Environment(f"{card_slug(gpu)}-triton-{major}.{minor}", libraries, gpu, _driver())


def _driver() -> str | None:
    try:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=30).split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None
