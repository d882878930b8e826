"""Letting a script put tensors on a card that is not there. They stay in the CPU's memory.

Only the script and its libraries see the card. PyTorch's own code gets the truth, and so takes its
paths for the CPU. The changes are permanent, so this needs a process of its own.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import torch.utils._device

from triton_measured.check.pretend_card import DEVICE, PretendCard

Function = Callable[..., Any]

_FACTORIES = {
    torch: (
        "arange as_tensor asarray empty empty_like empty_strided eye full full_like hamming_window "
        "hann_window linspace load logspace normal ones ones_like rand rand_like randint "
        "randint_like randn randn_like randperm scalar_tensor tensor tril_indices triu_indices "
        "zeros zeros_like"
    ),
    torch.Tensor: "new_empty new_empty_strided new_full new_ones new_tensor new_zeros",
}
_TAKING_A_DEVICE = [
    (torch.amp, "custom_bwd"),
    (torch.amp, "custom_fwd"),
    (torch.library, "custom_op"),
    (torch.utils._device.DeviceContext, "__init__"),  # `with device:` and `set_default_device`
]


def install(card: PretendCard, on_graph: Callable[[], None]) -> None:
    _answer_for(torch.cuda, answers := card.answers(on_graph))
    _answer_for(torch.accelerator, answers)
    cuda, hip = (None, "7.0") if card.target.is_amd else ("13.0", None)
    _answer_for(torch.version, {"cuda": cuda, "hip": hip})
    torch.jit._state.disable()  # It cannot compile our wrappers.
    tensors = _Tensors(card)
    changes: list[tuple[Any, str, Callable[[Any], Any]]] = [
        *((o, name, tensors.making) for o, names in _FACTORIES.items() for name in names.split()),
        *((owner, name, tensors.on_cpu) for owner, name in _TAKING_A_DEVICE),
        *((torch, name, _with_out_dtype) for name in ("mm", "bmm", "addmm", "baddbmm")),
        (torch, "Generator", tensors.generator),
        (torch.autocast, "__init__", tensors.autocasting),
        (torch.Tensor, "to", tensors.moving),
        (torch.Tensor, "cuda", lambda _: lambda tensor, *_, **__: tensor.to(DEVICE)),
        (torch.Tensor, "cpu", lambda real: tensors.saying(torch.clone, real)),
        (torch.Tensor, "pin_memory", lambda _: lambda tensor: tensor),
        (torch.Tensor, "record_stream", lambda _: lambda tensor, stream: None),
        (torch.Tensor, "device", tensors.attribute(DEVICE)),
        (torch.Tensor, "is_cuda", tensors.attribute(True)),
        (torch.Tensor, "is_cpu", tensors.attribute(False)),
        (torch.Tensor, "get_device", lambda real: tensors.saying(lambda _: 0, real)),
    ]
    for owner, name, change in changes:
        setattr(owner, name, change(getattr(owner, name)))


def _is_script_asking() -> bool:
    """Of whoever called the function that calls this."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "triton_measured")


def _answer_for(module: ModuleType, answers: dict[str, Any]) -> None:
    class Pretending(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in answers and _is_script_asking():
                return answers[name]
            return super().__getattribute__(name)

    module.__class__ = Pretending


class _Tensors:
    """Once the script has put a tensor on the card, all say that they are there."""

    def __init__(self, card: PretendCard) -> None:
        self.card = card

    def saying(self, pretense: Function, truth: Function) -> Function:
        def say(tensor: torch.Tensor, **options: Any) -> Any:
            is_pretend = self.card.seen.tensors and _is_script_asking() and not tensor.is_meta
            return (pretense if is_pretend else truth)(tensor, **options)

        return say

    def attribute(self, answer: object) -> Callable[[Any], property]:
        return lambda real: property(self.saying(lambda _: answer, real.__get__))

    def on_cpu(self, real: Function) -> Function:
        @functools.wraps(real)
        def call(*arguments: Any, **options: Any) -> Any:
            if _names_card(arguments, options):
                self.card.note(tensors=True)
                arguments = tuple(map(_cpu_instead, arguments))
                options = {name: _cpu_instead(value, name) for name, value in options.items()}
            options.pop("pin_memory", None)
            return real(*arguments, **options)

        return call

    def making(self, real: Function) -> Function:
        on_cpu = self.on_cpu(real)

        @functools.wraps(real)
        def make(*arguments: Any, **options: Any) -> Any:
            made = on_cpu(*arguments, **options)
            is_like_one = "device" not in options and any(map(_is_marked, arguments[:1]))
            return _marked(made) if is_like_one or _names_card((), options) else made

        return make

    def moving(self, real: Function) -> Function:
        """A move to the card or from it makes a copy, which a kernel cannot change by the way."""
        on_cpu = self.on_cpu(real)

        def move(tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
            if arguments and type(arguments[0]) is int:
                arguments = DEVICE, *arguments[1:]
            moved = on_cpu(tensor, *arguments, **options)
            if _names_card(arguments, options):
                return moved if _is_marked(moved) else _marked(_copied(moved, tensor))
            is_leaving = "cpu" in map(_device_type, (*arguments[:1], options.get("device")))
            is_copy = is_leaving and self.card.seen.tensors and _is_script_asking()
            return _copied(moved, tensor) if is_copy else moved

        return move

    def generator(self, real: type) -> type:
        class AnyGenerator(type(real)):  # type: ignore[misc]
            __call__ = staticmethod(self.on_cpu(real))
            __instancecheck__ = staticmethod(lambda value: isinstance(value, real))

        return type.__new__(AnyGenerator, real.__name__, (), {})

    def autocasting(self, real: Function) -> Function:
        def start(
            context: Any, device_type: str, dtype: Any = None, *rest: Any, **options: Any
        ) -> None:
            dtype = dtype or (torch.float16 if device_type == "cuda" else None)
            real(context, _cpu_instead(device_type), dtype, *rest, **options)

        return start


def _with_out_dtype(real: Function) -> Function:
    """PyTorch has a product with a wider result only for GPUs."""

    @functools.wraps(real)
    def multiply(*matrices: Any, out_dtype: Any = None, **options: Any) -> Any:
        return real(*(x.to(out_dtype) if out_dtype else x for x in matrices), **options)

    return multiply


def _device_type(value: object) -> str:
    return str(value).partition(":")[0] if isinstance(value, str | torch.device) else ""


def _is_card(value: object, name: str = "") -> bool:
    return _device_type(value) == "cuda" or (name == "device" and type(value) is int)


def _names_card(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    return any(map(_is_card, arguments)) or any(map(_is_card, options.values(), options))


def _cpu_instead(value: Any, name: str = "") -> Any:
    return "cpu" if _is_card(value, name) else value


def _copied(moved: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
    return moved.clone() if moved is original else moved


def _is_plain(value: Any) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(value)


def _marked(value: Any) -> Any:
    """The mark is on what was made on the card or moved there, not on what is computed from it."""
    if _is_plain(value):
        value.untyped_storage().is_on_card = True
    return value


def _is_marked(value: Any) -> bool:
    return _is_plain(value) and hasattr(value.untyped_storage(), "is_on_card")
