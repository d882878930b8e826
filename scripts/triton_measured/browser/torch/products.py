"""Matrix products. Each is added up in float64 and rounded once, so none of them is tf32."""

from typing import Any

import numpy as np

from triton_measured.browser.torch.calls import both, function, method
from triton_measured.browser.torch.elementwise import same_dtype
from triton_measured.browser.torch.tensor import Tensor, read, result


@both()
@method("__matmul__")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = read(input), read(other)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        shapes = " and ".join("x".join(map(str, each.shape)) for each in (a, b))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes})")
    return result(a @ b, same_dtype(input, other), input, other)


def _offer_product(name: str, *ranks: int) -> None:
    def product(input: Tensor, other: Tensor, /) -> Any:
        if (input.ndim, other.ndim) != ranks or input.shape[:-2] != other.shape[:-2]:
            raise RuntimeError(
                f"{name} takes tensors of {ranks[0]} and {ranks[1]} dimensions and does not "
                f"broadcast, but got {list(input.shape)} and {list(other.shape)}"
            )
        return matmul(input, other)

    both(name)(product)


_offer_product("dot", 1, 1)
_offer_product("mv", 2, 1)
_offer_product("mm", 2, 2)
_offer_product("bmm", 3, 3)


@both()
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    values = alpha * read(mat1.double().mm(mat2.double()))
    values += beta * read(input) if beta else 0
    return result(values, same_dtype(input, mat1, mat2), input, mat1, mat2)


@both()
def outer(input: Tensor, vec2: Tensor) -> Any:
    if (input.ndim, vec2.ndim) != (1, 1):
        raise RuntimeError("outer: Expected 1-D arguments")
    return input.unsqueeze(1).mul(vec2)


@function()
def einsum(equation: str, *operands: Any) -> Tensor:
    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    return result(np.einsum(equation, *map(read, tensors)), same_dtype(*tensors), *tensors)
