"""Checking a launcher under the tools that record its calls and play them back."""

import importlib.metadata
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
import triton
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from triton_measured.verify.accuracy import Accuracy, Mismatch, Skipped
from triton_measured.verify.loading import Subject
from triton_measured.verify.trial import Trial, as_tuple, first_trial, is_float_tensor
from triton_measured.vocabulary import Function


def compile_whole(function: Function, device: str, dynamic: bool = False) -> Function:
    """On the CPU, and for any size, it is traced and no code is made."""
    backend = "aot_eager" if device == "cpu" or dynamic else "inductor"
    if backend == "inductor":
        _require_torchs_own_triton()
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, dynamic=dynamic)


def _require_torchs_own_triton() -> None:
    """torch.compile writes kernels for the Triton that its release asks for, and no other."""
    requirements = "\n".join(importlib.metadata.requires("torch") or [])
    wanted = re.search(r"^triton\s*[=~]=\s*(\d+\.\d+)", requirements, re.MULTILINE)
    if wanted and not triton.__version__.startswith(f"{wanted[1]}."):
        raise Skipped(f"this release of torch.compile is made for Triton {wanted[1]}")


def compiled(subject: Subject, dtype: torch.dtype, device: str, dynamic: bool = False) -> Accuracy:
    """Between two other operations, in one graph."""
    launcher, trial = subject.launcher, first_trial(subject, dtype, device)

    def times_one(x: Any) -> Any:
        return x * 1 if is_float_tensor(x) and x.itemsize > 1 else x

    def model(*arguments: Any, **options: Any) -> Any:
        return tuple(map(times_one, as_tuple(launcher(*map(times_one, arguments), **options))))

    return trial.compare(trial.run(compile_whole(model, device, dynamic)))


def in_a_graph(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    trial = first_trial(subject, dtype, device)
    return _judge_replay(trial, subject.launcher, torch.cuda.make_graphed_callables)


def exported(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    def export(function: Function, zeros: tuple[torch.Tensor, ...]) -> Function:
        class Model(torch.nn.Module):
            def forward(self, *tensors: torch.Tensor) -> Any:
                return function(*tensors)

        return torch.export.export(Model(), zeros).module()

    trial = first_trial(subject, dtype, device, backward=False)
    return _judge_replay(trial, subject.launcher, export)


def through_jit_trace(subject: Subject, dtype: torch.dtype, device: str) -> str:
    """PyTorch has deprecated this tracer, so an error will do. A wrong result will not."""
    trial = first_trial(subject, dtype, device, backward=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns of every shape that a launcher checks
        try:
            _judge_replay(trial, subject.launcher, partial(torch.jit.trace, check_trace=False))
        except RuntimeError:
            return "refused with an error"
    return ""


def functionalized(subject: Subject, dtype: torch.dtype, device: str) -> str:
    """Its tensors look ordinary, but have no memory. It may refuse an `autograd.Function`."""
    trial = first_trial(subject, dtype, device, backward=False)
    try:
        trial.compare(trial.run(torch.func.functionalize(subject.launcher)))
    except RuntimeError as error:
        if "with functorch transforms" not in str(error):
            raise
        return "refused with an error"
    return ""


def through_make_fx(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    """Both passes, on real tensors: there a launch that it cannot see raises no error."""
    trial, launcher = first_trial(subject, dtype, device), subject.launcher
    graph = make_fx(lambda *tensors: trial.run(launcher, _filled(trial.arguments, tensors)))
    replay = graph(*_zeros(trial.arguments))
    return trial.compare(replay(*_tensors(trial.arguments)))


def on_fake_tensors(subject: Subject, dtype: torch.dtype, device: str) -> None:
    trial = first_trial(subject, dtype, device)
    real = trial.run(subject.launcher)
    mode = FakeTensorMode()
    arguments = _filled(trial.arguments, [mode.from_tensor(t) for t in _tensors(trial.arguments)])
    trial.upstream = [mode.from_tensor(gradient) for gradient in trial.upstream]
    with mode:
        fake = trial.run(subject.launcher, arguments)
    for name in real:
        told, made = ((tuple(t.shape), t.stride(), t.dtype) for t in (fake[name], real[name]))
        if told != made:
            raise Mismatch(f"on fake tensors {name} is {told}, and on real ones {made}")


def beside_an_edited_copy(subject: Subject, dtype: torch.dtype, device: str) -> Accuracy:
    """The copy has even the same module name, and is spoiled so that any call into it fails."""
    copy = ModuleType(subject.module.__name__)
    exec(compile(subject.source.text, subject.source.file, "exec"), vars(copy))
    vars(copy)["torch"] = None
    return through_make_fx(subject, dtype, device)


def _judge_replay(
    trial: Trial, launcher: Function, record: Callable[[Function, Any], Any]
) -> Accuracy:
    """It is recorded on zeros, so only a replay can give the right results."""

    def model(*arguments: Any, **options: Any) -> Any:
        def of_tensors(*tensors: torch.Tensor) -> Any:
            return launcher(*_filled(arguments, tensors), **options)

        return record(of_tensors, _zeros(arguments))(*_tensors(arguments))

    return trial.compare(trial.run(model))


def _tensors(arguments: Sequence[Any]) -> list[torch.Tensor]:
    return [argument for argument in arguments if isinstance(argument, torch.Tensor)]


def _zeros(arguments: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.zeros_like(t, requires_grad=t.requires_grad) for t in _tensors(arguments))


def _filled(arguments: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[Any]:
    """The arguments, with these tensors in place of theirs."""
    remaining = iter(tensors)
    return [next(remaining) if isinstance(a, torch.Tensor) else a for a in arguments]
