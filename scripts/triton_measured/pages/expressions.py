"""The small language of numbers and claims: Python's syntax, evaluated by walking its tree."""

import ast
import inspect
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from triton_measured.pages.functions import Functions
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.readings import Reading
from triton_measured.pages.registry import all_inline_functions
from triton_measured.records.errors import ProjectError

Value = float | str | bool

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.And: all,
    ast.Or: any,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
}
_WORDS = ("faster", "slower", "level", "about")  # these take readings; all else takes their values
_FOLLOW_A_DRIFT = ("min", "max", "abs", "about")  # a verdict has allowed for it already


def function_names() -> list[str]:
    built_in = [name for name in vars(Functions) if not name.startswith("_")]
    return [*built_in, *all_inline_functions()]


class Evaluation:
    """Nothing short-circuits, so that `a or b` cannot hide that `b` is stale or misspelt."""

    def __init__(self, measurements: Measurements, text: str) -> None:
        self._measurements = measurements
        self._functions = Functions(measurements)
        self.calls: dict[str, Value] = {}  # each call as written → what it gave
        self._readings: dict[str, Reading] = {}  # those of them that are times or rates
        self._drifted: dict[str, Reading] = {}  # the one that `doubt` is trying at another value
        try:
            self._tree = ast.parse(f"({text.strip()})", mode="eval").body
            self.value: Value = self._evaluate(self._tree)
        except SyntaxError as error:
            raise ProjectError(f"not an expression: {error.msg}") from error
        except (TypeError, ArithmeticError) as error:
            raise ProjectError(str(error)) from error

    @property
    def reversals(self) -> str:
        return "; ".join(dict.fromkeys(self._functions.reversals))

    def doubt(self) -> str | None:
        """Why a true claim may not last: it is false once one reading moves by its margin."""
        for call, reading in self._readings.items():
            factor = 1 + reading.clock.margin
            for value in (reading.value * factor, reading.value / factor):
                if not self._holds_with(call, replace(reading, value=value)):
                    return (
                        f"holds by less than the drift: {call} is {reading.value:.4g},"
                        f" and at {value:.4g} the claim is false"
                    )
        return None

    def _holds_with(self, call: str, reading: Reading) -> bool:
        self._drifted = {call: reading}
        try:
            return bool(self._evaluate(self._tree))
        except (ProjectError, ArithmeticError):
            return False
        finally:
            self._drifted = {}

    def _evaluate(self, node: ast.expr) -> Any:
        return _plain(self._read(node))

    def _read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.UnaryOp(op=op, operand=operand):
                return _operator(op)(self._evaluate(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _operator(op)(self._evaluate(left), self._evaluate(right))
            case ast.BoolOp(op=op, values=operands):
                return _operator(op)([self._evaluate(operand) for operand in operands])
            case ast.Compare(left=left, ops=ops, comparators=others):
                values = [self._evaluate(operand) for operand in (left, *others)]
                links = zip(ops, values, values[1:], strict=False)
                return all(_operator(op)(a, b) for op, a, b in links)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node)
            case ast.Name(id=name):
                raise ProjectError(f"{name} is not a value; names go in quotes")
        raise ProjectError(f"{ast.unparse(node)} is not part of the expression language")

    def _call(self, name: str, node: ast.Call) -> Reading | Value:
        text = ast.unparse(node)
        if self._drifted and name not in _FOLLOW_A_DRIFT:
            return (self._readings | self._drifted).get(text, self.calls[text])
        function = self._function(name)
        evaluate = self._read if name in _WORDS else self._evaluate
        arguments = [evaluate(argument) for argument in node.args]
        options = {str(k.arg).lower(): evaluate(k.value) for k in node.keywords}
        signature = inspect.signature(function)
        for key, argument in signature.bind(*arguments, **options).arguments.items():
            if signature.parameters[key].annotation is str and not isinstance(argument, str):
                raise ProjectError(f"{name}() takes a name in quotes as its {key}")
        result = function(*arguments, **options)
        self.calls.setdefault(text, _plain(result))
        if isinstance(result, Reading):
            self._readings[text] = result
        ratio = re.sub("(wins|ties|loses)$", "speedup", name)
        if ratio != name:  # "False" alone would not tell the author much
            speedup = self._function(ratio)(*arguments, **options)
            self.calls[ratio + text.removeprefix(name)] = _plain(speedup)
        return result

    def _function(self, name: str) -> Callable[..., Reading | Value]:
        if name not in function_names():
            raise ProjectError(f"no function {name!r}; there are: {', '.join(function_names())}")
        if name in all_inline_functions():
            return partial(all_inline_functions()[name], self._measurements)
        method: Callable[..., Reading | Value] = getattr(self._functions, name)
        return method


def _plain(result: Reading | Value) -> Value:
    return result.value if isinstance(result, Reading) else result


def _operator(op: ast.AST) -> Callable[..., Any]:
    if type(op) not in _OPERATORS:
        raise ProjectError(f"the operator {type(op).__name__} is not part of the language")
    return _OPERATORS[type(op)]
