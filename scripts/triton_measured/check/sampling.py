"""Choosing the programs of a launch to trace: all of them, unless that would take too much."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping

import numpy as np

from triton_measured.trace.accesses import Program
from triton_measured.trace.tracer import Budget

# The most for a launch that is traced in full, and a little more, to leave room for a sample.
IN_FULL = {"programs": 10_000, "elements": 2**25, "operations": 400_000}
BUDGET = Budget(**{what: limit * 3 // 2 for what, limit in IN_FULL.items()})
_ENOUGH_TO_GO_BY = 0.02  # of a limit


class Sampler:
    """A `choose` for the tracer. It goes in order while the programs so far show that all will fit,
    and then skips to the ones where masks and offsets most often go wrong.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.chosen: list[Program] = []
        self.is_short_of_time = False  # and of nothing else

    def __call__(self, grid: tuple[int, ...], spent: Mapping[str, int]) -> Iterator[Program]:
        for number in self._numbers(grid, spent):
            x, y, z = map(int, np.unravel_index(number, grid))
            self.chosen.append((x, y, z))
            yield x, y, z

    def _numbers(self, grid: tuple[int, ...], spent: Mapping[str, int]) -> Iterator[int]:
        total, start = math.prod(grid), time.monotonic()
        limits = {**IN_FULL, "seconds": self.seconds}
        for done in range(total):
            so_far = {**spent, "seconds": time.monotonic() - start}
            if done and any(
                amount > limits[what] * _ENOUGH_TO_GO_BY and amount * total / done > limits[what]
                for what, amount in so_far.items()
            ):
                needs = (spent.get(what, 0) * total / done / IN_FULL[what] for what in IN_FULL)
                self.is_short_of_time = max(needs) <= 1
                yield from (number for number in _edges(grid) if number >= done)
                return
            yield done


def _edges(grid: tuple[int, ...]) -> list[int]:
    """The grid's corners, its middle and the neighbours of its ends, from the last one back."""
    total, corners = math.prod(grid), itertools.product(*({0, size - 1} for size in grid))
    numbers = {int(np.ravel_multi_index(corner, grid)) for corner in corners}
    return sorted(numbers | {1, total // 2, total - 2}, reverse=True)
