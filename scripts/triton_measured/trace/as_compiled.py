"""Making Triton's interpreter compute what compiled code does. It needs NumPy, but not torch.

Left alone, the interpreter does arithmetic on the bits of bf16 and rounds it and fp8 wrongly, has
no libdevice, keeps float arguments and loop indices as Python's numbers, and reads `and`, `or`,
`not`, `min` and `max` as Python does.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from triton_measured.trace import kernel_syntax, libdevice, narrow_floats
from triton_measured.trace.narrow_floats import FORMATS, NARROW

Hook = Callable[..., Any]

_builder, _semantic = interpreter.interpreter_builder, interpreter.interpreter_semantic


@contextlib.contextmanager
def as_compiled() -> Iterator[None]:
    """For the launches inside the block. To trace them too, put `trace()` inside this."""
    rewriter = interpreter.FunctionRewriter
    theirs, ours = rewriter.ast_transformer, kernel_syntax.Rewriter("interpreter_semantic")
    both = SimpleNamespace(visit=lambda tree: theirs.visit(ours.visit(tree)))
    additions: dict[str, Any] = {
        "get_bf16": lambda value: _converted(_builder.get_fp64(value), tl.bfloat16),
        "create_libdevice": _create_libdevice,
        # On Triton 3.6 these let a NaN win.
        "create_minnumf": lambda a, b: _builder.binary_op(a, b, np.fmin),
        "create_maxnumf": lambda a, b: _builder.binary_op(a, b, np.fmax),
    }
    precisions = *_builder.options.allowed_dot_input_precisions, "bf16x3", "bf16x6"
    options = dataclasses.replace(_builder.options, allowed_dot_input_precisions=precisions)
    with contextlib.ExitStack() as stack:
        for owner, name, wrap in [
            *((_builder, name, _widening) for name in _ARITHMETIC),
            (_builder, "cast_impl", _casting),
            (_builder, "create_fp_to_fp", _casting),
            (_builder, "create_atomic_rmw", _adding_atomically),
            (interpreter.ReduceOps, "apply_impl", _reducing),
            (interpreter.ScanOps, "apply_impl", _reducing),
            (interpreter.GridExecutor, "__call__", _passing_scalars),
            (rewriter, "rewrite_ast", _keeping_closures),
        ]:
            stack.enter_context(mock.patch.object(owner, name, wrap(getattr(owner, name))))
        enter = stack.enter_context
        enter(mock.patch.multiple(_builder, create=True, options=options, **additions))
        enter(mock.patch.multiple(_semantic, create=True, callee=_callee, **kernel_syntax.MEANINGS))
        enter(mock.patch.object(rewriter, "ast_transformer", both))
        enter(mock.patch.object(interpreter.InterpretedFunction, "rewritten_fn", {}))
        yield


# bf16 and fp8: widen to fp32, compute, and round the result.

_ARITHMETIC = "binary_op", "unary_op", "ternary_op", "create_fma", "create_dot"


def _is_narrow(value: Any) -> bool:
    return isinstance(value, TensorHandle) and value.dtype.scalar.name in NARROW


def _widened(value: Any) -> Any:
    if not _is_narrow(value):
        return value
    return TensorHandle(narrow_floats.decode(value.data, value.dtype.scalar.name), tl.float32)


def _converted(handle: Any, dtype: Any, towards_zero: bool = False) -> Any:
    data = _widened(handle).data
    if dtype.name in NARROW:
        return TensorHandle(narrow_floats.encode(data, dtype.name, towards_zero), dtype)
    if towards_zero:
        data = narrow_floats.rounded(data, dtype.name, towards_zero)
    return TensorHandle(data.astype(interpreter._get_np_dtype(dtype)), dtype)


def _casting(real: Hook) -> Hook:
    def cast(source: Any, target: Any, *rounding: Any) -> Any:
        ends = source.dtype.scalar, target.scalar
        if any(end.is_fp8() and end.name not in FORMATS for end in ends):  # AMD's kinds
            return real(source, target, *rounding)
        return _converted(source, target.scalar, interpreter._ir.ROUNDING_MODE.RTZ in rounding)

    return cast


def _widening(real: Hook) -> Hook:
    def compute(*arguments: Any) -> Any:
        is_narrow = arguments[-1] is not np.where and any(map(_is_narrow, arguments))
        result = real(*map(_widened, arguments)) if is_narrow else real(*arguments)
        if result.data.dtype == bool:  # The interpreter gives a comparison its operands' dtype.
            result.dtype = tl.int1
        if not is_narrow or result.dtype is tl.int1:
            return result
        last = [value for value in arguments if isinstance(value, TensorHandle)][-1]
        return _converted(result, last.dtype.scalar)  # For a dot, that is the accumulator.

    return compute


def _reducing(real: Hook) -> Hook:
    def retyped(block: Any, dtype: Any) -> Any:
        kind = tl.block_type(dtype, block.type.shape) if block.type.is_block() else dtype
        return tl.tensor(_converted(block.handle, dtype), kind)

    def reduce(operation: Any, blocks: tuple[Any, ...]) -> Any:
        if not any(_is_narrow(block.handle) for block in blocks):
            return real(operation, blocks)
        wide = tuple(retyped(b, tl.float32) if _is_narrow(b.handle) else b for b in blocks)
        results = real(operation, wide)
        results = results if isinstance(results, list | tuple) else [results]
        return [retyped(result, b.dtype) for result, b in zip(results, blocks, strict=True)]

    return reduce


def _adding_atomically(real: Hook) -> Hook:
    def update(operation: Any, pointers: Any, values: Any, mask: Any, *rest: Any) -> Any:
        if not _is_narrow(values) or operation.name != "FADD":
            return real(operation, pointers, values, mask, *rest)
        memory = interpreter._interpreter
        before = np.zeros_like(values.data)
        waiting = np.broadcast_to(mask.data, before.shape).copy()
        while waiting.any():  # Elements that share an address take turns.
            turn, places = np.zeros_like(waiting), np.flatnonzero(waiting)
            turn.flat[places[np.unique(pointers.data.flat[places], return_index=True)[1]]] = True
            before = memory.load(pointers.data, turn, before, before.dtype)
            after = _builder.binary_op(TensorHandle(before, values.dtype), values, np.add)
            memory.store(pointers.data, after.data, turn)
            waiting &= ~turn
        return TensorHandle(before, values.dtype.scalar)

    return update


# Arguments, names and calls.


def _passing_scalars(real: Hook) -> Hook:
    def launch(executor: Any, *arguments: Any, **options: Any) -> Any:
        signature = inspect.signature(executor.fn)
        known = {name: value for name, value in options.items() if name in signature.parameters}
        bound = signature.bind(*arguments, **known)
        bound.apply_defaults()
        for name in bound.arguments.keys() - executor.constexprs:
            stated = signature.parameters[name].annotation
            bound.arguments[name] = _scalar(bound.arguments[name], stated)
        return real(executor, *bound.args, **bound.kwargs)

    return launch


def _scalar(value: Any, stated: Any = None) -> Any:
    """A float is fp32, unless its parameter is annotated with another dtype."""
    if type(value) is tuple:
        return tuple(map(_scalar, value))
    stated = getattr(tl, stated.split(".")[-1], None) if isinstance(stated, str) else stated
    if isinstance(stated, tl.dtype) and not stated.is_ptr() and isinstance(value, int | float):
        dtype = stated
    elif isinstance(value, float | bool):
        dtype = tl.int1 if isinstance(value, bool) else tl.float32
    else:
        return value
    return tl.tensor(_converted(TensorHandle(np.array([value]), tl.float64), dtype), dtype)


def _keeping_closures(real: Hook) -> Hook:
    """The interpreter defines a kernel anew, out of sight of the function that encloses it."""

    def rewrite(rewriter: Any) -> Any:
        enclosing = inspect.getclosurevars(rewriter.fn).nonlocals
        rewriter.kwargs = rewriter.kwargs | enclosing  # for its defaults and annotations
        plain = real(rewriter)
        if not enclosing or plain is rewriter.fn:
            return plain
        scope = plain.__globals__ | enclosing
        function = FunctionType(plain.__code__, scope, argdefs=plain.__defaults__)
        function.__annotations__ = plain.__annotations__
        return function

    return rewrite


def _callee(function: Any) -> Any:
    """What a kernel's call of this function runs."""
    if function is min or function is max:
        return functools.partial(kernel_syntax.extreme, function)
    if not isinstance(function, FunctionType):
        return function
    if function.__module__.startswith("triton.") and function.__module__.endswith(".libdevice"):
        return functools.partial(_call_libdevice, function.__name__)
    if tl.core.is_builtin(function):  # imported by name, where the interpreter does not patch it
        patched = getattr(tl, function.__name__, function)
        is_patched = function.__module__ == tl.core.__name__ and not tl.core.is_builtin(patched)
        return patched if is_patched else functools.partial(function, _semantic=_semantic)
    return function


def _call_libdevice(name: str, *arguments: Any) -> Any:
    blocks = [_semantic.to_tensor(argument) for argument in arguments]
    if narrow := [b.dtype for b in blocks if b.dtype.name in (*NARROW, "fp16")]:
        raise TypeError(f"libdevice.{name} takes no {narrow[0]}; convert it to tl.float32 first")
    result = _builder.create_libdevice(name, *(block.handle for block in blocks))
    is_block = any(block.type.is_block() for block in blocks)
    kind = tl.block_type(result.dtype, list(result.data.shape)) if is_block else result.dtype
    return tl.tensor(result, kind)


def _create_libdevice(name: str, *operands: Any) -> Any:
    """A method of the builder, so that the tracer follows values through it."""
    data = libdevice.compute(name, *(operand.data for operand in operands))
    return TensorHandle(data, tl.int1 if data.dtype == bool else getattr(tl, data.dtype.name))
