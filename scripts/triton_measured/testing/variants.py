"""Other inputs, derived from the example: other values, sizes and layouts."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from triton_measured import inputs
from triton_measured.testing.example import Example, Tensors

KINDS = ("values", "sizes", "layouts")
WIDE = 1500  # more than the usual block of 1,024
GRADIENT = "the output's gradient"
LARGE = "100 times as large"

# Each takes the tensor and the mean magnitude of its elements.
VALUES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "all negative": lambda x, mean: -x.abs() - mean,
    LARGE: lambda x, mean: 100 * x,
    "far from zero": lambda x, mean: x + 1000 * (mean if (x > 0).any() else -mean),
    "all zero": lambda x, mean: torch.zeros_like(x),
}
LAYOUTS = inputs.LAYOUTS | {
    "cut from wider rows": lambda new, *shape: new(*shape[:-1], shape[-1] + 16)[..., : shape[-1]]
}


@dataclass(frozen=True)
class Variant:
    """How an input differs from the example."""

    tensor: str = ""  # the one that gets other values or another layout
    change: str = ""  # a key of VALUES or LAYOUTS
    sizes: Mapping[int, int] = field(default_factory=dict)  # the example's size → the new one

    def __str__(self) -> str:
        parts = [f"{self.tensor} {self.change}"] * bool(self.change)
        parts += [f"size {old:,} changed to {new:,}" for old, new in self.sizes.items()]
        return ", ".join(parts) or "the example"

    @property
    def has_ties(self) -> bool:
        """Among equal elements, neither the position of a maximum nor its gradient is defined."""
        return self.tensor != GRADIENT and self.change in ("all zero", "far from zero", "expanded")

    def build(self, example: Example, on_cpu: bool = False) -> Tensors:
        """New tensors, each between bands of NaN."""
        built = {}
        for name, given in example.given.items():
            change = self.change if name == self.tensor else ""
            x = _resized(name, example.values[name], self.sizes)
            if change in VALUES:
                x = VALUES[change](x.double(), x.double()[x.isfinite()].abs().mean()).to(x.dtype)
            device = torch.device("cpu") if on_cpu else example.devices[name]
            built[name] = laid_out(x, device, change, like=given)
        return built


EXAMPLE = Variant()


def derive(example: Example, kinds: Collection[str], changed: Collection[str]) -> Iterator[Variant]:
    """`changed` names the tensors that the function writes to."""
    tensors = {name: x for name, x in example.values.items() if x.numel()}
    floats = {name: x for name, x in tensors.items() if x.is_floating_point() and x.itemsize > 1}
    signed = [name for name, x in floats.items() if (x < 0).any()]  # not scales or probabilities
    if "values" in kinds:
        # Far from zero, only the data is expected to keep its digits, and that usually comes first.
        some = {"all negative": signed, "far from zero": list(floats)[:1]}
        yield from (Variant(n, v) for n in floats for v in VALUES if n in some.get(v, floats))
    if "sizes" in kinds:
        first = next(iter(tensors.values()), torch.empty(()))
        for old in example.sizes:
            wide = [WIDE] * (first.ndim <= 2 and (old,) == first.shape[-1:] and 2 * old < WIDE)
            for new in dict.fromkeys([old - 1, 1, 2 * old, 2 * old + 1, *wide]):
                yield Variant(sizes={old: new})
            if "values" in kinds and signed and old % 2 == 0:  # Now some elements are masked.
                yield Variant(signed[0], "all negative", {old: old - 1})
    if "layouts" in kinds:
        for name, x in tensors.items():
            may_repeat = name in floats and name not in changed
            yield from (Variant(name, k) for k in LAYOUTS if _suits(k, x, may_repeat))
        if any(x.requires_grad for x in example.given.values()):
            yield from (Variant(GRADIENT, layout) for layout in ("transposed", "expanded"))


def _suits(layout: str, x: Tensor, may_repeat: bool = True) -> bool:
    least = 2 if layout in ("transposed", "cut from wider rows") else 1
    return layout in LAYOUTS and x.ndim >= least and (may_repeat or layout != "expanded")


def _resized(name: str, x: Tensor, sizes: Mapping[int, int]) -> Tensor:
    """Its first elements, or if it must grow, new ones of the same signs and magnitudes."""
    shape = [sizes.get(n, n) for n in x.shape]
    if all(new <= old for new, old in zip(shape, x.shape, strict=True)) or not x.numel():
        return x[tuple(map(slice, shape))] if x.numel() else x.new_empty(shape)
    new = inputs.Inputs(name, torch.float32, "cpu")
    drawn = x.flatten()[new.integers(x.numel(), *shape)]
    if not x.is_floating_point():
        return drawn
    return (drawn.double() * (1 - new(*shape).sigmoid() / 4)).to(x.dtype)  # so that few are equal


class _Blanks(inputs.Inputs):
    """For `LAYOUTS`: what lies around and between the elements is NaN, or for integers 0."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, str(device)

    def __call__(self, *shape: int) -> Tensor:
        buffer = self.empty(math.prod(shape) + 2 * inputs.GUARD)
        buffer.fill_(math.nan if self.dtype.is_floating_point else 0)
        return buffer[inputs.GUARD : -inputs.GUARD].view(shape)


def laid_out(x: Tensor, device: torch.device, layout: str, like: Tensor) -> Tensor:
    """A copy of x in one of `LAYOUTS`, or else in the layout of `like`."""
    new = _Blanks(x.dtype, device)
    if not x.numel():
        return new(*x.shape)
    if _suits(layout, x):
        copy: Tensor = LAYOUTS[layout](new, *x.shape)
    elif x.shape == like.shape:
        span = 1 + sum((n - 1) * s for n, s in zip(x.shape, like.stride(), strict=True))
        start = int(like.storage_offset()) % 16
        copy = new(start + span)[start:].as_strided(x.shape, like.stride())
    else:
        order = range(x.ndim) if like.is_contiguous() else like.dim_order()
        copy = new(*(x.size(axis) for axis in order)).movedim(tuple(range(x.ndim)), tuple(order))
    distinct = tuple(slice(None if stride else 1) for stride in copy.stride())
    copy[distinct] = x[distinct].to(device)
    return copy
