"""What a script asks of Triton about its GPU: the driver's answers, timers and `warmup`."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import triton.testing
from triton.backends.compiler import GPUTarget
from triton.runtime import driver, interpreter

from triton_measured.browser import notes
from triton_measured.browser.torch import MODULES
from triton_measured.browser.torch.devices import GPU, PROPERTIES


def _untimed(note: str) -> Callable[..., Any]:
    def do_bench(
        fn: Callable[[], object], *_: object, quantiles: Sequence[float] = (), **__: object
    ) -> Any:
        fn()
        notes.add(note)
        return [math.nan] * len(quantiles) if quantiles and len(quantiles) > 1 else math.nan

    return do_bench


def _skipped(*_: object, **__: object) -> None:
    notes.add(notes.NO_TIMES)


class _Uncompiled:
    """What `warmup` returns. Scripts divide by its counts to size a grid, so they are not 0."""

    n_regs, n_spills, metadata = 32, 0, SimpleNamespace(shared=1024)

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        notes.add(notes.NOT_COMPILED)

    def _init_handles(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the page compiles nothing, so a kernel has no {name}")

    def __getitem__(self, grid: Any) -> Any:
        return self._kernel[grid]


_LIMITS = {
    "multiprocessor_count": PROPERTIES.multi_processor_count,
    "max_num_regs": PROPERTIES.regs_per_multiprocessor,
    "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
    "warpSize": PROPERTIES.warp_size,
}
_DRIVER = SimpleNamespace(
    get_active_torch_device=lambda: GPU,
    get_current_device=lambda: GPU.index,
    get_current_target=lambda: GPUTarget(
        "cuda", 10 * PROPERTIES.major + PROPERTIES.minor, PROPERTIES.warp_size
    ),
    get_device_interface=lambda: MODULES["torch.cuda"],
    get_benchmarker=lambda: _untimed(notes.AUTOTUNED),  # no NaN is less than the first
    utils=SimpleNamespace(get_device_properties=lambda device: dict(_LIMITS)),
)


@contextlib.contextmanager
def pretended() -> Iterator[None]:
    do_bench = _untimed(notes.NO_TIMES)
    with (
        mock.patch.object(driver, "_active", _DRIVER),
        mock.patch.multiple(triton.testing, do_bench=do_bench, do_bench_cudagraph=do_bench),
        mock.patch.object(triton.testing.Mark, "run", _skipped),
        mock.patch.object(
            interpreter.InterpretedFunction, "warmup", lambda kernel, *_, **__: _Uncompiled(kernel)
        ),
    ):
        yield
