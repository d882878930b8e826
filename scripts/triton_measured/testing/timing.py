"""`benchmark`: the site's timer, ceilings and verdicts, for a reader's functions."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
import triton
from torch.utils import _pytree as pytree

from triton_measured.bench import ceilings
from triton_measured.bench.timer import peak_mib, run_timer
from triton_measured.records.clocks import CLOCKS, GPU, Clock
from triton_measured.records.ratios import Verdict, verdict, written
from triton_measured.records.schema import Ceilings
from triton_measured.run.no_gpu import why_no_gpu
from triton_measured.vocabulary import Function


@dataclass(frozen=True)
class Row:
    time_us: float  # on the GPU
    loop_us: float  # from eager Python
    peak_mib: float
    copy_share: float | None  # of the bandwidth of a plain copy
    matmul_share: float | None  # of the rate of a large bf16 product


@dataclass(frozen=True, repr=False)
class Timings:
    """A `Row` for each name. Printed, it is a table, or with no GPU one line that says why not."""

    measured: dict[str, Row] = field(default_factory=dict)
    machine: str = ""
    refusal: str = ""

    @property
    def rows(self) -> dict[str, Row]:
        if self.refusal:
            raise RuntimeError(self.refusal)
        return self.measured

    def __getitem__(self, name: str) -> Row:
        return self.rows[name]

    def verdict(self, clock: Clock = GPU) -> tuple[Verdict, float, str]:
        """For the first function: the verdict, its speed-up, and the fastest of the others."""
        (_, ours), *others = ((name, clock.time_us(row)) for name, row in self.rows.items())
        if not others:
            raise ValueError("a verdict needs two functions")
        rival, theirs = min(others, key=lambda other: other[1])
        return verdict(theirs / ours, clock.margin), theirs / ours, rival

    def __repr__(self) -> str:
        return self.refusal or "\n".join([*self._table(), "", *self._verdicts(), self.machine])

    def _table(self) -> Iterator[str]:
        columns = {
            **{c.heading: [f"{c.time_us(r):,.1f} µs" for r in self.rows.values()] for c in CLOCKS},
            "Peak memory": [f"{row.peak_mib:,.1f} MiB" for row in self.rows.values()],
            "Of a copy": [_per_cent(row.copy_share) for row in self.rows.values()],
            "Of a matmul": [_per_cent(row.matmul_share) for row in self.rows.values()],
        }
        padded = [[name.ljust(max(map(len, self.rows))) for name in ["", *self.rows]]]
        for cells in ([heading, *cells] for heading, cells in columns.items() if any(cells)):
            padded.append([cell.rjust(max(map(len, cells))) for cell in cells])
        return map("  ".join, zip(*padded, strict=True))

    def _verdicts(self) -> Iterator[str]:
        for clock in CLOCKS if len(self.rows) > 1 else ():
            outcome, ratio, rival = self.verdict(clock)
            speed = f"{written(ratio, clock.margin)} the speed of {rival}"
            yield f"{clock.heading}, {next(iter(self.rows))} has {speed}: a {outcome}."


def benchmark(
    functions: Mapping[str, Function],
    /,
    *inputs: Any,
    useful_bytes: int | None = None,
    flops: int = 0,
    **keywords: Any,
) -> Timings:
    """Time each function on `inputs` and any other keywords, in turns. Put yours first.

    useful_bytes: what one call has to read and write. By default, each tensor among the inputs
        and the first function's outputs counts once.
    flops: the arithmetic of one call, for its share of a large matrix product's rate.
    """
    if not (
        isinstance(functions, Mapping) and functions and all(map(callable, functions.values()))
    ):
        raise TypeError('benchmark takes functions by name, as in {"mine": f, "torch": g}')
    if triton.knobs.runtime.interpret:
        return Timings(refusal="No timings: Triton's interpreter is on, and timing needs a GPU.")
    if not torch.cuda.is_available():
        return Timings(refusal=f"No timings: they need a GPU, and {why_no_gpu()}.")
    tensors = _tensors((inputs, keywords))
    cards = [x.get_device() for x in tensors if x.is_cuda]
    if tensors and not cards:
        raise ValueError("the inputs are on the CPU: move them to the GPU that is to be timed")

    index = cards[0] if cards else torch.cuda.current_device()
    calls = {str(name): partial(f, *inputs, **keywords) for name, f in functions.items()}
    with torch.cuda.device(index):
        best = None
        with contextlib.suppress(torch.OutOfMemoryError):
            best = _ceilings(index)
        if useful_bytes is None:
            useful_bytes = sum(x.nbytes for x in tensors + _tensors(next(iter(calls.values()))()))
        timer = run_timer(calls)
        loops_us, rows = timer.loops_us(), {}
        for name, call in calls.items():
            us = timer.median_us(name)
            of_copy = useful_bytes / us / 1e3 / best.copy_gb_s if best and useful_bytes else None
            of_matmul = flops / us / 1e6 / best.gemm_tflop_s if best and flops else None
            rows[name] = Row(us, loops_us[name], peak_mib(call), of_copy, of_matmul)
        machine = f"{torch.cuda.get_device_name()}, Triton {triton.__version__}."
    if best is None:
        return Timings(rows, f"{machine} Too little memory was free to measure its ceilings.")
    limits = (
        f"A copy reaches {best.copy_gb_s:,.0f} GB/s, a matmul {best.gemm_tflop_s:,.0f} TFLOP/s."
    )
    return Timings(rows, f"{machine} {limits}")


@cache
def _ceilings(index: int) -> Ceilings:
    """Once for each card. It must be the current one."""
    return ceilings.measure_ceilings()


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _per_cent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"
