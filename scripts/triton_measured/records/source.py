"""Reading source files."""

import ast
import hashlib
import io
import tokenize
from pathlib import Path

from triton_measured.records.errors import ProjectError

_HAS_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def read_source(path: Path) -> str:
    """The file's text, with no byte-order mark and with Unix line endings."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ProjectError(f"{path}: cannot be read as UTF-8 text: {error}") from error


def parse(text: str, name: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise ProjectError(f"{name}: is not valid Python: {error}") from error


def code_lines(text: str, name: str) -> set[int]:
    """The numbers of the lines that hold more than a comment, a docstring or white space."""
    numbers = set()
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.string.strip() and token.type != tokenize.COMMENT:
            numbers |= set(range(token.start[0], token.end[0] + 1))
    for node in ast.walk(parse(text, name)):
        if isinstance(node, _HAS_DOCSTRING) and ast.get_docstring(node) is not None:
            numbers -= set(range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1))
    return numbers


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]
