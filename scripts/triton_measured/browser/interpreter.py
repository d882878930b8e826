"""Fitting Triton's interpreter to the page. This package uses its private API only here."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.errors import InterpreterError

from triton_measured.browser.arrays import Tensor
from triton_measured.browser.refusals import BFLOAT16, Refused

MOST_PROGRAMS = 4096  # in one launch


@contextlib.contextmanager
def adapted() -> Iterator[None]:
    """Inside, kernels take a `Tensor`, and what would be wrong or never end is refused."""
    builder = interpreter.interpreter_builder
    real_set_grid, real_check = builder.set_grid_dim, interpreter.TensorHandle.__post_init__
    real_launch = interpreter.GridExecutor.__call__
    real_call = interpreter.InterpretedFunction.__call__

    def launch(executor: Any, *arguments: Any, **options: Any) -> Any:
        with mock.patch.object(interpreter.InterpretedFunction, "__call__", real_call):
            return real_launch(executor, *arguments, **options)

    def set_grid(*grid: int) -> None:
        if (programs := math.prod(map(int, grid))) > MOST_PROGRAMS:
            raise Refused(
                f"This grid has {programs:,} programs. The interpreter runs them one after "
                f"another, so the page takes at most {MOST_PROGRAMS:,}. Use a smaller tensor."
            )
        real_set_grid(*grid)

    def check(block: Any) -> None:
        if block.dtype.scalar is tl.bfloat16:
            raise Refused(BFLOAT16)
        real_check(block)

    with (
        mock.patch.object(builder, "set_grid_dim", set_grid),
        mock.patch.object(interpreter.TensorHandle, "__post_init__", check),
        mock.patch.object(interpreter.InterpretedFunction, "__call__", _called_with_no_grid),
        mock.patch.object(interpreter.GridExecutor, "__call__", launch),
        # These two copy PyTorch's tensors from the GPU and back.
        mock.patch.object(interpreter.GridExecutor, "_init_args_hst", _in_place),
        mock.patch.object(interpreter.GridExecutor, "_restore_args_dev", _in_place_already),
    ):
        try:
            yield
        finally:
            interpreter.InterpretedFunction.rewritten_fn.clear()  # it keeps a run's tensors alive


def unwrapped(error: BaseException) -> list[BaseException]:
    """The interpreter wraps an error once for each call on the way out. The original comes last."""
    layers = [error]
    while isinstance(layers[-1], InterpreterError) and layers[-1].__cause__:
        layers.append(layers[-1].__cause__)
    return layers


def _called_with_no_grid(kernel: Any, *_: object, **__: object) -> None:
    """The error that a GPU gives. The interpreter would fail somewhere inside the kernel."""
    raise RuntimeError(
        "Cannot call @triton.jit'd outside of the scope of a kernel. "
        f"Launch it with a grid: {kernel.__name__}[grid](…)"
    )


def _in_place(executor: Any, arguments: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    for name, value in (dict(zip(executor.arg_names, arguments, strict=False)) | options).items():
        if isinstance(value, np.ndarray) and not isinstance(value, Tensor):
            raise TypeError(f"{name} is a plain NumPy array; pass torch.from_numpy of it")
    return arguments, options


def _in_place_already(*_: object) -> None:
    pass
