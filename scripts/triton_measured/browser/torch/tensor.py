"""The tensor: a shape and strides over flat memory. Other files here give it most methods."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from triton_measured.browser import memory
from triton_measured.browser.memory import Array
from triton_measured.browser.torch import dtypes, layout
from triton_measured.browser.torch.calls import Missing, both, function, lacks
from triton_measured.browser.torch.devices import CPU, Device
from triton_measured.browser.torch.dtypes import DType
from triton_measured.browser.torch.layout import Ints, Size

grad_enabled = True


@function()
class Tensor:
    """Not an ndarray, so that none of NumPy's methods can pass for PyTorch's."""

    shape: Size
    dtype: DType
    device: Device
    _storage: Array
    _strides: Ints
    _offset: int
    requires_grad = False
    is_leaf = True
    grad = None
    __array_priority__ = 1000  # NumPy's operators then leave the work to ours

    def __init__(self, *_: object, **__: object) -> None:
        raise Missing("torch.Tensor(…), but it has torch.tensor(…)")

    def __getattr__(self, name: str) -> Any:
        lacks("Tensor", name)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.shape.numel() * self.itemsize

    @property
    def is_cuda(self) -> bool:
        return self.device != CPU

    def get_device(self) -> int:
        return 0 if self.is_cuda else -1

    def dim(self) -> int:
        return self.ndim

    def element_size(self) -> int:
        return self.itemsize

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[layout.axis(dim, self.ndim)]

    def stride(self, dim: int | None = None) -> Any:
        return self._strides if dim is None else self._strides[layout.axis(dim, self.ndim)]

    def storage_offset(self) -> int:
        return self._offset

    def data_ptr(self) -> int:
        return memory.address_of(self._storage) + self._offset * self.itemsize

    def tolist(self) -> Any:
        return read(self).tolist()

    def item(self) -> Any:
        if (count := self.shape.numel()) != 1:
            raise RuntimeError(f"a Tensor with {count} elements cannot be converted to Scalar")
        return read(self).item()

    def numpy(self) -> Array:
        if self.is_cuda:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use .cpu() first.")
        if self.requires_grad and grad_enabled:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use .detach().")
        if self.dtype == dtypes.bfloat16:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return stored(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d tensor")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Tensor"]:
        return (self.select(0, index) for index in range(len(self)))

    def __bool__(self) -> bool:
        if (count := self.shape.numel()) != 1:
            amount = "more than one value" if count else "no values"
            raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self.shape else format(self.item(), spec)


def over(storage: Array, dtype: DType, device: Device, shape: Ints, strides: Ints) -> Tensor:
    x = object.__new__(Tensor)
    x._storage, x.dtype, x.device = storage, dtype, device
    x.shape, x._strides, x._offset = Size(shape), tuple(strides), 0
    return x


def span(shape: Ints, strides: Ints) -> int:
    """Elements from the first to the last, with the gaps."""
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else last + 1


def allocate(shape: Ints, dtype: DType, device: Device, strides: Ints | None = None) -> Tensor:
    if any(length < 0 for length in shape):
        raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
    strides = layout.dense(shape) if strides is None else strides
    storage = memory.unwritten(span(shape, strides), np.dtype(dtypes.checked(dtype).stored_as))
    return over(storage, dtype, device, shape, strides)


def view_of(x: Tensor, shape: Ints, strides: Ints, skip: int = 0) -> Tensor:
    view = over(x._storage, x.dtype, x.device, shape, strides)
    view._offset = x._offset + skip
    view.requires_grad, view.is_leaf = x.requires_grad, not x.requires_grad
    return view


def stored(x: Tensor) -> Array:
    """Its memory as an array, which can be written to."""
    steps = [stride * x.itemsize for stride in x._strides]
    return np.lib.stride_tricks.as_strided(x._storage[x._offset :], x.shape, steps)


def read(x: Tensor) -> Array:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a Tensor, not {type(x).__name__}")
    return dtypes.decoded(stored(x), x.dtype)


def write(x: Tensor, values: Any, index: Any = ...) -> Tensor:
    if x.requires_grad and x.is_leaf and grad_enabled:
        raise RuntimeError("a leaf Variable that requires grad is used in an in-place operation.")
    stored(x)[index] = dtypes.encoded(values, x.dtype)
    return x


def result(values: Any, dtype: DType, *inputs: Any, strides: Ints | None = None) -> Tensor:
    """A new tensor, which has its device and its need for a gradient from the inputs."""
    tensors = [each for each in inputs if isinstance(each, Tensor)]
    devices = {each.device for each in tensors if each.shape or each.is_cuda} or {CPU}
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            "cuda:0 and cpu!"
        )
    x = allocate(np.shape(values), dtype, devices.pop(), strides)
    return tracked(write(x, values), tensors)


def tracked(x: Tensor, inputs: list[Tensor]) -> Tensor:
    if grad_enabled and x.dtype.is_floating_point and any(each.requires_grad for each in inputs):
        x.requires_grad, x.is_leaf = True, False
    return x


def dtype_of(operand: Any) -> DType:
    if isinstance(operand, Tensor):
        return operand.dtype
    if isinstance(operand, bool | np.bool_):
        return dtypes.boolean
    if isinstance(operand, int | np.integer):
        return dtypes.int64
    if isinstance(operand, float | np.floating):
        return dtypes.float32
    raise TypeError(f"expected a Tensor or a number, not {type(operand).__name__}")


@function()
def result_type(*operands: Any) -> DType:
    """A number, or a tensor with no axes, widens the result only to a later kind, such as float."""
    ranks: dict[int, list[DType]] = {}
    for each in operands:
        rank = 2 if not isinstance(each, Tensor) else 0 if each.shape else 1
        ranks.setdefault(rank, []).append(dtype_of(each))
    widest = [functools.reduce(dtypes.promote_types, ranks[rank]) for rank in sorted(ranks)]
    return max(widest, key=lambda dtype: dtype.kind)


@both("numel nelement")
def numel(input: Tensor) -> int:
    return math.prod(input.shape)


@both()
def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


@function()
def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)
