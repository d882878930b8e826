"""One launch as the script wrote it, and what the compiler would make of its arguments."""

import inspect
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from triton_measured.check.cards import listed
from triton_measured.check.findings import Load, Place
from triton_measured.trace.accesses import Access, Launch

VECTOR_BYTES = 16


@dataclass
class Call:
    kernel: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]  # by keyword: arguments of the kernel, and such as num_warps
    place: Place

    @property
    def name(self) -> str:
        return str(self.kernel.fn.__name__)

    @cached_property
    def named(self) -> dict[str, Any]:
        parameters = inspect.signature(self.kernel.fn).parameters
        defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        return defaults | dict(zip(parameters, self.arguments, strict=False)) | self.options

    @cached_property
    def constants(self) -> dict[str, Any]:
        types = inspect.get_annotations(self.kernel.fn)
        return {
            name: value
            for name, value in self.named.items()
            if "constexpr" in str(types.get(name)) or name not in self.kernel.arg_names
        }

    @cached_property
    def tensors(self) -> dict[str, torch.Tensor]:
        bases = {n: v.base if hasattr(v, "block_shape") else v for n, v in self.named.items()}
        return {name: base for name, base in bases.items() if isinstance(base, torch.Tensor)}

    @property
    def version(self) -> str:
        """The same for two launches that Triton compiles to the same code."""
        kinds = {n: v if n in self.constants else _kind(v) for n, v in self.named.items()}
        return repr((id(self.kernel), len(self.arguments), kinds))

    @property
    def settings(self) -> str:
        shown = {n: v for n, v in self.constants.items() if isinstance(v, int | float | str)}
        return ", ".join(f"{n}={v!r}" for n, v in shown.items() if (n, v) != ("num_ctas", 1))

    def obstacles(self) -> Iterator[str]:
        """What keeps the compiler from knowing that addresses are multiples of 16."""
        settings = getattr(self.kernel, "kwargs", {})
        hidden = [*(settings.get("do_not_specialize") or ())]
        hidden += settings.get("do_not_specialize_on_alignment") or ()
        ragged = []
        for position, name in enumerate(self.kernel.arg_names):
            value = self.named.get(name)
            if name in hidden or position in hidden:
                yield f"{name} is under do_not_specialize"
            elif name in self.tensors and self.tensors[name].data_ptr() % VECTOR_BYTES:
                yield f"{name} does not start on a multiple of 16 bytes"
            elif type(value) is int and name not in self.constants and value != 1 and value % 16:
                ragged.append(f"{name} = {value}")
        if ragged:
            yield f"16 does not divide {listed(ragged, 'or')}"

    def grid(self, given: Any) -> tuple[int, ...]:
        """The grid as a GPU would take it. The interpreter alone refuses a list, for example."""
        grid = given(self.named) if callable(given) else given
        try:
            sizes = tuple(map(operator.index, grid))
        except TypeError:
            sizes = ()
        if not 1 <= len(sizes) <= 3:
            raise TypeError(f"The grid must be a tuple of one to three integers, not {grid!r}")
        return sizes


def _kind(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_kind(item) for item in value]
    if hasattr(value, "block_shape"):
        return _kind(value.base), value.block_shape
    if hasattr(value, "data_ptr"):
        return value.dtype, value.data_ptr() % VECTOR_BYTES == 0
    if type(value) is int:
        return value == 1, value % 16 == 0, -(2**31) <= value < 2**31, value < 2**63
    return type(value) if isinstance(value, float | bool) else value


def contiguous_loads(launch: Launch) -> tuple[Load, ...]:
    """For each line that loads neighbouring elements, one of its loads: unmasked, if any is.

    A descriptor's loads are left out. Its alignment is promised, and on the cards that it is meant
    for the copy engine moves the tile, so there is no thread's load to be narrow.
    """
    chosen: dict[tuple[Place, int, str], Access] = {}
    for access in launch.accesses:
        key = Place(access.file, access.line), access.outer_line, access.tensor
        is_by_pointers = access.kind == "load" and not access.through_descriptor
        if is_by_pointers and (key not in chosen or access.mask.all()):
            chosen[key] = access
    return tuple(
        Load(*key, access.width, run, access.mask.size, bool(access.mask.all()))
        for key, access in chosen.items()
        if (run := _run(access)) > 1
    )


def _run(access: Access) -> int:
    """How many elements along some axis of the block are always neighbours in memory."""
    run = VECTOR_BYTES // access.width
    while run > 1:
        for axis, length in enumerate(access.addresses.shape):
            if length >= run:
                groups = np.moveaxis(access.addresses, axis, -1).reshape(-1, run)
                if (np.diff(groups) == access.width).all():
                    return run
        run //= 2
    return 1
