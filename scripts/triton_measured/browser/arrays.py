"""NumPy arrays that a kernel can be launched on. The site now shows torch in their place.

Readers' stored drafts and shared links import this module, so it stays as it was released.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from triton_measured.browser.memory import Array, address_of, unwritten

Shape = int | Sequence[int]

_generator = np.random.default_rng(0)


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """An ndarray with the methods of a tensor that launchers use."""

    def data_ptr(self) -> int:
        if any(step < 0 for step in self.strides):
            raise ValueError("a tensor cannot have a negative stride; pass its .copy()")
        return address_of(self)

    def stride(self, axis: int | None = None) -> Any:
        """In elements, where NumPy's `strides` are in bytes."""
        strides = tuple(step // self.itemsize for step in self.strides)
        return strides if axis is None else strides[axis]

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.itemsize

    def is_contiguous(self) -> bool:
        return self.flags.c_contiguous

    def contiguous(self) -> "Tensor":
        return self if self.is_contiguous() else self.copy(order="C")

    # The autotuner calls these three, for `reset_to_zero` and `restore_value`.
    def zero_(self) -> None:
        self.fill(0)

    def clone(self) -> "Tensor":
        return self.copy()

    def copy_(self, other: ArrayLike) -> None:
        self[...] = other

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Lets `x.sum()` be a number, as it is for a plain array."""
        return array[()] if array.ndim == 0 else array.view(Tensor)


def tensor(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """A contiguous copy. An array keeps its dtype, and Python's numbers become float32 or int64."""
    if dtype is None and not isinstance(data, np.ndarray | np.generic):
        dtype = {"f": np.float32, "i": np.int64}.get(np.asarray(data).dtype.kind)
    array = np.array(data, None if dtype is None else _dtype(dtype), order="C")
    _dtype(array.dtype)
    return array.view(Tensor)


def full(shape: Shape, value: float, dtype: DTypeLike = np.float32) -> Tensor:
    return np.full(shape, value, _dtype(dtype)).view(Tensor)


def empty(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    return unwritten(shape, _dtype(dtype)).view(Tensor)


def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    return full(shape, 1, dtype)


def empty_like(other: Array) -> Tensor:
    return empty(other.shape, other.dtype)


def zeros_like(other: Array) -> Tensor:
    return zeros(other.shape, other.dtype)


def arange(start: int, stop: int | None = None, dtype: DTypeLike = np.float32) -> Tensor:
    return tensor(np.arange(start, stop), dtype)


def randn(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    """Normal random numbers. Every run starts from the same seed."""
    return tensor(_generator.standard_normal(shape), dtype)


def manual_seed(seed: int) -> None:
    global _generator
    _generator = np.random.default_rng(seed)


def _dtype(dtype: Any) -> np.dtype[Any]:
    if type(dtype).__module__.startswith("triton."):
        raise TypeError(
            f"a tensor takes one of NumPy's dtypes, such as np.float32, not tl's {dtype}"
        )
    chosen: np.dtype[Any] = np.dtype(dtype)
    if chosen.kind not in "biuf":
        raise TypeError(f"a tensor holds booleans, integers or floats, not {chosen}")
    return chosen
