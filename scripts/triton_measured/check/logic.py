"""`and`, `or` and `not` on blocks, which the compiler applies element by element.

The interpreter leaves them to Python, for which any block is true. The mask `a and b` would be
just `b`, and a kernel that is right on a GPU would be reported as out of bounds.
"""

import ast
import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import triton.language as tl
from triton.runtime import interpreter


@contextlib.contextmanager
def logic_on_blocks() -> Iterator[None]:
    """Add to the rewriting that the interpreter does before a kernel's first launch."""
    real = interpreter.FunctionRewriter.ast_transformer
    both = SimpleNamespace(visit=lambda tree: real.visit(_AsCalls().visit(tree)))
    with (
        mock.patch.object(interpreter.FunctionRewriter, "ast_transformer", both),
        mock.patch.multiple(
            interpreter.interpreter_semantic, create=True, And=_and, Or=_or, Not=_not
        ),
    ):
        yield


class _AsCalls(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        result: ast.expr
        result, *others = map(self.visit, node.values)
        for other in others:  # A lambda keeps the short circuit of `p is not None and …`.
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), other)
            result = _call(node, result, later)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _call(node, node.operand) if isinstance(node.op, ast.Not) else node


def _call(node: ast.BoolOp | ast.UnaryOp, *operands: ast.expr) -> ast.expr:
    semantic = ast.Name("interpreter_semantic", ast.Load())  # a global of each rewritten kernel
    function = ast.Attribute(semantic, type(node.op).__name__, ast.Load())
    return ast.copy_location(ast.Call(function, list(operands), []), node)


def _and(left: Any, right: Callable[[], Any]) -> Any:
    return left & right() if _is_block(left) else left and right()


def _or(left: Any, right: Callable[[], Any]) -> Any:
    return left | right() if _is_block(left) else left or right()


def _not(value: Any) -> Any:
    return value == 0 if _is_block(value) else not value


def _is_block(value: Any) -> bool:
    return isinstance(value, tl.tensor) and bool(value.type.is_block())
