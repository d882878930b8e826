"""As much of autograd as a forward pass touches. Nothing here computes a gradient."""

import contextlib
from typing import Any

from triton_measured.browser.torch import tensor
from triton_measured.browser.torch.calls import function, method, offer
from triton_measured.browser.torch.tensor import Tensor


@contextlib.contextmanager
def _tracking(mode: bool) -> Any:
    before, tensor.grad_enabled = tensor.grad_enabled, mode
    try:
        yield
    finally:
        tensor.grad_enabled = before


@function("no_grad inference_mode")
def no_grad(decorated: Any = None, /) -> Any:
    """For `with no_grad():`, `@no_grad()` and `@no_grad`."""
    if callable(decorated):
        return _tracking(False)(decorated)
    return _tracking(decorated is False)


function("enable_grad")(lambda: _tracking(True))
function("is_grad_enabled")(lambda: tensor.grad_enabled)


@method()
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    if requires_grad and not x.dtype.is_floating_point:
        raise RuntimeError("only Tensors of floating point dtype can require gradients")
    x.requires_grad = requires_grad
    return x


@offer("torch.autograd.function")
class FunctionCtx:
    needs_input_grad: tuple[bool, ...]

    def save_for_backward(self, *tensors: Tensor) -> None:
        self.saved_tensors = tensors


@offer("torch.autograd torch.autograd.function")
class Function:
    forward: Any
    setup_context: Any = None

    @classmethod
    def apply(cls, *arguments: Any) -> Any:
        ctx = FunctionCtx()
        ctx.needs_input_grad = tuple(getattr(each, "requires_grad", False) for each in arguments)
        with no_grad():
            if cls.setup_context is None:
                outputs = cls.forward(ctx, *arguments)
            else:
                outputs = cls.forward(*arguments)
                cls.setup_context(ctx, arguments, outputs)
        for output in outputs if isinstance(outputs, tuple) else [outputs]:
            if isinstance(output, Tensor):
                tensor.tracked(output, [each for each in arguments if isinstance(each, Tensor)])
        return outputs
