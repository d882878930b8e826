"""New tensors: from data, from a shape, from another tensor's shape, and random ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import devices, dtypes, layout
from triton_measured.browser.torch.calls import Missing, both, function, method, offer
from triton_measured.browser.torch.dtypes import DType
from triton_measured.browser.torch.layout import Ints
from triton_measured.browser.torch.tensor import (
    Tensor,
    allocate,
    dtype_of,
    over,
    read,
    result_type,
    span,
    tracked,
    write,
)

CONTIGUOUS = function("contiguous_format")("torch.contiguous_format")
PRESERVE = function("preserve_format")("torch.preserve_format")


@function()
class Generator:
    """Its numbers are NumPy's, so a seed does not give the ones that PyTorch would."""

    def __init__(self, device: object = None) -> None:
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> "Generator":
        self.numbers = np.random.default_rng(seed % 2**64)
        return self


_default = Generator()


@offer("torch torch.random torch.cuda", "manual_seed manual_seed_all")
def manual_seed(seed: int) -> Generator:
    return _default.manual_seed(seed)


def numbers(generator: Generator | None = None) -> np.random.Generator:
    return (generator or _default).numbers


def _new(
    shape: Ints,
    usual: DType,
    values: Any = None,
    like: Tensor | None = None,
    /,
    *,
    dtype: DType | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str = CONTIGUOUS,
    **others: object,
) -> Tensor:
    """Takes the options that all of PyTorch's makers share."""
    for name in others:
        raise Missing(f"{name}=… for a new tensor")
    keeps = like is not None and memory_format == PRESERVE
    strides = layout.preserved(shape, like.stride()) if like is not None and keeps else None
    place = devices.resolved(device, None if like is None else like.device)
    x = allocate(shape, usual if dtype is None else dtype, place, strides)
    if values is not None:
        write(x, values)
    return x.requires_grad_(requires_grad)  # type: ignore[no-any-return]


def _like(x: Tensor, values: Any = None, **options: Any) -> Tensor:
    return _new(x.shape, x.dtype, values, x, **{"memory_format": PRESERVE, **options})


def _shape(sizes: tuple[Any, ...], options: dict[str, Any]) -> Ints:
    return layout.integers(*sizes or [options.pop("size", None)])


def _plain(data: Any) -> Any:
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [_plain(each) for each in data]
    return data.item() if isinstance(data, Tensor) else data


def _dtypes_in(data: Any) -> set[DType]:
    if isinstance(data, Sequence) and not isinstance(data, str):
        return set().union(*map(_dtypes_in, data))
    is_numpy = isinstance(data, np.ndarray | np.generic)
    return {dtypes.of_array(np.asarray(data)) if is_numpy else dtype_of(data)}


def fitting(values: Any, dtype: DType) -> Any:
    """Python's numbers must fit an integer type. A tensor's would wrap around."""
    if dtype.kind == dtypes.INTEGER and np.size(values):
        limits = np.iinfo(dtype.name)
        lowest = limits.min or -limits.max * (np.asarray(values).dtype.kind != "f")  # -1 is 255
        if not all(lowest <= each <= limits.max for each in np.ravel(values).tolist()):
            raise RuntimeError(f"value cannot be converted to type {dtype.name} without overflow")
    return values


@function()
def tensor(data: Any, **options: Any) -> Tensor:
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return _like(data, read(data), **options)
    found = _dtypes_in(data) or {dtypes.float32}
    usual = found.pop()
    for other in found:
        usual = dtypes.promote_types(usual, other)
    values = fitting(np.array(_plain(data)), dtypes.checked(options.get("dtype") or usual))
    return _new(values.shape, usual, values, **options)


@function()
def as_tensor(data: Any, dtype: DType | None = None, device: Any = None) -> Any:
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(dtype=dtype, device=device)
    return tensor(data, dtype=dtype, device=device)


