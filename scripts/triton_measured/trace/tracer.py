"""Watching every load and store that Triton's interpreter makes.

It needs NumPy but not torch: a tensor is anything with `data_ptr()`, `stride()`, `shape` and
`itemsize`.
"""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.language import semantic
from triton.runtime import interpreter

from triton_measured.trace import lineage
from triton_measured.trace.access_log import AccessLog, Budget, TooLarge
from triton_measured.trace.accesses import Access, Buffer, Launch, Program

__all__ = ["Access", "Budget", "Buffer", "Launch", "TooLarge", "quick_launches", "trace"]

Hook = Callable[..., Any]
# From the grid, with three axes, and a running count of what has been spent of the budget.
Chooser = Callable[[tuple[int, ...], Mapping[str, int]], Iterable[Program]]

# The builder's methods that touch memory: the kind of access, and their leading parameters.
_ACCESSES = {
    "masked_load": ("load", "pointers mask other"),
    "masked_store": ("store", "pointers values mask"),
    "atomic_rmw": ("atomic", "operator pointers values mask ordering"),
    "atomic_cas": ("atomic", "pointers expected values ordering"),
    "atomic_load": ("atomic", "pointers mask ordering"),
    "atomic_store": ("atomic", "pointers values mask ordering"),
    "atomic_poll": ("atomic", "pointers expected timeout ordering"),
}
# These only call the methods above.
_INDIRECT = ("load", "store", "descriptor_", "tensor_pointer_")


@contextlib.contextmanager
def trace(budget: Budget | None = None, choose: Chooser | None = None) -> Iterator[list[Launch]]:
    """Collect the launches made inside the block. Stray elements are noted and never carried out.

    A launch that takes the block over its budget raises TooLarge. With `choose`, a launch runs only
    the programs that it yields.
    """
    book = AccessLog(budget or Budget())
    builder = interpreter.interpreter_builder
    with contextlib.ExitStack() as stack:

        def hook(owner: object, name: str, wrap: Callable[..., Hook], *details: Any) -> None:
            wrapped = wrap(book, getattr(owner, name), *details)
            stack.enter_context(mock.patch.object(owner, name, wrapped))

        for method in dir(builder):
            operation = method.removeprefix("create_")
            if operation in _ACCESSES:
                hook(builder, method, _accessing, *_ACCESSES[operation])
            elif operation != method and not operation.startswith(_INDIRECT):
                hook(builder, method, _computing, operation)
        hook(interpreter.GridExecutor, "__call__", _launching, choose)
        hook(interpreter.ReduceScanOpInterface, "apply", _reducing)
        hook(interpreter, "_patch_lang_tensor", _patching_tensors)
        for tiled in ("TensorDescHandle", "BlockPointerHandle"):
            if hasattr(interpreter, tiled):
                hook(getattr(interpreter, tiled), "materialize_pointers", _materializing)
        yield book.launches


@contextlib.contextmanager
def quick_launches() -> Iterator[None]:
    """Inside the block, untraced launches also skip the interpreter's idle work."""
    launch = _without_idle_work()(interpreter.GridExecutor.__call__)
    with mock.patch.object(interpreter.GridExecutor, "__call__", launch):
        yield


def _launching(book: AccessLog, real: Hook, choose: Chooser | None) -> Hook:
    def launch(executor: Any, *arguments: Any, **options: Any) -> Any:
        named = dict(zip(executor.arg_names, arguments, strict=False)) | options
        kernel, grid = executor.fn, executor.grid
        code = kernel.__code__
        entry = Launch(kernel.__name__, code.co_filename, _buffers(named), line=code.co_firstlineno)
        entry.warps = options.get("num_warps", entry.warps)

        def resolve_grid(converted: dict[str, Any]) -> Any:
            for name, value in _flattened(converted):
                if name in entry.buffers and hasattr(value, "handle"):
                    getattr(value.handle, "base", value.handle).attr["origin"] = name
            resolved = grid(converted) if callable(grid) else grid
            if not isinstance(resolved, tuple):
                return resolved
            entry.grid = tuple(map(int, resolved))
            if choose:
                executor.fn = lambda **values: _run_chosen(book, choose, kernel, values)
                return (1,)
            book.spend("programs", math.prod(entry.grid))
            return resolved

        executor.grid = resolve_grid
        with book.launching(entry), _without_idle_work():
            return real(executor, *arguments, **options)

    return launch


def _run_chosen(book: AccessLog, choose: Chooser, kernel: Hook, values: dict[str, Any]) -> None:
    """In place of the interpreter's loop over the whole grid."""
    builder, grid = interpreter.interpreter_builder, (*book.launches[-1].grid, 1, 1)[:3]
    builder.set_grid_dim(*grid)
    for program in choose(grid, book.spent):
        book.spend("programs", 1)
        builder.set_grid_idx(*program)
        kernel(**values)


