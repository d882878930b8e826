"""As much of `torch.nn` as a wrapper around a launcher needs. It has none of PyTorch's layers."""

from collections.abc import Iterator
from typing import Any, Self

from triton_measured.browser.torch import dtypes
from triton_measured.browser.torch.calls import lacks, offer
from triton_measured.browser.torch.tensor import Tensor


@offer("torch.nn")
class Parameter(Tensor):
    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        vars(self).update(vars(data.detach().requires_grad_(requires_grad)))


@offer("torch.nn")
class Module:
    training = True

    def __init__(self) -> None:
        self._buffers: list[str] = []

    def __getattr__(self, name: str) -> Any:
        lacks(type(self).__name__, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.forward(*arguments, **options)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._buffers.append(name)
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def modules(self) -> Iterator["Module"]:
        yield self
        for child in vars(self).values():
            if isinstance(child, Module):
                yield from child.modules()

    def parameters(self) -> Iterator[Parameter]:
        return (x for m in self.modules() for x in vars(m).values() if isinstance(x, Parameter))

    def train(self, mode: bool = True) -> Self:
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def to(self, *targets: Any, **options: Any) -> Self:
        """Parameters and buffers move, and only floats change their dtype."""
        for module in self.modules():
            for name, x in vars(module).items():
                if isinstance(x, Parameter) or (name in module._buffers and x is not None):
                    moved = x.detach().to(*targets, **options)
                    moved = moved if x.dtype.is_floating_point else x.to(moved.device)
                    if isinstance(x, Parameter):
                        vars(x).update(vars(Parameter(moved, x.requires_grad)))
                    else:
                        setattr(module, name, moved)
        return self

    def cuda(self, device: Any = "cuda") -> Self:
        return self.to(device)

    def half(self) -> Self:
        return self.to(dtypes.float16)
