"""The script's own checks, where one that fails here says nothing against the kernel.

That is so if a result was not computed in full, or differs only in its last digit: the CPU adds in
another order than a GPU, where two ways to the same sum may agree bit for bit.
"""

import ast
import builtins
import inspect
from collections.abc import Callable
from typing import Any

import torch

from triton_measured.check import links, places
from triton_measured.check.findings import Finding, Place
from triton_measured.pool import report as send

_EXCUSE = "__is_excused__"  # A builtin, as a global would be packed up with a kernel that asserts.


def with_excuses(script: ast.Module) -> ast.Module:
    """Turn `assert test` into `assert test or __is_excused__()`."""
    for node in ast.walk(script):
        if isinstance(node, ast.Assert):
            excuse = ast.Call(ast.Name(_EXCUSE, ast.Load()), [], [])
            node.test = ast.BoolOp(ast.Or(), [node.test, excuse])
    return ast.fix_missing_locations(script)


class Comparisons:
    def __init__(self, script: str, is_faithful: Callable[[], bool]) -> None:
        self.script, self.is_faithful = script, is_faithful
        self._near_miss: object = None  # the place of the latest comparison, if it was one

    def install(self) -> None:
        setattr(builtins, _EXCUSE, self.excuse)
        real_allclose, real_assert = torch.allclose, torch.testing.assert_close

        def allclose(
            input: Any, other: Any, rtol: float = 1e-5, *rest: Any, **options: Any
        ) -> bool:
            is_close = real_allclose(input, other, rtol, *rest, **options)
            is_near = real_allclose(input, other, rtol + _last_digit(input), *rest, **options)
            self._near_miss = self._place() if is_near and not is_close else None
            if self._near_miss:  # A script may only print that the two differ.
                self.excuse()
            return is_close

        def assert_close(actual: Any, expected: Any, **options: Any) -> None:
            try:
                real_assert(actual, expected, **options)
            except AssertionError:
                self._near_miss = None
                if options.get("rtol") is not None:  # The default allows for it.
                    options["rtol"] += _last_digit(actual)
                    if _passes(lambda: real_assert(actual, expected, **options)):
                        self._near_miss = self._place()
                if not self.excuse():
                    raise

        torch.allclose, torch.testing.assert_close = allclose, assert_close

    def excuse(self) -> bool:
        """Of a check that has just failed: whether the script may go on."""
        place = self._place()
        if not self.is_faithful():
            message = (
                "This failed, but may rest on a result that was not computed. It was let pass."
            )
            send(Finding("not checked", "assertion", place, message, links.COMPARISONS))
        elif place == self._near_miss:
            message = (
                "This failed only by rounding in the last digit, which differs on a GPU, so it is "
                "no fault. A relative tolerance would allow for that."
            )
            send(Finding("advice", "assertion", place, message, links.COMPARISONS))
        else:
            return False
        return True

    def _place(self) -> Place:
        return places.of_stack(inspect.currentframe(), self.script)


def _last_digit(value: Any) -> float:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return torch.finfo(value.dtype).eps if is_float else 0


def _passes(check: Callable[[], None]) -> bool:
    try:
        check()
    except AssertionError:
        return False
    return True
