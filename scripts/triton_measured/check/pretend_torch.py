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

CARD, HOST = "card", "host"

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
]
# In 16 bits on a CPU, a product can take minutes, and the norm's gradients are added up in 16 bits.
_ACCUMULATING = {
    torch: "addmm baddbmm bmm layer_norm matmul mm",
    torch.Tensor: "__matmul__ bmm matmul mm",
    torch.nn.functional: "linear",
}


def install(card: PretendCard, on_graph: Callable[[], None]) -> None:
    _answer_for(torch.cuda, answers := card.answers(on_graph))
    _answer_for(torch.accelerator, answers)
    cuda, hip = (None, "7.0") if card.target.is_amd else ("13.0", None)
    _answer_for(torch.version, {"cuda": cuda, "hip": hip})
    torch.jit._state.disable()  # It cannot compile our wrappers.
    tensors = _Tensors(card)
    changes: list[tuple[Any, str, Callable[[Any], Any]]] = [
        *((o, name, tensors.making) for o, names in _FACTORIES.items() for name in names.split()),
        *((o, name, tensors.widening) for o, ns in _ACCUMULATING.items() for name in ns.split()),
        *((owner, name, _on_cpu) for owner, name in _TAKING_A_DEVICE),
        *((torch, name, _with_out_dtype) for name in ("mm", "bmm", "addmm", "baddbmm")),
        (torch, "Generator", _generator),
        (torch.autocast, "__init__", _autocasting),
        (torch.utils._device.DeviceContext, "__init__", tensors.placing),  # a default device
        (torch.Tensor, "to", tensors.moving),
        (torch.Tensor, "type_as", lambda _: lambda tensor, other: tensor.to(other)),
        (torch.Tensor, "cuda", lambda _: lambda tensor, *_, **__: tensor.to(DEVICE)),
        (torch.Tensor, "cpu", lambda real: tensors.saying(_to_host, real)),
        (torch.Tensor, "pin_memory", lambda _: lambda tensor: tensor.clone()),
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
    """Once the script has put a tensor on the card, all say that they are there, except those that
    it made on the host or moved there.
    """

    def __init__(self, card: PretendCard) -> None:
        self.card = card

    def saying(self, pretense: Function, truth: Function) -> Function:
        def say(tensor: torch.Tensor, **options: Any) -> Any:
            is_pretend = self.card.seen.tensors and _is_script_asking()
            is_pretend = is_pretend and not tensor.is_meta and home(tensor) != HOST
            return (pretense if is_pretend else truth)(tensor, **options)

        return say

    def attribute(self, answer: object) -> Callable[[Any], property]:
        return lambda real: property(self.saying(lambda _: answer, real.__get__))

    def placing(self, real: Function) -> Function:
        on_cpu = _on_cpu(real)

        def place(*arguments: Any, **options: Any) -> Any:
            if _names_card(arguments, options):
                self.card.note(tensors=True)
            return on_cpu(*arguments, **options)

        return place

    def making(self, real: Function) -> Function:
        place = self.placing(real)

        @functools.wraps(real)
        def make(*arguments: Any, **options: Any) -> Any:
            made, device = place(*arguments, **options), options.get("device")
            given = [x for x in (*arguments, *options.values()) if isinstance(x, torch.Tensor)]
            if _names_card((), options):
                return _at(CARD, made)
            if given and device is None:
                return _at(home(given[0]), made)
            # A kernel can reach pinned memory, and a default device may have been the card.
            is_in_doubt = options.get("pin_memory") or torch._C._len_torch_function_stack()
            is_meant = device is None or _is_script_asking()
            return _at(HOST, made) if is_meant and not is_in_doubt else made

        return make

    def moving(self, real: Function) -> Function:
        """A move to the card or from it makes a copy, which a kernel cannot change by the way."""
        place = self.placing(real)

        def move(tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
            target = arguments[0] if arguments else options.get("device")
            if arguments and type(target) is int:
                arguments = DEVICE, *arguments[1:]
            moved = place(tensor, *arguments, **options)
            if not self.card.seen.tensors:
                return moved
            if _names_card(arguments, options):
                return _moved(CARD, moved, tensor)
            if isinstance(target, torch.Tensor) and home(tensor) == HOST:
                return _moved(home(target), moved, tensor)
            if _device_type(target) != "cpu":
                return moved
            if _is_script_asking():
                return _moved(HOST, moved, tensor)
            # PyTorch may have this "cpu" from a tensor on the card.
            return _moved(None, moved, tensor) if home(tensor) == HOST else moved

        return move

    def widening(self, real: Function) -> Function:
        """Compute in fp32 and round once, as a GPU does."""

        @functools.wraps(real)
        def compute(*arguments: Any, **options: Any) -> Any:
            dtypes = {x.dtype for x in arguments if isinstance(x, torch.Tensor)}
            is_narrow = dtypes in ({torch.float16}, {torch.bfloat16}) and self.card.seen.tensors
            if options or not is_narrow or torch.is_autocast_enabled("cpu"):
                return real(*arguments, **options)
            wide = (x.float() if isinstance(x, torch.Tensor) else x for x in arguments)
            result = real(*wide)
            return result if result is NotImplemented else result.to(*dtypes)

        return compute


def _on_cpu(real: Function) -> Function:
    @functools.wraps(real)
    def call(*arguments: Any, **options: Any) -> Any:
        options.pop("pin_memory", None)
        named = {name: _cpu_instead(value, name) for name, value in options.items()}
        return real(*map(_cpu_instead, arguments), **named)

    return call


def _generator(real: type) -> type:
    class AnyGenerator(type(real)):  # type: ignore[misc]
        __call__ = staticmethod(_on_cpu(real))
        __instancecheck__ = staticmethod(lambda value: isinstance(value, real))

    return type.__new__(AnyGenerator, real.__name__, (), {})


def _autocasting(real: Function) -> Function:
    def start(context: Any, device_type: str, dtype: Any = None, *rest: Any, **named: Any) -> None:
        dtype = dtype or (torch.float16 if device_type == "cuda" else None)
        real(context, _cpu_instead(device_type), dtype, *rest, **named)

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


def _to_host(tensor: torch.Tensor, **options: Any) -> Any:
    return _moved(HOST, tensor.to(tensor.dtype, **options), tensor)


def _moved(goal: str | None, converted: torch.Tensor, original: torch.Tensor) -> Any:
    if converted is original and home(original) != goal:
        converted = original.clone()
        if _is_plain(original):  # What torch.empty left unwritten still is.
            vars(converted.untyped_storage()).update(vars(original.untyped_storage()))
    return _at(goal, converted)


def _is_plain(value: Any) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(value)


def _at(place: str | None, value: Any) -> Any:
    if _is_plain(value):
        value.untyped_storage().home = place
    return value


def home(value: Any) -> str | None:
    """CARD or HOST, for what was made there or moved there. For what was computed, None."""
    return getattr(value.untyped_storage(), "home", None) if _is_plain(value) else None
