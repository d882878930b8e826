"""Python code as a canonical text, in which layout, comments and docstrings leave no mark.

The text holds node names and non-empty fields, which are the same on every Python. A name that
stands for a definition of ours is replaced by a number, and that definition is added. Local
variables are numbered too. So code can be renamed, or moved to another file, and keep its digest.
"""

import ast
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from triton_measured.records.source import digest, parse, read_source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_EFFECTS = ""  # the name under which a module keeps its statements that bind none


@dataclass(frozen=True)
class Term:
    """Code, with what its names mean. In `scope`, None is a variable and a term is its value."""

    node: ast.AST
    module: "Module | None" = None  # with none, names stay as they are written
    scope: Mapping[str, "Term | None"] = field(default_factory=dict)
    numbers: Mapping[str, int] = field(default_factory=dict)  # of the local variables

    def at(self, node: ast.AST) -> "Term":
        return Term(node, self.module, self.scope, self.numbers)

    def meaning(self) -> "Term | Definition | Module | str | None":
        """What a name or a dotted name stands for. A string names something that is not ours."""
        match self.node:
            case ast.Name(id=name, ctx=ast.Load()) if self.module:
                return self.scope[name] if name in self.scope else self.module.find(name)
            case ast.Attribute(value=value, attr=name):
                owner = self.at(value).meaning()
                if isinstance(owner, Module):
                    return owner.find(name)
                return f"{owner}.{name}" if isinstance(owner, str) else None
        return None


@dataclass(frozen=True)
class Definition:
    module: "Module"
    name: str

    @property
    def statements(self) -> list[ast.stmt]:
        return self.module.statements[self.name]


@dataclass(frozen=True)
class Package:
    """Our own package, which code reaches by absolute imports."""

    folder: Path
    plumbing: tuple[str, ...]  # modules and functions that decide no result: only their names count
    modules: dict[Path, "Module"] = field(default_factory=dict)


