"""Fused linear cross-entropy: an output layer and its mean loss, without holding all the logits.

x: [..., H]. weight: [V, H], of the same dtype (fp32, fp16 or bf16); under autocast both are cast to
its dtype. target: integers [...]. Returns F.cross_entropy(x @ weight.T, target) in fp32.
A label that is neither a class nor ignore_index gives NaN.

The tokens are taken in `chunks` parts, and one part's logits exist at a time. More parts need less
memory, but each rounds the weight's gradient once more, so the default is from 4 to 16 parts, or
fewer where they would have under 512 tokens. PyTorch does the products.

Gradients are computed in the forward pass, except in fp16: there small ones would be lost before a
loss scale arrives, so the backward pass makes the logits again.
"""

import zlib
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.proxy_tensor import get_proxy_mode

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = "cpu" if INTERPRETED else "cuda"


@triton.jit
def exp(x):
    """One instruction after the multiply. tl.exp spends three more to keep results under 1e-38."""
    return tl.exp2(x * 1.4426950408889634)


@triton.jit
def load_logits(row_ptr, cols, padded, n_classes):
    """Masking by the padded width keeps the loads wide, whatever the vocabulary's size."""
    x = tl.load(row_ptr + cols, mask=cols < padded).to(tl.float32)
    return tl.where(cols < n_classes, x, float("-inf"))


