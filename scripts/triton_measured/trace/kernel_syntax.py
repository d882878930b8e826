"""Python's syntax, where it means something else to the compiler than to the interpreter.

`Rewriter` turns each such construct into a call of one of `MEANINGS`. The interpreter leaves `and`
to Python, for example, for which any block is true, so the mask `a and b` would be just `b`.
"""

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl


class Rewriter(ast.NodeTransformer):
    def __init__(self, holder: str) -> None:
        self.holder = holder  # the global whose attributes are the meanings, and `callee`

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        result: ast.expr
        result, *others = map(self.visit, node.values)
        for other in others:  # A lambda keeps the short circuit of `p is not None and …`.
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), other)
            result = self._call(node, type(node.op).__name__, result, later)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._call(node, "Not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = self._call(node.func, "callee", node.func)
        return node

    def visit_For(self, node: ast.For) -> ast.stmt:
        loop = node.iter
        if isinstance(loop, ast.Call) and ast.unparse(loop.func).split(".")[-1] == "range":
            loop.func = self._meaning("indices")
        self.generic_visit(node)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        """Assigning a number makes it a scalar. The interpreter misses `a, b = 0, 1`."""
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            keep_others = ast.Constant(False)
            node.value.elts = [self._call(v, "to_tensor", v, keep_others) for v in node.value.elts]
        return node

    def _meaning(self, name: str) -> ast.expr:
        return ast.Attribute(ast.Name(self.holder, ast.Load()), name, ast.Load())

    def _call(self, node: ast.expr, name: str, *operands: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(self._meaning(name), list(operands), []), node)


def _and(left: Any, later: Callable[[], Any]) -> Any:
    if not isinstance(left, tl.tensor):
        return left and later()
    right = later()  # Only a constant cuts it short.
    return _truth(left) & _truth(right) if isinstance(right, tl.tensor) else right and left


def _or(left: Any, later: Callable[[], Any]) -> Any:
    if not isinstance(left, tl.tensor):
        return left or later()
    right = later()
    return _truth(left) | _truth(right) if isinstance(right, tl.tensor) else right or left


def _not(value: Any) -> Any:
    return value == 0 if isinstance(value, tl.tensor) else not value


def _truth(value: Any) -> Any:
    return value if value.dtype.is_bool() else value != 0


def _indices(*bounds: Any, step: Any = None, **_: Any) -> Iterator[Any]:
    """Those of `range` and `tl.range` are scalars, as wide as the widest bound."""
    given = [bound for bound in (*bounds, step) if bound is not None]
    numbers = [bound.__index__() for bound in given]
    is_wide = max(map(abs, numbers)) >= 2**31 or any(
        isinstance(bound, tl.tensor) and bound.dtype.primitive_bitwidth == 64 for bound in given
    )
    for index in range(*numbers):
        yield tl.full((), index, tl.int64 if is_wide else tl.int32)


def extreme(choose: Callable[..., Any], *values: Any, **options: Any) -> Any:
    """Python's `min` or `max`, which the compiler applies element by element."""
    if not any(isinstance(value, tl.tensor) for value in values):
        return choose(*values, **options)
    pairwise = tl.minimum if choose is min else tl.maximum
    return functools.reduce(functools.partial(pairwise, **options), values)


MEANINGS: dict[str, Any] = {"And": _and, "Or": _or, "Not": _not, "indices": _indices}
