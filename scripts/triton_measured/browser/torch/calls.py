"""The list of what the stand-in offers, and its one answer to everything else."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

Offered = TypeVar("Offered")

OFFERED: dict[str, Any] = {}  # by full name, such as "torch.cuda.synchronize" or "Tensor.sum"
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}  # PyTorch takes these too


class Missing(AttributeError):
    """An AttributeError, so that a script can ask `hasattr(torch, "xpu")`."""

    def __init__(self, call: str) -> None:
        super().__init__(f"The page's torch is a small stand-in over NumPy, and has no {call}.")


def lacks(owner: str, name: str) -> NoReturn:
    raise AttributeError(name) if name.startswith("__") else Missing(f"{owner}.{name}")


def offer(homes: str, names: str = "") -> Callable[[Offered], Offered]:
    """Put a thing in each home under each name, which is its own unless given."""

    def register(thing: Any) -> Any:
        for home in homes.split():
            for name in (names or thing.__name__).split():
                path = f"{home}.{name}"
                OFFERED[path] = _guarded(path, thing) if inspect.isfunction(thing) else thing
        return thing

    return register


function = functools.partial(offer, "torch")
method = functools.partial(offer, "Tensor")
both = functools.partial(offer, "torch Tensor")


def _guarded(path: str, real: Callable[..., Any]) -> Callable[..., Any]:
    """No argument is dropped in silence: one that `real` does not take is named as missing."""
    parameters = inspect.signature(real).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    positional = [each for each in parameters.values() if each.kind <= each.VAR_POSITIONAL]
    takes_many = any(each.kind is each.VAR_POSITIONAL for each in positional)
    required = [p.name for p in positional if p.default is p.empty and p.kind < p.VAR_POSITIONAL]

    @functools.wraps(real)
    def call(*arguments: Any, **given: Any) -> Any:
        out = given.pop("out", None) if path.startswith("torch.") else None
        options = {_SYNONYMS.get(name, name): value for name, value in given.items()}
        for name in options:
            if name not in parameters and not takes_any:
                raise Missing(f"{path}(…, {name}=…)")
        if len(arguments) > len(positional) and not takes_many:
            raise Missing(f"{path} with {len(arguments)} positional arguments")
        for name in required[len(arguments) :]:
            if name not in options:
                raise Missing(f"{path} without {name}")
        with np.errstate(all="ignore"):  # PyTorch overflows in silence
            answer = real(*arguments, **options)
        if out is None:
            return answer
        if isinstance(out, tuple) or (out.shape, out.dtype) != (answer.shape, answer.dtype):
            raise Missing(f"{path}(…, out=…) for an out of another shape or dtype")
        return out.copy_(answer)

    return call