@triton.jit
def loss_and_gradient_kernel(
    logits_ptr, target_ptr, losses_ptr, factor_ptr, padded, n_classes, ignore_index,
    GRADIENT: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One row's loss. Its logits, which are our own scratch space, become their gradient."""
    row = tl.program_id(0).to(tl.int64)
    row_ptr = logits_ptr + row * padded
    label = tl.load(target_ptr + row).to(tl.int64)
    is_class = (label >= 0) & (label < n_classes)
    chosen = tl.load(row_ptr + label, mask=is_class, other=float("nan")).to(tl.float32)

    row_max, row_sum = float("-inf"), 0.0
    for start in range(0, n_classes, BLOCK):
        x = load_logits(row_ptr, start + tl.arange(0, BLOCK), padded, n_classes)
        new_max = tl.maximum(row_max, tl.max(x))
        shift = tl.where(new_max == float("-inf"), 0.0, new_max)  # -inf - -inf would be NaN
        row_sum = row_sum * exp(row_max - shift) + tl.sum(exp(x - shift))
        row_max = new_max
    loss = row_max - chosen + tl.log(row_sum)
    tl.store(losses_ptr + row, tl.where(label == ignore_index, 0.0, loss))

    if GRADIENT:
        # region: in-place
        tl.debug_barrier()  # no thread may overwrite the chosen logit before all have read it
        factor = 1.0 if factor_ptr is None else tl.load(factor_ptr)
        scale = tl.where(label == ignore_index, 0.0, tl.where(is_class, factor, float("nan")))
        for start in range(0, n_classes, BLOCK):
            cols = start + tl.arange(0, BLOCK)
            x = load_logits(row_ptr, cols, padded, n_classes)
            probability = exp(x - row_max) * (1 / row_sum)
            gradient = tl.where(cols == label.to(tl.int32), probability - 1, probability) * scale
            tl.store(row_ptr + cols, gradient, mask=cols < padded)
        # endregion


@triton.jit
def scale_kernel(x_ptr, factor_ptr, y_ptr, n, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + places, mask=places < n).to(tl.float32)
    tl.store(y_ptr + places, x * tl.load(factor_ptr), mask=places < n)


def outputs(x: Tensor, weight: Tensor, needs: list[bool], *_: Any) -> tuple[Tensor, ...]:
    dx = x.new_empty(x.shape if needs[0] else 0)
    d_weight = x.new_empty(weight.shape if needs[1] else 0)
    return x.new_empty(x.shape[0], dtype=torch.float32), dx, d_weight


def losses_and_gradients(
    x: Tensor, weight: Tensor, needs: list[bool], target: Tensor, factor: Tensor | None,
    ignore_index: int, chunks: int,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Each token's loss, and the gradients of their sum that `needs` asks for, times `factor`."""
    losses, dx, d_weight = outputs(x, weight, needs)
    (needs_dx, needs_d_weight), n_tokens, n_classes = needs, len(x), len(weight)
    if n_tokens == 0:
        return losses, dx, d_weight.zero_()
    size = triton.cdiv(n_tokens, chunks)
    padded = triton.cdiv(n_classes, 64) * 64  # so that every row of logits is aligned
    scratch = x.new_empty(size, padded)
    # With programs this large few rows are in use at once, and the second pass finds them in L2.
    block = min(triton.next_power_of_2(n_classes), 16384 if torch.version.hip else 32768)

    with torch.cuda.device_of(x):
        # region: chunks
        for start in range(0, n_tokens, size):
            part = slice(start, start + size)
            logits = torch.mm(x[part], weight.T, out=scratch[: len(x[part]), :n_classes])
            loss_and_gradient_kernel[(len(logits),)](
                scratch, target[part], losses[part], factor, padded, n_classes, ignore_index,
                GRADIENT=any(needs), BLOCK=block, num_warps=max(block // 1024, 1),
            )  # fmt: skip
            if needs_dx:
                torch.mm(logits, weight, out=dx[part])
            if needs_d_weight:  # beta=0 ignores what the empty tensor held
                d_weight.addmm_(logits.T, x[part], beta=int(start > 0))
        # endregion
    return losses, dx, d_weight


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """x * factor, without first rounding the factor to x's dtype as PyTorch would."""
    y = torch.empty_like(x)
    with torch.cuda.device_of(x):
        scale_kernel[(triton.cdiv(x.numel(), 1024),)](x, factor, y, x.numel(), BLOCK=1024)
    return y


def is_watched(*inputs: Any) -> bool:
    """Whether a tracer or autograd has to see this call. If not, it can skip their layers."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or get_proxy_mode():
        return True
    for x in [x for x in inputs if isinstance(x, Tensor)]:
        if unpack_dual(x).tangent is not None:
            raise NotImplementedError("this kernel has no forward-mode derivative")
        is_plain = type(x) in (Tensor, nn.Parameter) and torch.func.debug_unwrap(x) is x
        if not is_plain or (x.requires_grad and torch.is_grad_enabled()):
            return True
    return False


def operator(function: Any, fake: Any) -> Any:
    """`function`, as a custom operator when it is watched. `fake` gives the results' shapes."""
    name = f"{function.__name__}_{zlib.crc32(__name__.encode())}"
    while hasattr(torch.ops.triton_measured, name):  # never replace another copy's operator
        name += "0"
    op = torch.library.custom_op(f"triton_measured::{name}", function, mutates_args=())
    op.register_fake(fake)
    return lambda *inputs: op(*inputs) if is_watched(*inputs) else function(*inputs)


chunks_op = operator(losses_and_gradients, fake=outputs)
scale_op = operator(scaled, fake=lambda x, factor: torch.empty_like(x))


class LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, needs: list[bool], target: Tensor, options: Any
    ) -> Tensor:
        ctx.needs, ctx.options, ctx.waits = needs, options, x.dtype == torch.float16
        now = [False, False] if ctx.waits else needs
        losses, dx, d_weight = chunks_op(x, weight, now, target, None, *options)
        count = (target != options[0]).sum()
        ctx.save_for_backward(count, *((x, weight, target) if ctx.waits else (dx, d_weight)))
        return losses.sum() / count

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # to autograd, the saved gradients would look like constants
            raise NotImplementedError("linear_cross_entropy has no second derivative")
        count, *saved = ctx.saved_tensors
        factor = upstream / count.clamp(min=1)
        # region: late
        if ctx.waits:
            x, weight, target = saved
            _, dx, d_weight = chunks_op(x, weight, ctx.needs, target, factor, *ctx.options)
        else:
            dx, d_weight = (scale_op(gradient, factor) for gradient in saved)
        # endregion
        return dx if ctx.needs[0] else None, d_weight if ctx.needs[1] else None, None, None, None


def check_tensor(name: str, tensor: Tensor) -> None:
    if getattr(tensor, "dtype", None) not in (torch.float32, torch.float16, torch.bfloat16):
        raise TypeError(f"{name} must be a tensor of fp32, fp16 or bf16")
    if INTERPRETED and tensor.dtype == torch.bfloat16:
        raise TypeError(f"{name} is bf16, which Triton's interpreter computes wrongly")
    if not (tensor.is_cuda or INTERPRETED):
        raise ValueError(f"{name} is on {tensor.device}: use a GPU, or set TRITON_INTERPRET=1")


def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int = -100, chunks: int | None = None
) -> Tensor:
    check_tensor("x", x)
    check_tensor("weight", weight)
    if torch.is_autocast_enabled(DEVICE):
        dtype = torch.get_autocast_dtype(DEVICE)
        x, weight = x.to(dtype), weight.to(dtype)
        check_tensor("x", x)
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:] or not 0 < weight.shape[0] < 2**30:
        shapes = f"{tuple(x.shape)} and {tuple(weight.shape)}"
        raise ValueError(f"x and weight must be [..., H] and [V, H] with V > 0, but are {shapes}")
    if (x.dtype, x.device) != (weight.dtype, weight.device):
        found = f"{weight.dtype} on {weight.device}"
        raise ValueError(f"x is {x.dtype} on {x.device}, but weight is {found}")
    if getattr(target, "dtype", None) not in (torch.int32, torch.int64):
        raise TypeError("target must be a tensor of int32 or int64")
    if (target.shape, target.device) != (x.shape[:-1], x.device):
        raise ValueError(
            f"target must have one label for each row of x: {tuple(x.shape[:-1])} on "
            f"{x.device}, but is {tuple(target.shape)} on {target.device}"
        )
    if chunks is None:
        chunks = min(max(target.numel() // 4096, 4), 16, target.numel() // 512 or 1)
    elif chunks < 1:
        raise ValueError(f"chunks must be at least 1, but is {chunks}")

    rows, labels = x.reshape(target.numel(), x.shape[-1]), target.reshape(-1).contiguous()
    needs = [tensor.requires_grad and torch.is_grad_enabled() for tensor in (x, weight)]
    return LinearCrossEntropy.apply(rows, weight, needs, labels, (int(ignore_index), chunks))


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    torch.manual_seed(0)
    x = torch.randn(10, 32, device=DEVICE, requires_grad=True)
    weight = torch.randn(1000, 32, device=DEVICE, requires_grad=True)
    target = torch.randint(1000, (10,), device=DEVICE)
    expected = torch.nn.functional.cross_entropy(x @ weight.T, target)
    ours, pytorch = linear_cross_entropy(x, weight, target), expected
    torch.testing.assert_close(ours, pytorch, rtol=1e-4, atol=1e-5)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(y, (x, weight), upstream) for y in (ours, pytorch)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    print("linear_cross_entropy and its gradients match PyTorch")
