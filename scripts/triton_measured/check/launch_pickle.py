"""Carrying a launch from the interpreter's process to a compiler's, without running the script.

The pickle holds the kernel, the functions and globals that it names, their source, and the
arguments. Of a tensor it keeps only what the compiler looks at.
"""

import inspect
import io
import linecache
import pickle
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle
import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITCallable, JITFunction

from triton_measured.check.findings import Place
from triton_measured.check.places import is_library

KERNEL_TYPES = InterpretedFunction, JITFunction
# What a kernel can take from one of the reader's modules.
_USABLE = (InterpretedFunction, JITCallable, tl.constexpr, tl.dtype, ModuleType, int, float, str)

# In the compiler's process: where the `def` of each function is, by the source that errors quote.
definitions: dict[str, Place] = {}


class NoSource(Exception):
    """A kernel was not defined in a file."""


def pack(kernel: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> bytes:
    for module in list(sys.modules.values()):
        if _is_readers(module) and module.__name__ in sys.modules:
            cloudpickle.register_pickle_by_value(module)
    try:
        stream = io.BytesIO()
        _Packer(stream).dump((kernel, arguments, options))
    finally:  # The script may use cloudpickle too.
        for name in cloudpickle.list_registry_pickle_by_value() & sys.modules.keys():
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return stream.getvalue()


def unpack(pickled: bytes) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    kernel, arguments, options = pickle.loads(pickled)
    return kernel, arguments, options


def _is_readers(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and file.endswith(".py") and not is_library(file)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            layout = tuple(value.shape), value.stride(), value.data_ptr() % 16
            return _blank_tensor, (value.dtype, *layout)
        if isinstance(value, InterpretedFunction | JITCallable):
            return _reduce_kernel(value)
        if _is_readers(value):
            kept = {n: v for n, v in vars(value).items() if isinstance(v, _USABLE) or _is_type(v)}
            return ModuleType, (value.__name__,), kept
        return super().reducer_override(value)


def _is_type(value: object) -> bool:
    """Whether it is a class that kernels can use: a named tuple or an aggregate."""
    marks = "_fields", "__triton_aggregate__"
    return isinstance(value, type) and any(hasattr(value, mark) for mark in marks)


def _reduce_kernel(kernel: Any) -> tuple[Any, ...]:
    function = kernel.fn
    if str(function.__module__).startswith("triton."):
        return pkgutil.resolve_name, (f"{function.__module__}:{function.__qualname__}",)
    try:
        source = inspect.getsource(function)
    except OSError as error:
        raise NoSource(function.__name__) from error
    kind: Callable[..., Any] = type(kernel)
    if isinstance(kernel, InterpretedFunction):
        decorate = partial(triton.jit, **kernel.kwargs)
    elif isinstance(kernel, JITFunction):  # Gluon's, which has no interpreter
        decorate = partial(kind, do_not_specialize=kernel.do_not_specialize)
    else:
        decorate = partial(kind)
    # The compiler looks up names that Python's bytecode does not hold, such as those in defaults.
    names = set(re.findall(r"\b(\w+)\b", _without_body(source))) & function.__globals__.keys()
    scope = {name: function.__globals__[name] for name in names - set(_parameters(function))}
    scope.pop(function.__name__, None)
    file = function.__code__.co_filename
    parts = decorate, function, file, linecache.getlines(file)
    return _decorated, parts, scope, None, None, _extend_scope


def _without_body(source: str) -> str:
    signature = re.search(r"^\s*def .*?:\s*(#.*?)?$", source, re.MULTILINE | re.DOTALL)
    return re.sub(r"#.*", "", signature[0]) if signature else ""


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def _decorated(decorate: Any, function: Any, file: str, lines: list[str]) -> Any:
    function.__code__ = function.__code__.replace(co_filename=file)  # cloudpickle may drop it
    linecache.cache[file] = 0, None, lines, file  # It may have been a temporary file.
    kernel = decorate(function)
    decorators = next(
        i for i, text in enumerate(kernel.raw_src) if text.lstrip().startswith("def ")
    )
    definitions[kernel.src] = Place(file, kernel.starting_line_number + decorators)
    return kernel


def _extend_scope(kernel: Any, scope: dict[str, Any]) -> None:
    kernel.fn.__globals__.update(scope)


def _blank_tensor(
    dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...], misalignment: int
) -> torch.Tensor:
    """Nothing writes to it, so even a huge one takes no memory."""
    offset = misalignment // dtype.itemsize
    span = 1 + sum(max(n - 1, 0) * s for n, s in zip(shape, strides, strict=True))
    return torch.empty(offset + span, dtype=dtype).as_strided(shape, strides, offset)
