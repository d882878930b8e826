"""Why PyTorch finds no GPU. A driver that is too old looks just like a missing card."""

import os
import subprocess

import torch

OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version, from NVIDIA's compatibility guide


def why_no_gpu() -> str:
    """The likely cause when `torch.cuda.is_available()` is false, as a clause with no full stop."""
    if torch.version.hip:
        return "this PyTorch is built for AMD cards, and finds none"
    if not torch.version.cuda:
        return "this PyTorch is built for the CPU only"
    driver = nvidia_driver()
    if driver is None:
        return "`nvidia-smi` finds no card with a working driver"
    needed = OLDEST_DRIVER.get(torch.version.cuda.split(".")[0], 0)
    if int(driver.split(".")[0]) < needed:
        return (
            f"NVIDIA driver {driver} is too old for this PyTorch, whose CUDA {torch.version.cuda} "
            f"needs {needed} or later (update the driver, or install a PyTorch for an older CUDA: "
            "see Getting started)"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which may be hiding the card"
    return f"this PyTorch, for CUDA {torch.version.cuda}, finds none through NVIDIA driver {driver}"


def nvidia_driver() -> str | None:
    """The driver's version, such as 580.178.04, or None if `nvidia-smi` gives none."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        version = subprocess.check_output(query, text=True, timeout=30).split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None
    return version if version.split(".")[0].isdecimal() else None
