"""What the snippets must equal, and their rivals."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor


def steps_and_scales(x: Tensor) -> tuple[Tensor, Tensor]:
    """The codes are defined by fp32 arithmetic, so the float64 answer starts from the same ones."""
    x = x.float()
    scales = (x.abs().amax(-1, keepdim=True) * (1 / 127)).clamp(min=2.0**-126)
    return (x * scales.reciprocal()).round(), scales


def reference(x: Tensor, codes: Tensor, scales: Tensor, bias: Tensor | None = None) -> Tensor:
    """Its sums are exact. It rescales in the dtype of `scales`."""
    steps, x_scales = steps_and_scales(x) if x.shape[-1] else (x, 1.0)
    y = (steps.double() @ codes.double().T).to(scales.dtype) * scales * x_scales
    return (y if bias is None else y + bias).to(x.dtype)


def with_block_scales(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    steps, x_scales = steps_and_scales(x.unflatten(1, (-1, 128)))
    rounded = (steps.to(scales.dtype) * x_scales).flatten(1)
    return (rounded @ codes.to(scales.dtype).T * scales).to(x.dtype)


def int_mm(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    """`torch._int_mm` refuses 16 rows or fewer, so those are padded."""
    steps, x_scales = steps_and_scales(x)
    x_codes = steps.to(torch.int8, memory_format=torch.contiguous_format)
    if len(x) <= 16:
        x_codes = F.pad(x_codes, (0, 0, 0, 32 - len(x)))
    return (torch._int_mm(x_codes, codes.T)[: len(x)] * scales * x_scales).to(x.dtype)


def unquantised(x: Tensor, codes: Tensor, scales: Tensor) -> Callable[[], Tensor]:
    return partial(F.linear, x, (codes * scales[:, None]).to(x.dtype).contiguous())


def mxfp4_values(codes: Tensor, scales: Tensor) -> Tensor:
    """From the format's definition: a sign, two bits of exponent, and one of mantissa."""
    bits = torch.stack([codes & 15, codes >> 4], dim=2).flatten(1).int()
    exponent, mantissa = bits >> 1 & 3, (bits & 1) / 2
    size = torch.where(exponent == 0, mantissa, (1 + mantissa) * (1 << exponent) / 2)
    return (1 - 2 * (bits >> 3)) * size * (scales - 127.0).exp2().repeat_interleave(32, dim=1)


def mxfp4_product(x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor) -> Tensor:
    return (mxfp4_values(x, x_scales).double() @ mxfp4_values(w, w_scales).double().T).float()


def mxfp4_widened(x: Tensor, x_scales: Tensor, w: Tensor, w_scales: Tensor) -> Callable[[], Tensor]:
    """bf16 holds every such value exactly."""
    a, b = mxfp4_values(x, x_scales).bfloat16(), mxfp4_values(w, w_scales).bfloat16()
    return partial(torch.mm, a, b.T, out_dtype=torch.float32)