@contextlib.contextmanager
def _without_idle_work() -> Iterator[None]:
    """For one launch, leave out two things that take much of the interpreter's time to no effect.

    It patches the whole language again at each call of a function such as `tl.sum`. And it tests
    each integer operation for overflow, but looks at the outcome only in its debug mode.
    """
    real, scopes = interpreter._patch_lang, {}

    def patch_once_for_each_module(function: Any) -> Any:
        if (module := id(function.__globals__)) not in scopes:
            scopes[module] = real(function)
        return scopes[module]

    builder = interpreter.interpreter_builder
    options = dataclasses.replace(builder.options, sanitize_overflow=builder.options.debug)
    with (
        mock.patch.object(interpreter, "_patch_lang", patch_once_for_each_module),
        mock.patch.object(builder, "options", options),
    ):
        yield


def _accessing(book: AccessLog, real: Hook, kind: str, parameters: str) -> Hook:
    def access(*arguments: Any, **options: Any) -> Any:
        if book.busy:  # an atomic that the interpreter carries out as a load or a store
            return real(*arguments, **options)
        given = dict(zip(parameters.split(), arguments, strict=False))
        rest = arguments[len(given) :]
        event = book.access(kind, interpreter.interpreter_builder.grid_idx, given)
        if "mask" in given:
            given["mask"] = interpreter.TensorHandle(event.mask & ~event.stray, tl.int1)
        elif event.stray.any():  # There is no mask to switch them off with.
            return given["expected"].clone()
        book.busy = True
        try:
            result = real(*given.values(), *rest, **options)
        finally:
            book.busy = False
        if result is not None:
            book.note_result(result, given)
        return result

    return access


def _computing(book: AccessLog, real: Hook, operation: str) -> Hook:
    def compute(*arguments: Any, **options: Any) -> Any:
        book.operate(operation, lineage.handles(arguments))
        result = real(*arguments, **options)
        lineage.pass_on(operation, real, arguments, result)
        return result

    return compute


def _reducing(book: AccessLog, real: Hook) -> Hook:
    def reduce(operation: Any, blocks: Any) -> Any:
        results = real(operation, blocks)
        if isinstance(blocks, tuple):  # The interpreter calls itself again for a single block.
            operands = [block.handle for block in blocks]
            book.operate("reduce", operands)
            lineage.pass_along_axis(operation, operands, [result.handle for result in results])
        return results

    return reduce


def _patching_tensors(book: AccessLog, real: Hook) -> Hook:
    """The interpreter gives tensors a `.T`, a truth value and an index that bypass its builder."""

    def patch(tensor: Any, scope: Any) -> None:
        real(tensor, scope)
        transpose = tensor.T.fget

        def transposed(block: Any) -> Any:
            result = transpose(block)
            lineage.pass_transposed(block.handle, result.handle)
            return result

        def deciding(name: str) -> Hook:
            convert = getattr(tensor, name)

            def decide(scalar: Any) -> Any:
                # Triton's own `if other` asks whether there is one, and would lose an `other` of 0.
                if name == "__bool__" and sys._getframe(1).f_globals is vars(semantic):
                    return True
                if scalar.handle.data.size == 1:  # Any block counts as true, whatever it holds.
                    book.use(scalar.handle, "branch", np.True_)
                return convert(scalar)

            return decide

        scope.set_attr(tensor, "T", property(transposed))
        for name in ("__bool__", "__index__"):
            scope.set_attr(tensor, name, deciding(name))

    return patch


def _materializing(book: AccessLog, real: Hook) -> Hook:
    def materialize(tiled: Any, *arguments: Any) -> Any:
        pointers, mask = real(tiled, *arguments)
        pointers.attr["origin"] = tiled.base.attr.get("origin", lineage.MIXED)
        pointers.attr["described"] = isinstance(tiled, interpreter.TensorDescHandle)
        return pointers, mask

    return materialize


def _flattened(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, tuple):
            yield from _flattened({f"{name}[{i}]": item for i, item in enumerate(value)})
        else:
            yield name, value


def _buffers(arguments: dict[str, Any]) -> dict[str, Buffer]:
    buffers = {}
    for name, value in _flattened(arguments):
        tensor = value.base if hasattr(value, "block_shape") else value
        if hasattr(tensor, "data_ptr"):
            # What `triton.reinterpret` returns has only the method.
            itemsize = tensor.itemsize if hasattr(tensor, "itemsize") else tensor.element_size()
            shape, strides = tuple(tensor.shape), tuple(tensor.stride())
            buffers[name] = Buffer(tensor.data_ptr(), itemsize, shape, strides)
    return buffers
