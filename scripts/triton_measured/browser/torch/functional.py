"""`torch.nn.functional`: what kernels are most often compared with."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from triton_measured.browser.memory import Array
from triton_measured.browser.torch import creation, dtypes, layout
from triton_measured.browser.torch.calls import Missing, offer
from triton_measured.browser.torch.elementwise import copy_, erf, mapped, same_dtype, sigmoid
from triton_measured.browser.torch.indexing import positions
from triton_measured.browser.torch.reductions import log_softmax
from triton_measured.browser.torch.tensor import Tensor, read, result

functional = functools.partial(offer, "torch.nn.functional")


def _activated(compute: Callable[[Array], Any], x: Tensor, inplace: bool = False) -> Tensor:
    if not x.dtype.is_floating_point:
        raise RuntimeError(f"this activation takes floats, not {x.dtype}")
    y = mapped(compute, x.dtype, x)
    return copy_(x, y) if inplace else y


functional("relu")(lambda input, inplace=False: input.relu_() if inplace else input.relu())
functional("sigmoid")(lambda input: input.sigmoid())
functional("tanh")(lambda input: input.tanh())


@functional()
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _activated(lambda x: x * sigmoid(x), input, inplace)


@functional()
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _activated(lambda x: np.where(x > 0, x, x * negative_slope), input, inplace)


@functional()
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _activated(lambda x: np.where(x > 0, x, alpha * np.expm1(x)), input, inplace)


@functional()
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    def compute(x: Array) -> Any:
        return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)

    return _activated(compute, input)


@functional()
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    curves: dict[str, Callable[[Array], Any]] = {
        "none": lambda x: erf(x / math.sqrt(2)),
        "tanh": lambda x: np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    }
    return _activated(lambda x: x / 2 * (1 + curves[approximate](x)), input)


@functional()
def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    if not training or not p:
        return input
    is_kept = creation.numbers().random(input.shape) >= p
    return _activated(lambda x: x * is_kept / (1 - p or 1), input)


def _normalized(x: Tensor, shape: Any, weight: Any, bias: Any, eps: float, center: bool) -> Tensor:
    shape = tuple(shape)
    given = [x.shape[-len(shape) :], *(each.shape for each in (weight, bias) if each is not None)]
    if not shape or set(given) != {shape} or not x.dtype.is_floating_point:
        raise RuntimeError(
            f"Given normalized_shape={list(shape)}, expected floats whose shapes end in it, "
            f"but got {x.dtype} and {[list(each) for each in given]}"
        )
    values, axes = read(x), tuple(range(-len(shape), 0))
    values -= values.mean(axes, keepdims=True) if center else 0
    values /= np.sqrt((values**2).mean(axes, keepdims=True) + eps)
    values *= 1 if weight is None else read(weight)
    values += 0 if bias is None else read(bias)
    return result(values, x.dtype, x, weight, bias)


@offer("torch torch.nn.functional")
def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    return _normalized(input, normalized_shape, weight, bias, eps, center=True)


@offer("torch torch.nn.functional")
def rms_norm(input: Tensor, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
    usual = dtypes.finfo(dtypes.promote_types(input.dtype, dtypes.float32)).eps
    return _normalized(input, normalized_shape, weight, None, usual if eps is None else eps, False)


@functional()
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Any:
    return input.div(input.norm(p, dim, keepdim=True).clamp(min=eps))


@functional()
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    values = read(input.double().matmul(weight.double().t())) + (0 if bias is None else read(bias))
    return result(values, same_dtype(input, weight, bias), input, weight, bias)


@functional()
def embedding(input: Tensor, weight: Tensor) -> Tensor:
    return result(read(weight)[positions(input, len(weight))], weight.dtype, input, weight)


@functional()
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return result(positions(tensor, count)[..., None] == np.arange(count), dtypes.int64, tensor)


@functional()
def pad(input: Tensor, pad: Any, mode: str = "constant", value: float | None = None) -> Tensor:
    if mode != "constant" or min(pad) < 0:
        raise Missing(f"torch.nn.functional.pad(…, {pad}, mode={mode!r})")
    widths = [*[(0, 0)] * (input.ndim - len(pad) // 2), *np.reshape(pad, (-1, 2))[::-1]]
    return result(np.pad(read(input), widths, constant_values=value or 0), input.dtype, input)


def _loss(losses: Array, reduction: str, count: Any, dtype: Any, *inputs: Tensor) -> Tensor:
    choices = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / np.float64(count)}
    if reduction not in choices:
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return result(choices[reduction], dtype, *inputs)


@functional()
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    losses = np.asarray((read(input) - read(target)) ** 2)
    return _loss(losses, reduction, losses.size, same_dtype(input, target), input, target)


@functional()
def cross_entropy(
    input: Tensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    if input.ndim != 2 or target.dtype != dtypes.int64 or target.shape != input.shape[:1]:
        raise Missing("cross_entropy but for a matrix of logits, and an int64 label for each row")
    ignored = target.eq(ignore_index)
    labels = positions(target.masked_fill(ignored, 0), input.shape[1])
    surprises = -log_softmax(read(input), 1)
    losses = surprises[np.arange(len(labels)), labels]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * surprises.mean(1)
    losses[read(ignored)] = 0
    return _loss(losses, reduction, np.sum(~read(ignored)), input.dtype, input, target)


@functional()
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout_p:
        raise Missing("scaled_dot_product_attention(…, dropout_p=…)")
    q, k, v = read(query), read(key), read(value)
    if enable_gqa:
        k, v = (each.repeat(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores += np.triu(np.full(scores.shape[-2:], -np.inf), 1)
    if attn_mask is not None:
        mask = read(attn_mask)
        scores += np.where(mask, 0, -np.inf) if attn_mask.dtype == dtypes.boolean else mask
    sees_nothing = (scores == -np.inf).all(-1, keepdims=True)
    out = np.where(sees_nothing, 0, np.exp(log_softmax(scores, -1))) @ v
    strides = layout.preserved(query.shape, query.stride()) if out.shape == query.shape else None
    return result(out, same_dtype(query, key, value), query, key, value, strides=strides)
