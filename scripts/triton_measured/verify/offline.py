"""Compiling for a GPU that is not there, with a stand-in for Triton's driver.

Use it in a process of its own: the replacement is permanent, and the interpreter must be off.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from triton_measured.verify.targets import MAX_THREADS, TARGETS, Target

__all__ = ["TARGETS", "AbsentDriver", "Target", "compiling_for"]


@dataclass(frozen=True)
class AbsentDriver:
    """The three questions that Triton asks its driver before it compiles."""

    target: Target

    def get_current_target(self) -> GPUTarget:
        if self.target.is_amd:
            return GPUTarget("hip", self.target.name, self.target.warp_size)
        return GPUTarget("cuda", int(self.target.name.removeprefix("sm_")), self.target.warp_size)

    def get_current_device(self) -> str:
        return self.target.name  # Triton keeps compiled kernels apart by this key

    def get_current_stream(self, device: str) -> int:
        return 0


@contextlib.contextmanager
def compiling_for(target: Target, enforce_limits: bool = True) -> Iterator[list[Any]]:
    """Turn each launch into a compilation, and collect the compiled kernels.

    CPU tensors pass for tensors on the target's card, so a launcher takes the path that it would
    take there, and Triton sees the real alignments and divisibilities. Nothing is computed.
    """
    triton.runtime.driver.set_active(AbsentDriver(target))
    kernels: list[Any] = []
    real = JITFunction.run

    def compile_only(function: Any, *arguments: Any, **options: Any) -> Any:
        kernel = real(function, *arguments, **options | {"warmup": True})
        if enforce_limits:
            _check_limits(kernel, target)
        kernels.append(kernel)
        return kernel

    properties = SimpleNamespace(
        major=target.capability[0],
        minor=target.capability[1],
        multi_processor_count=target.multiprocessors,
        shared_memory_per_block_optin=target.shared_bytes,
        warp_size=target.warp_size,
    )
    with (
        mock.patch.object(JITFunction, "run", compile_only),
        mock.patch.object(CompiledKernel, "__getitem__"),  # a launcher may keep one, and launch it
        mock.patch.object(torch.Tensor, "is_cuda", True),
        mock.patch.object(torch.cuda, "get_device_properties", return_value=properties),
        mock.patch.object(torch.cuda, "current_device", return_value=0),
        mock.patch.object(torch.version, "hip", "7.0" if target.is_amd else None),
    ):
        yield kernels


def _check_limits(kernel: Any, target: Target) -> None:
    """Triton checks these only when it loads a kernel onto a card."""
    if kernel.metadata.shared > target.shared_bytes:
        raise OutOfResources(kernel.metadata.shared, target.shared_bytes, "shared memory")
    threads = kernel.metadata.num_warps * target.warp_size
    if threads > MAX_THREADS:
        raise OutOfResources(threads, MAX_THREADS, "threads")
