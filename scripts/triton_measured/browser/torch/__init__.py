"""The page's `torch`: a small stand-in over NumPy, since PyTorch does not run in a browser.

Each file offers its calls through `calls.py`, and this one puts them into modules. A call gives
PyTorch's values, dtype, shape and strides, or says that it is missing. tests/runner compares them.
"""

import functools
import math
from types import ModuleType

from triton_measured.browser.torch import (  # noqa: F401 (importing them offers their calls)
    arranging,
    autograd,
    calls,
    functional,
    modules,
    printing,
    products,
    testing,
)
from triton_measured.browser.torch.tensor import Tensor

MODULES: dict[str, ModuleType] = {}  # the bundle's `torch.py` puts them into `sys.modules`


def _module(name: str) -> ModuleType:
    if name not in MODULES:
        MODULES[name] = ModuleType(name, "A small stand-in for PyTorch, over NumPy.")
        vars(MODULES[name])["__getattr__"] = functools.partial(calls.lacks, name)
        if "." in name:
            parent, _, child = name.rpartition(".")
            setattr(_module(parent), child, MODULES[name])
    return MODULES[name]


for _path, _thing in calls.OFFERED.items():
    _home, _, _name = _path.rpartition(".")
    setattr(Tensor if _home == "Tensor" else _module(_home), _name, _thing)
vars(MODULES["torch"]).update(__version__="2.13.0+stand.in", inf=math.inf, nan=math.nan, pi=math.pi)
