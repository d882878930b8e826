"""Triton's side of the pretend card: its driver, its benchmarks, and what a launch returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.testing
from triton.runtime import _allocation

from triton_measured.check.calls import Call
from triton_measured.check.findings import Details
from triton_measured.check.pretend_card import DEVICE, PretendCard
from triton_measured.verify.offline import AbsentDriver

_FOR_THE_REPORT = "show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision"


def install(card: PretendCard) -> None:
    def do_bench(run: Callable[[], object], *settings: Any, **options: Any) -> Any:
        card.note(benchmark=True)
        run()
        in_order = (setting for setting in settings if isinstance(setting, list | tuple))
        if len(quantiles := options.get("quantiles", next(in_order, None)) or ()) > 1:
            return [math.nan] * len(quantiles)
        return [math.nan] if options.get("return_mode") == "all" else math.nan

    def report(mark: Any, *_: object, **options: Any) -> None:
        """Each line's first point, with no table, plot or file."""
        card.note(benchmark=True)
        for name in _FOR_THE_REPORT:
            options.pop(name, None)
        plots = mark.benchmarks
        for plot in plots if isinstance(plots, Sequence) else [plots]:
            first = next(iter(plot.x_vals))
            point = first if isinstance(first, list | tuple) else [first] * len(plot.x_names)
            for line in plot.line_vals:
                at = dict(zip(plot.x_names, point, strict=True)) | {plot.line_arg: line}
                mark.fn(**at, **plot.args, **options)

    for name in dir(triton.testing):
        if name.startswith("do_bench"):
            setattr(triton.testing, name, do_bench)
    triton.testing.Mark.run = report
    triton.runtime.driver.set_active(_Driver(card.target, card))


def has_allocator() -> bool:
    return not isinstance(_allocation._allocator.get(), _allocation.NullAllocator)


@dataclass(frozen=True)
class _Driver(AbsentDriver):
    card: PretendCard

    @property
    def utils(self) -> "_Driver":
        return self

    def get_current_target(self) -> Any:
        self.card.note(model=True)
        return super().get_current_target()

    def get_current_device(self) -> Any:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return DEVICE

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self.card.capability()

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_device_properties(self, device: object = None) -> dict[str, float]:
        known = self.card.properties()
        return {
            "max_num_regs": known.regs_per_multiprocessor,
            "max_shared_mem": known.shared_memory_per_block_optin,
            "max_threads_per_sm": known.max_threads_per_multi_processor,
            "multiprocessor_count": known.multi_processor_count,
            "warpSize": known.warp_size,
            **dict.fromkeys(["sm_clock_rate", "mem_clock_rate", "mem_bus_width"], math.nan),
        }


class CompiledKernel:
    """What a launch or `warmup` returns. It is compiled only if the script asks about it."""

    def __init__(
        self, call: Call, launch: Callable[[Call, Any], object], build: Callable[[Call], Details]
    ) -> None:
        self._call, self._launch, self._build = call, launch, build

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def run(*arguments: Any, stream: object = None) -> None:
            given = self._call.kernel.arg_names[: len(arguments)]
            options = {n: v for n, v in self._call.options.items() if n not in given}
            self._launch(replace(self._call, arguments=arguments, options=options), grid)

        return run

    def __getattr__(self, name: str) -> Any:
        if name not in Details._fields:
            raise AttributeError(f"with no GPU, a compiled kernel has no {name!r}")
        value = getattr(self._details, name)
        return SimpleNamespace(**value) if name == "metadata" else value

    def _init_handles(self) -> None:
        """On a GPU this loads it, and fills in the count of registers."""

    @cached_property
    def _details(self) -> Details:
        return self._build(self._call)
