"""The reader's example: its tensors by name, and which of its sizes can safely change."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from triton_measured.vocabulary import Function

Tensors = dict[str, Tensor]


class Example:
    def __init__(
        self, function: Function, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        self.positional = _parameter_names(function, len(inputs))
        named = dict(zip(self.positional, inputs, strict=True)) | dict(keywords)
        self.parameters = list(named)
        paths, self._structure = pytree.tree_flatten_with_path(named)
        self._leaves = {f"{path[0].key}{pytree.keystr(path[1:])}": leaf for path, leaf in paths}  # type: ignore[attr-defined]
        self.given = {name: x for name, x in self._leaves.items() if isinstance(x, Tensor)}
        self.devices = {name: x.device for name, x in self.given.items()}  # to be tried on
        # On the CPU, they can still be shown after a kernel has crashed the GPU.
        self.values = {name: x.detach().cpu() for name, x in self.given.items()}
        self.sizes = list(dict.fromkeys(n for x in self.given.values() for n in x.shape if n > 1))
        self.indices = {name: x for name, x in self.values.items() if self._may_point(name)}

    def arguments(self, tensors: Tensors) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Positional and by keyword, with these tensors in place of the example's."""
        named = pytree.tree_unflatten((self._leaves | tensors).values(), self._structure)
        return tuple(named.pop(name) for name in self.positional), named

    def tensors_of(self, parameter: int | str) -> list[str]:
        """The names of the tensors in one argument, which may be a list of them."""
        name = dict(enumerate(self.positional)).get(parameter, parameter)  # type: ignore[arg-type]
        if names := [tensor for tensor in self.given if tensor.partition("[")[0] == name]:
            return names
        raise ValueError(f"{parameter!r} is not among the tensors: {', '.join(self.given)}")

    def may_resize(self, old: int, new: int) -> bool:
        """Whether every integer in the arguments still means what it did.

        Nothing says what an integer is for. It may be a length, an index or the end of a group.
        """
        counts = {x.numel() for x in self.given.values() if old in x.shape}
        for leaf in self._leaves.values():
            for number in leaf if isinstance(leaf, torch.Size) else [leaf]:
                if type(number) is int and (number in (old, *counts) or new < number < old):
                    return False
        for x in self.indices.values():
            largest, totals = int(x.max()), {int(x.max()), int(x.sum())}
            if old in totals or new <= largest < old:
                return False
            if totals & set(self.sizes) and any(abs(old - n) <= 1 for n in x.shape):
                return False  # the groups that it divides a size into
        if any(old in x.shape for x in self.indices.values()):  # More of them might collide.
            return new < old and all(old not in x.shape[1:] for x in self.indices.values())
        return new > old or not self.indices

    def _may_point(self, name: str) -> bool:
        """Whether it could hold positions in another tensor. Packed weights, say, could not."""
        x, others = self.values[name], [y.numel() for n, y in self.given.items() if n != name]
        is_index = x.dtype in (torch.int16, torch.int32, torch.int64) and x.numel() > 0
        return is_index and bool(others) and int(x.max()) <= max(others)


def _parameter_names(function: Function, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in, such as torch.add
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [names[i] if i < len(names) else f"input {i}" for i in range(count)]