class Module:
    def __init__(self, file: Path, package: Package, siblings: dict[Path, "Module"]) -> None:
        self.file, self.package, self.siblings = file, package, siblings
        self.shapes: dict[str, _Shape] = {}
        self._found: dict[str, Definition | Module | str] = {}
        siblings[file] = self

    @cached_property
    def tree(self) -> ast.Module:
        return parse(read_source(self.file), str(self.file))

    @cached_property
    def statements(self) -> dict[str, list[ast.stmt]]:
        """By the names that they bind. `SIZES[0] = 5` counts as part of SIZES."""
        found = defaultdict(list)
        for statement in _body(self.tree):
            match statement:
                case ast.Import() | ast.ImportFrom():
                    names = []
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                    names = [name]
                case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                    names = [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
                case _:
                    names = [_EFFECTS]
            for name in names:
                found[name].append(statement)
        return dict(found)

    @property
    def effects(self) -> list[ast.stmt]:
        return self.statements.get(_EFFECTS, [])

    @cached_property
    def imports(self) -> dict[str, tuple[str, str]]:
        """Each imported name → its module, with any leading dots, and its name in that."""
        found = {}
        for node in self.tree.body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = (alias.name if alias.asname else top), ""
            elif isinstance(node, ast.ImportFrom):
                origin = "." * node.level + (node.module or "")
                found |= {alias.asname or alias.name: (origin, alias.name) for alias in node.names}
        return found

    def find(self, name: str) -> "Definition | Module | str":
        if name not in self._found:
            self._found[name] = self._look_up(name)
        return self._found[name]

    def _look_up(self, name: str) -> "Definition | Module | str":
        if name in self.statements:
            inside = f"{self.file.with_suffix('').as_posix()}/{name}/"
            is_plumbing = (
                f"{(self.package.folder / p).as_posix()}/" for p in self.package.plumbing
            )
            return name if inside.startswith(tuple(is_plumbing)) else Definition(self, name)
        if name not in self.imports:
            return name  # a builtin
        origin, member = self.imports[name]
        if module := self.imported(f"{origin.removesuffix('.')}.{member}".removesuffix(".")):
            return module
        if member and (module := self.imported(origin)):
            return module.find(member)
        return f"{origin}.{member}".removesuffix(".")

    def imported(self, name: str) -> "Module | None":
        """The module of this name, if it is ours: in the package, or relative to this one."""
        first, *rest = parts = name.lstrip(".").split(".")
        if dots := len(name) - len(name.lstrip(".")):
            path, known = self.file.parents[dots - 1].joinpath(*parts), self.siblings
        elif first == self.package.folder.name:
            path, known = self.package.folder.joinpath(*rest), self.package.modules
        else:
            return None
        for file in (path.with_name(f"{path.name}.py"), path / "__init__.py"):
            if file in known or file.is_file():
                return known.get(file) or Module(file, self.package, known)
        return None


class _Shape:
    """The canonical text of some code, with a gap for each definition that it uses."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.uses: list[Definition] = []
        self.digest = digest(*(self._text(term, typed=term.module is None) for term in terms))

    def _text(self, term: Term, typed: bool) -> str:
        """Annotations count only if `typed`: in a snippet, or where a decorator may read them."""
        match term.meaning():
            case Term() as bound:
                return self._text(bound, typed)
            case Definition() as definition:
                self.uses.append(definition)
                return "@"
            case str(name):
                return name
        node = term.node
        if isinstance(node, ast.Constant):
            return ascii(node.value)
        if isinstance(node, ast.Name) and node.id in term.numbers:
            return f"${term.numbers[node.id]}"
        typed |= isinstance(node, _FUNCTIONS) and bool(getattr(node, "decorator_list", ()))
        fields = []
        for name, value in ast.iter_fields(node):
            if name == "body" and not isinstance(node, (ast.Lambda, ast.IfExp)):
                value = _body(node)
            elif isinstance(node, ast.JoinedStr):  # some Pythons leave empty pieces in it
                value = [piece for piece in value if getattr(piece, "value", None) != ""]
            if value not in (None, []) and (typed or name not in ("annotation", "returns")):
                fields.append(f"{name}={self._field(_within(term, name), value, typed)}")
        return f"{type(node).__name__}({','.join(fields)})"

    def _field(self, term: Term, value: Any, typed: bool) -> str:
        if isinstance(value, list):
            return f"[{','.join(self._field(term, item, typed) for item in value)}]"
        if not isinstance(value, ast.AST):
            return ascii(value)
        return self._text(term.at(value), typed) if value._fields else f"{type(value).__name__}()"


def digest_of(terms: Iterable[Term]) -> str:
    """Of this code, and of every definition that it reaches."""
    shapes, numbers = [_Shape(terms)], dict[Definition, int]()
    texts = []
    for shape in shapes:  # grows as we go
        for definition in shape.uses:
            if definition not in numbers:
                numbers[definition] = len(numbers)
                shapes.append(_shape_of(definition))
        texts.append(f"{shape.digest}{[numbers[definition] for definition in shape.uses]}")
    return digest(*texts)


def _shape_of(definition: Definition) -> _Shape:
    module = definition.module
    if definition.name not in module.shapes:
        terms = (Term(_unnamed(statement), module) for statement in definition.statements)
        shape = module.shapes[definition.name] = _Shape(terms)
        if module.effects:  # such as `CASES.append(…)`, which could change anything
            shape.uses.append(Definition(module, _EFFECTS))
    return module.shapes[definition.name]


def _unnamed(statement: ast.stmt) -> ast.AST:
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            unnamed = copy.copy(statement)
            unnamed.name = ""
            return unnamed
        case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name(), value=ast.expr()):
            return statement.value  # type: ignore[return-value]
    return statement


def _body(node: Any) -> list[ast.stmt]:
    """Without the docstring."""
    match node.body:
        case [ast.Expr(value=ast.Constant(value=str())), *rest]:
            return rest
    return list(node.body)


def _within(term: Term, part: str) -> Term:
    """The term, with the variables that are in scope in this field of its node."""
    node = term.node
    if isinstance(node, _FUNCTIONS) and part == "body":
        parameters = [a.arg for a in ast.iter_child_nodes(node.args) if isinstance(a, ast.arg)]
        names = [*parameters, *_assigned(node.body if isinstance(node.body, list) else [])]
    elif isinstance(node, _COMPREHENSIONS):
        first = ast.walk(node.generators[0].iter)  # which is evaluated outside
        outer = {name.id for name in first if isinstance(name, ast.Name) and part == "generators"}
        names = [name for name in _assigned(g.target for g in node.generators) if name not in outer]
    else:
        return term
    variables, fixed = dict.fromkeys(names), set(_fixed_names(node))
    numbers = {name: number for name, number in term.numbers.items() if name not in variables}
    unused = itertools.count(max(term.numbers.values(), default=0) + 1)
    numbers |= {name: next(unused) for name in variables if name not in fixed}
    return replace(term, scope={**term.scope, **variables}, numbers=numbers)


def _fixed_names(function: ast.AST) -> Iterator[str]:
    """Those that are more than a local variable, such as a parameter, which a caller may name."""
    for node in ast.walk(function):
        match node:
            case ast.ClassDef(name=name, body=body):
                yield from (name, *_assigned(body))
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                yield from names
            case ast.alias():
                yield from _assigned([node])
            case ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                yield name
            case object(name=str(name)):  # a `def`, an `as`, or a pattern's capture
                yield name


def _assigned(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name):
                yield name
            case ast.alias() | ast.ClassDef():
                yield (getattr(node, "asname", None) or node.name).partition(".")[0]
            case _ if not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
                yield from _assigned(ast.iter_child_nodes(node))
