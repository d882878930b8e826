"""The registry of block directives. Each module in `directives/` adds its own.

A directive is a function from the page and its arguments to HTML. Its signature is its syntax:
positional parameters are the words of the line, and keyword-only ones its `name=value` options.
It raises ProjectError for an author's mistake, and lets Withheld through for a gap in evidence.
The same modules may add functions for numbers and claims, with `@inline_function`.
"""

import importlib
import inspect
import pkgutil
import re
import shlex
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from markupsafe import Markup

from triton_measured.pages import directives
from triton_measured.pages.measurements import Withheld
from triton_measured.pages.page import Page
from triton_measured.pages.readings import Reading
from triton_measured.records.errors import ProjectError

Directive = Callable[..., Markup]
D = TypeVar("D", bound=Directive)

InlineFunction = Callable[..., Reading | float | str | bool]
F = TypeVar("F", bound=InlineFunction)

_registered: dict[str, Directive] = {}
_inline_functions: dict[str, InlineFunction] = {}


def directive(function: D) -> D:
    """Make `function` available to pages as `::: its-name`."""
    _registered[function.__name__.replace("_", "-")] = function
    return function


def inline_function(function: F) -> F:
    """Let expressions call `function`. It gets the `Measurements`, then the page's arguments."""
    _inline_functions[function.__name__] = function
    return function


def all_directives() -> dict[str, Directive]:
    _load_modules()
    return _registered


def all_inline_functions() -> dict[str, InlineFunction]:
    _load_modules()
    return _inline_functions


@cache
def _load_modules() -> None:
    for module in pkgutil.iter_modules(directives.__path__):
        importlib.import_module(f"{directives.__name__}.{module.name}")


def expand(page: Page, line: str) -> Markup:
    """The HTML for one `::: name arguments` line."""
    with page.blame(line):
        name, arguments, options = _split(line.strip().removeprefix(":::"))
        known = all_directives()
        if name not in known:
            raise ProjectError(f"no directive {name!r}; there are: {', '.join(sorted(known))}")
        try:
            inspect.signature(known[name]).bind(page, *arguments, **options)
        except TypeError as error:
            raise ProjectError(str(error)) from error
        try:
            return known[name](page, *arguments, **options)
        except Withheld as gap:
            return page.withhold_figure(gap)


def _split(text: str) -> tuple[str, list[str], dict[str, str]]:
    try:
        name, *words = shlex.split(text) or [""]
    except ValueError as error:
        raise ProjectError(str(error)) from error
    options = [word for word in words if re.match(r"[a-z_]+=", word)]
    arguments = [word for word in words if word not in options]
    return name, arguments, dict(option.split("=", 1) for option in options)
