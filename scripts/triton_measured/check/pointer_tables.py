"""Tensors that reach a kernel only as addresses, such as the matrices of a grouped product."""

import sys
import weakref
from typing import Any
from unittest import mock

import torch

from triton_measured.check.calls import Call

_MOST_ENTRIES = 2**16  # in a table


class PointerTables:
    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()

    def listening(self) -> Any:
        """Inside, each address that the script takes is remembered for as long as its tensor."""
        real = torch.Tensor.data_ptr

        def data_ptr(tensor: torch.Tensor) -> int:
            caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            if caller not in ("torch", "triton", "triton_measured"):
                self._known[real(tensor)] = tensor if tensor._base is None else tensor._base
            return real(tensor)

        return mock.patch.object(torch.Tensor, "data_ptr", data_ptr)

    def reached_by(self, call: Call) -> dict[str, torch.Tensor]:
        """By names such as `*pointers[2]`."""
        if not self._known:
            return {}
        entries = {f"*{name}": value for name, value in call.named.items() if type(value) is int}
        for name, table in call.tensors.items():
            if table.dtype in (torch.int64, torch.uint64) and table.numel() <= _MOST_ENTRIES:
                entries |= {f"*{name}[{i}]": x for i, x in enumerate(table.flatten().tolist())}
        return {name: self._known[x] for name, x in entries.items() if x in self._known}
