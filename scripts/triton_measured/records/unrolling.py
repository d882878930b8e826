"""Working out a spec's lists from its text: through names, comprehensions and small helpers."""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from triton_measured.records.syntax import Definition, Term

_PURE = {name: getattr(builtins, name) for name in ("range", "len", "min", "max", "int", "str")}


class Unreadable(Exception):
    """Only running the spec would tell."""


def opened(term: Term) -> Term:
    """The expression behind a name, an index, a field, or a call of a function that returns one."""
    match term.meaning(), term.node:
        case Term() as value, _:
            return opened(value)
        case Definition(statements=[ast.Assign(targets=[ast.Name()], value=node)]) as found, _:
            return opened(Term(node, found.module))
        case Definition(statements=[ast.AnnAssign(value=ast.expr() as node)]) as found, _:
            return opened(Term(node, found.module))
        case _, ast.Subscript(value=ast.Dict()):
            pass  # for `constant` to look up
        case _, ast.Subscript(value=whole, slice=index) if not isinstance(index, ast.Slice):
            return opened(items(term.at(whole))[constant(term.at(index))])
        case None, ast.Attribute(value=whole, attr=name):  # a field of an entry, such as its label
            return opened(arguments(opened(term.at(whole)))[name])
        case _, ast.Call(func=function):
            match term.at(function).meaning():
                case Definition(statements=[ast.FunctionDef(decorator_list=[])]) as found:
                    return opened(_returned(Term(found.statements[0], found.module), term))
    return term


def items(term: Term) -> list[Term]:
    term = opened(term)
    match term.node:
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            parts = map(term.at, elements)
            return [
                i for p in parts for i in (items(p) if isinstance(p.node, ast.Starred) else [p])
            ]
        case ast.Starred(value=whole):
            return items(term.at(whole))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return items(term.at(left)) + items(term.at(right))
        case ast.Subscript(value=whole, slice=ast.Slice(lower=start, upper=stop, step=step)):
            ends = (constant(term.at(end)) if end else None for end in (start, stop, step))
            return items(term.at(whole))[slice(*ends)]
        case ast.GeneratorExp(elt=element, generators=loops) | ast.ListComp(element, loops):
            return list(_unrolled(term.at(element), loops))
    return [Term(ast.parse(repr(value), mode="eval").body) for value in constant(term)]


def constant(term: Term) -> Any:
    """The value of an expression of numbers, strings, and our dataclasses of those."""
    term = opened(term)
    if isinstance(term.node, ast.Constant):
        return term.node.value
    if isinstance(term.node, ast.Call) and isinstance(
        term.at(term.node.func).meaning(), Definition
    ):
        return SimpleNamespace(**{name: constant(value) for name, value in arguments(term).items()})
    if isinstance(term.node, ast.JoinedStr):
        return "".join(constant(term.at(piece)) for piece in term.node.values)
    if isinstance(term.node, ast.FormattedValue) and term.node.conversion == -1:
        spec = term.node.format_spec
        return format(constant(term.at(term.node.value)), constant(term.at(spec)) if spec else "")
    names = [node for node in ast.walk(term.node) if isinstance(node, ast.Name)]
    known = {n.id: constant(term.at(n)) for n in names if n is not term.node and n.id not in _PURE}
    try:
        return eval(ast.unparse(term.node), {"__builtins__": _PURE, **known})
    except Exception as error:
        raise Unreadable(ast.unparse(term.node)) from error


def arguments(call: Term) -> dict[str, Term]:
    """Those of a call of one of our classes, by the names of its fields."""
    match call.node:
        case ast.Call(func=function):
            match call.at(function).meaning():
                case Definition(statements=[ast.ClassDef()]):
                    return _given(call, _fields(call.at(function)))
                case "dataclasses.replace":
                    changes = _given(call, [""])
                    return arguments(opened(changes.pop(""))) | changes
    raise Unreadable(ast.unparse(call.node))


def _fields(name: Term) -> list[str]:
    """Of the dataclass with this name, after those that it inherits."""
    match name.meaning():
        case Definition(statements=[ast.ClassDef(bases=bases, body=body)]) as found:
            inherited = [field for base in bases for field in _fields(Term(base, found.module))]
            return inherited + [ast.unparse(s.target) for s in body if isinstance(s, ast.AnnAssign)]
    return []


def _given(call: Term, names: list[str]) -> dict[str, Term]:
    assert isinstance(call.node, ast.Call)
    values = items(call.at(ast.Tuple(call.node.args, ast.Load())))
    if len(values) > len(names) or any(keyword.arg is None for keyword in call.node.keywords):
        raise Unreadable(ast.unparse(call.node))
    keywords = {str(keyword.arg): call.at(keyword.value) for keyword in call.node.keywords}
    return dict(zip(names, values, strict=False)) | keywords


def _returned(function: Term, call: Term) -> Term:
    assert isinstance(function.node, ast.FunctionDef)
    signature = function.node.args
    names = [parameter.arg for parameter in signature.args]
    defaults = [
        *zip(reversed(signature.args), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    scope = {p.arg: function.at(value) for p, value in defaults if value} | _given(call, names)
    if signature.kwarg:
        others = [name for name in scope if name not in names]
        keys, values = map(ast.Constant, others), (ast.Name(name, ast.Load()) for name in others)
        scope[signature.kwarg.arg] = Term(ast.Dict([*keys], [*values]), call.module, dict(scope))
    for statement in function.node.body:
        inside = replace(function, scope=dict(scope))
        match statement:
            case ast.Assign(targets=[target], value=value):
                scope |= _bound(target, inside.at(value))
            case ast.FunctionDef(name=name):
                scope[name] = inside.at(statement)
            case ast.Return(value=ast.expr() as value):
                return inside.at(value)
            case ast.Expr(value=ast.Constant()):
                pass
            case _:
                break
    raise Unreadable(ast.unparse(call.node))


def _unrolled(element: Term, loops: list[ast.comprehension]) -> Iterator[Term]:
    if not loops:
        yield element
        return
    for item in items(element.at(loops[0].iter)):
        inner = replace(element, scope={**element.scope, **_bound(loops[0].target, item)})
        if all(constant(inner.at(condition)) for condition in loops[0].ifs):
            yield from _unrolled(inner, loops[1:])


def _bound(target: ast.expr, value: Term) -> dict[str, Term]:
    match target:
        case ast.Name(id=name):
            return {name: value}
        case ast.Tuple(elts=targets):
            pairs = zip(targets, items(value), strict=False)
            return {name: term for pair in pairs for name, term in _bound(*pair).items()}
    raise Unreadable(ast.unparse(target))
