"""Checking a launcher as a training loop calls it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from triton_measured.inputs import Inputs
from triton_measured.verify.accuracy import Accuracy, Mismatch, compare
from triton_measured.verify.loading import Subject
from triton_measured.verify.trial import (
    Tensors,
    Trial,
    as_tuple,
    first_trial,
    is_float_tensor,
    leaves_of,
)
from triton_measured.vocabulary import Case, Function

LOSS_SCALE = 256  # as large as the first cases' fp16 gradients can bear


def without_gradients(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    with torch.no_grad():
        return first_trial(subject, dtype, device, backward=False).judge(subject)


def frozen(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    trial, gradients = first_trial(subject, dtype, device), {}
    for number, leaf in enumerate(leaves_of(trial.arguments)):
        arguments = [
            a.detach() if is_float_tensor(a) and a is not leaf else a for a in trial.arguments
        ]
        gradients[f"gradient {number}"] = trial.run(subject.launcher, arguments)["gradient 0"]
    return trial.compare(gradients)


def accumulated(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    """Through views, since autograd keeps their gradients as `.grad` without copying them."""
    trial = first_trial(subject, dtype, device)
    for _ in range(2):
        views = [a.view_as(a) if is_float_tensor(a) else a for a in trial.arguments]
        outputs = as_tuple(subject.launcher(*views, **trial.case.options))
        torch.autograd.backward(outputs, trial.upstream_for(outputs))
    totals: list[Any] = [leaf.grad for leaf in leaves_of(trial.arguments)]
    return trial.compare({f"gradient {i}": total / 2 for i, total in enumerate(totals)})


def checkpointed(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    trial = first_trial(subject, dtype, device)
    return trial.compare(trial.run(partial(checkpoint, subject.launcher, use_reentrant=False)))


def second_derivative(subject: Subject, dtype: torch.dtype, device: str) -> str:
    """A penalty on each gradient in turn must be refused, or else count in full."""
    trial = first_trial(subject, dtype, device)

    def penalised(number: int, function: Function, arguments: Sequence[Any]) -> Tensors:
        leaves = leaves_of(arguments)
        outputs = as_tuple(function(*arguments, **trial.case.options))
        first = torch.autograd.grad(outputs, leaves, trial.upstream_for(outputs), create_graph=True)
        # As in a real loss, the leaves have another path, so autograd has nothing to miss.
        loss = first[number].float().square().mean() + 0 * sum(leaf.sum() for leaf in leaves)
        second = torch.autograd.grad(loss, leaves)
        return {f"second derivative {i}": derivative for i, derivative in enumerate(second)}

    numbers = range(len(leaves_of(trial.arguments)))
    return _right_or_refused(trial, subject, [partial(penalised, n) for n in numbers])


def forward_mode(subject: Subject, dtype: torch.dtype, device: str) -> str:
    trial = first_trial(subject, dtype, device, backward=False)

    def pushed(position: int, function: Function, arguments: Sequence[Any]) -> Tensors:
        with forward_ad.dual_level():
            duals = list(arguments)
            duals[position] = forward_ad.make_dual(duals[position], duals[position].clone())
            output = as_tuple(function(*duals, **trial.case.options))[0]
            tangent = forward_ad.unpack_dual(output).tangent
        if tangent is None:
            raise Mismatch(f"the tangent of argument {position} is dropped without a word")
        return {"tangent": tangent}

    positions = [i for i, argument in enumerate(trial.arguments) if is_float_tensor(argument)]
    return _right_or_refused(trial, subject, [partial(pushed, i) for i in positions])


def _right_or_refused(
    trial: Trial, subject: Subject, derivatives: list[Callable[[Function, Sequence[Any]], Tensors]]
) -> str:
    refused = 0
    for derive in derivatives:
        try:
            ours = derive(subject.launcher, trial.arguments)
        except RuntimeError as error:
            if not any(word in str(error) for word in ("derivative", "autograd", "forward mode")):
                raise
            refused += 1
            continue
        pytorch = derive(trial.operation.reference, trial.arguments_in(None))
        truth = derive(trial.operation.reference, trial.arguments_in(torch.float64))
        for name, result in ours.items():
            compare(name, result.detach(), pytorch[name].detach(), truth[name].detach())
    return "refused with an error" if refused == len(derivatives) else ""


def with_a_loss_scale(case: Case) -> Case:
    return replace(case, upstream=lambda new, *shape: LOSS_SCALE * new(*shape))


def under_autocast(subject: Subject, case: Case, dtype: torch.dtype, device: str) -> Accuracy:
    """With 16-bit activations and fp32 parameters, and judged row by row."""
    operation, half = subject.spec.operation, dtype if dtype.itemsize == 2 else torch.float16

    def arguments(new: Inputs) -> tuple[Any, ...]:
        # The factor gives the parameters digits that 16 bits cannot hold.
        return tuple(
            a.float() * (1 + 2**-13) if i in operation.parameters else a
            for i, a in enumerate(case.arguments(new))
        )

    def reference(*arguments: Any, **options: Any) -> tuple[torch.Tensor, ...]:
        """Where PyTorch would widen an activation, ours keep its dtype. A loss is fp32."""
        outputs = as_tuple(operation.reference(*arguments, **options))
        return tuple(y.to(half) if y.ndim and y.dtype == torch.float32 else y for y in outputs)

    autocast = torch.autocast(torch.device(device).type, half)
    trial = Trial(
        replace(operation, reference=autocast(reference)),
        replace(case, arguments=arguments),
        Inputs(case.name, dtype, device),
        subject.spec.differentiable,
    )
    by_row = case.autocast or not operation.cancels
    return trial.compare(trial.run(autocast(subject.launcher)), by_row)
