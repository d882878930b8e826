"""Which checks a launcher gets as part of a larger program. Each runs on the spec's first case."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from triton_measured.verify import in_training, under_tracing
from triton_measured.verify.accuracy import Accuracy
from triton_measured.verify.loading import Subject

Attempt = Callable[[], Accuracy | str | None]


def settings(
    subject: Subject, dtypes: list[torch.dtype], device: str
) -> Iterator[tuple[str, Attempt]]:
    """`dtypes` are those in which the first case runs on this device."""
    spec, on_gpu = subject.spec, device != "cpu"
    trains = spec.differentiable and spec.role in ("copy", "step")
    is_operator = "torch.library." in subject.source.text
    if not (trains or is_operator or spec.role == "copy"):
        return

    checks: dict[str, Callable[[Subject, torch.dtype, str], Accuracy | str | None]] = {}
    if trains or is_operator:
        checks["a forward-mode derivative"] = in_training.forward_mode
    if trains:
        checks |= {
            "with gradients off": in_training.without_gradients,
            "with all but one argument frozen": in_training.frozen,
            "accumulating gradients": in_training.accumulated,
            "under activation checkpointing": in_training.checkpointed,
        }
    if on_gpu:
        checks["in a CUDA graph"] = under_tracing.in_a_graph
    # Tracers cannot follow the interpreter's kernels, but they need not inside a custom_op.
    can_trace = on_gpu or "custom_op(" in subject.source.text
    if can_trace and (trains or is_operator):
        checks["inside torch.compile(fullgraph=True)"] = under_tracing.compiled
    if can_trace and is_operator:
        checks |= {
            "compiled for any size": partial(under_tracing.compiled, dynamic=True),
            "through torch.export": under_tracing.exported,
            "through torch.jit.trace": under_tracing.through_jit_trace,
            "through make_fx": under_tracing.through_make_fx,
            "through torch.func.functionalize": under_tracing.functionalized,
            "on fake tensors": under_tracing.on_fake_tensors,
            "beside an edited copy of the file": under_tracing.beside_an_edited_copy,
        }
    for name, check in checks.items():
        yield name, partial(check, subject, dtypes[0], device)
    if trains:  # in the widest dtype, since fp16 may have a backward pass of its own
        yield (
            "a second derivative",
            partial(in_training.second_derivative, subject, dtypes[-1], device),
        )
    case = in_training.with_a_loss_scale(spec.cases[0])
    attempt = partial(in_training.under_autocast, subject, case, device=device)
    for dtype in [dtype for dtype in dtypes if dtype.itemsize == 2] or dtypes[:1]:
        yield f"under autocast, {str(dtype).removeprefix('torch.')}", partial(attempt, dtype)
