"""Undoing what a run changed, since starting Python afresh would take seconds.

This is for accidents, and for the interpreter's own patches. It is no defence against hostile code:
docs/assets/runner-python.js has that.
"""

import contextlib
import gc
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from triton_measured.browser import arrays, torch

_MISSING = object()


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Give the block an empty folder and fixed seeds, then put modules and settings back."""
    modules, path, environment = dict(sys.modules), list(sys.path), dict(os.environ)
    depth, home = sys.getrecursionlimit(), os.getcwd()
    random.seed(0)
    np.random.seed(0)
    arrays.manual_seed(0)
    torch.MODULES["torch"].manual_seed(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        np.printoptions(),
        np.errstate(all="ignore"),  # a GPU overflows in silence too
        warnings.catch_warnings(),
    ):
        os.chdir(folder)
        try:
            with names_restored():
                yield
        finally:
            sys.setrecursionlimit(depth)
            sys.settrace(None)
            sys.path[:] = path
            os.chdir(home)
            os.environ.clear()
            os.environ.update(environment)
            for name, module in list(sys.modules.items()):
                if name not in modules and _is_the_readers(module, folder):
                    del sys.modules[name]
            sys.modules.update(modules)
            gc.collect()


@contextlib.contextmanager
def names_restored() -> Iterator[None]:
    """Undo the block's assignments to modules and classes, such as `np.zeros = ...`."""
    namespaces = [(owner, dict(vars(owner))) for owner in _owners()]
    try:
        yield
    finally:
        for owner, saved in namespaces:
            _restore(owner, saved)


def _owners() -> list[Any]:
    """Every module, and the classes of Triton and of this project."""
    modules = [module for module in sys.modules.values() if isinstance(module, ModuleType)]
    classes = {
        value
        for module in modules
        if module.__name__.startswith("triton")
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__.startswith("triton")
    }
    return [*{*modules, *torch.MODULES.values()}, *classes]


def _restore(owner: Any, saved: dict[str, Any]) -> None:
    """Calls no built-in function before those are back, as the run may have replaced one."""
    now = owner.__dict__
    changed = [name for name in saved if now.get(name, _MISSING) is not saved[name]]
    added = now.keys() - saved.keys()
    if owner.__class__ is ModuleType:
        now.update({name: saved[name] for name in changed})
    else:
        for name in changed:
            setattr(owner, name, saved[name])
    for name in added:
        is_submodule = sys.modules.get(f"{owner.__name__}.{name}") is now[name]
        if not is_submodule and not name.startswith("__"):
            delattr(owner, name)


def _is_the_readers(module: object, folder: str) -> bool:
    """A library that was first imported during the run stays, as not all can be loaded twice."""
    return str(getattr(module, "__file__", "")).startswith(os.path.realpath(folder))