@function()
def from_numpy(array: Array) -> Tensor:
    """Shares the array's memory."""
    if any(step < 0 or step % array.itemsize for step in array.strides):
        raise ValueError("a tensor cannot have a negative stride; pass the array's .copy()")
    strides = tuple(step // array.itemsize for step in array.strides)
    flat = np.lib.stride_tricks.as_strided(array, [span(array.shape, strides)], [array.itemsize])
    return over(flat, dtypes.of_array(array), devices.CPU, array.shape, strides)


@function()
def empty_strided(size: Ints, stride: Ints, *, dtype: Any = None, device: Any = None) -> Tensor:
    return allocate(tuple(size), dtype or dtypes.float32, devices.resolved(device), tuple(stride))


def _offer_filled(name: str, value: int | None) -> None:
    def new(*sizes: Any, **options: Any) -> Tensor:
        return _new(_shape(sizes, options), dtypes.float32, value, **options)

    def beside(x: Tensor, *sizes: Any, **options: Any) -> Tensor:
        return _new(_shape(sizes, options), x.dtype, value, x, **options)

    function(name)(new)
    method(f"new_{name}")(beside)
    function(f"{name}_like")(lambda input, **options: _like(input, value, **options))


_offer_filled("empty", None)
_offer_filled("zeros", 0)
_offer_filled("ones", 1)


def _fill_value(value: Any, usual: DType, options: dict[str, Any]) -> Any:
    return fitting(_plain(value), dtypes.checked(options.get("dtype") or usual))


@function()
def full(size: Ints, fill_value: Any, **options: Any) -> Tensor:
    usual = dtype_of(_plain(fill_value))
    return _new(tuple(size), usual, _fill_value(fill_value, usual, options), **options)


@function()
def full_like(input: Tensor, fill_value: Any, **options: Any) -> Tensor:
    return _like(input, _fill_value(fill_value, input.dtype, options), **options)


@method()
def new_full(x: Tensor, size: Ints, fill_value: Any, **options: Any) -> Tensor:
    return _new(tuple(size), x.dtype, _fill_value(fill_value, x.dtype, options), x, **options)


@function()
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    start, end, step = _plain([0, start, step] if end is None else [start, end, step])
    if not step or (end - start) * step < 0:
        raise RuntimeError("upper bound and lower bound inconsistent with step sign")
    values = start + step * np.arange(math.ceil((end - start) / step), dtype=np.int64)
    return _new(values.shape, result_type(start, end, step), values, **options)


@function()
def linspace(start: float, end: float, steps: int, **options: Any) -> Tensor:
    return _new((steps,), dtypes.float32, np.linspace(start, end, steps), **options)


@function()
def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    values = np.eye(n, m)
    return _new(values.shape, dtypes.float32, values, **options)


def _floats(x: Tensor) -> Tensor:
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"these random numbers are floats, and the tensor is {x.dtype}")
    return x


@method()
def normal_(x: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    return write(_floats(x), numbers(generator).normal(mean, std, x.shape))


@method()
def uniform_(x: Tensor, a: float = 0, b: float = 1, /, *, generator: Any = None) -> Tensor:
    values = dtypes.rounded(numbers(generator).uniform(a, b, x.shape), _floats(x).dtype)
    return write(x, np.where(values < b, values, a))  # rounding must not reach the upper end


def _offer_random(name: str, fill: Callable[..., Tensor]) -> None:
    def drawn(x: Tensor, generator: Generator | None) -> Tensor:
        fill(x.detach(), generator=generator)
        return x

    def new(*sizes: Any, generator: Any = None, **options: Any) -> Tensor:
        return drawn(_new(_shape(sizes, options), dtypes.float32, **options), generator)

    function(name)(new)
    function(f"{name}_like")(lambda input, **options: drawn(_like(input, **options), None))


_offer_random("randn", normal_)
_offer_random("rand", uniform_)


@function()
def randint(*given: Any, generator: Any = None, **options: Any) -> Tensor:
    named = [options.pop(name) for name in ("low", "high", "size") if name in options]
    *bounds, size = *given, *named
    low, high = bounds if len(bounds) == 2 else (0, *bounds)
    fitting([low, high - 1], options.get("dtype") or dtypes.int64)
    values = numbers(generator).integers(low, high, tuple(size), np.int64)
    return _new(tuple(size), dtypes.int64, values, **options)


@function()
def randperm(n: int, *, generator: Any = None, **options: Any) -> Tensor:
    return _new((n,), dtypes.int64, numbers(generator).permutation(n), **options)


@both()
def clone(input: Tensor, *, memory_format: str = PRESERVE) -> Tensor:
    return tracked(_like(input, read(input), memory_format=memory_format), [input])


@method()
def is_contiguous(x: Tensor, memory_format: str = CONTIGUOUS) -> bool:
    return layout.is_dense(x.shape, x.stride())


@method()
def contiguous(x: Tensor, memory_format: str = CONTIGUOUS) -> Tensor:
    return x if is_contiguous(x) else clone(x, memory_format=CONTIGUOUS)


@method()
def to(
    x: Tensor,
    *targets: Any,
    dtype: DType | None = None,
    device: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: str = PRESERVE,
) -> Tensor:
    for target in targets:
        if isinstance(target, Tensor):
            dtype, device = target.dtype, target.device
        elif isinstance(target, str | int | devices.Device):
            device = target
        elif target is not None:
            dtype = dtypes.checked(target)
    if (dtype or x.dtype, devices.resolved(device, x.device), copy) == (x.dtype, x.device, False):
        return x if memory_format == PRESERVE else contiguous(x)
    return tracked(_like(x, read(x), dtype=dtype, device=device, memory_format=memory_format), [x])


def _offer_conversion(name: str, target: Any) -> None:
    method(name)(lambda x: to(x, target))


_CONVERSIONS = "float float32", "double float64", "half float16", "bfloat16 bfloat16", "bool bool"
for _pair in (*_CONVERSIONS, "long int64", "int int32", "short int16", "char int8", "byte uint8"):
    _offer_conversion(_pair.split()[0], dtypes.BY_NAME[_pair.split()[1]])
_offer_conversion("cpu", devices.CPU)
method("cuda")(lambda x, device="cuda", non_blocking=False: to(x, device))
method("type_as")(lambda x, other: to(x, other))
method("type")(lambda x, dtype: to(x, dtypes.checked(dtype)))
