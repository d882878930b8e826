"""Advice on habits from Python and PyTorch, whose errors in a kernel do not name their cause."""

import ast
from collections.abc import Iterator

_INDEX = (
    "indexes a pointer or a block, which a kernel cannot do. To read element i, use "
    "tl.load(x_ptr + i). Square brackets can only add an axis, as in x[:, None]."
)
_BRACKETS = "needs brackets round each comparison, since & and | bind more tightly than < does."


def advice(code: str, error: str = "") -> str:
    """For an answer that has failed, with this error if any. A right answer may do as it likes."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return ""
    return next(_habits(tree, bad_index="is not iterable" in error or "tensor index" in error), "")


def _habits(tree: ast.Module, bad_index: bool) -> Iterator[str]:
    kernels = (f for f in tree.body if isinstance(f, ast.FunctionDef) and f.decorator_list)
    for node in (node for kernel in kernels for node in ast.walk(kernel)):
        match node:
            case ast.Subscript(ast.Name()) if bad_index and "None" not in ast.unparse(node.slice):
                yield f"Line {node.lineno} {_INDEX}"
            case ast.Compare(comparators=[ast.BinOp(op=ast.BitAnd() | ast.BitOr()), _, *_]):
                yield f"Line {node.lineno} {_BRACKETS}"
