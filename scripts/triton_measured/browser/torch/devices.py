"""A CPU and one GPU. The GPU is only a label on a tensor, which answers questions as an H100."""

import contextlib
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from triton_measured.browser import notes
from triton_measured.browser.torch.calls import Missing, function, offer
from triton_measured.verify.targets import TARGETS

_CARD = TARGETS["sm_90"]
PROPERTIES = SimpleNamespace(
    name=f"a stand-in for an NVIDIA {_CARD.card}",
    major=_CARD.capability[0],
    minor=_CARD.capability[1],
    multi_processor_count=_CARD.multiprocessors,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block_optin=_CARD.shared_bytes,
    total_memory=80 * 2**30,
    warp_size=_CARD.warp_size,
)


@function("device")
@dataclass(init=False, unsafe_hash=True)
class Device:
    type: str
    index: int | None

    def __init__(self, type: Any, index: int | None = None) -> None:
        name, _, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        self.type, self.index = name, int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __enter__(self) -> "Device":
        self._before = get_default_device()
        set_default_device(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_default_device(self._before)


CPU, GPU = Device("cpu"), Device("cuda", 0)
_default = CPU


@function()
def set_default_device(device: Any) -> None:
    global _default
    _default = resolved(device, CPU)


@function()
def get_default_device() -> Device:
    return _default


def resolved(device: Any, default: Device | None = None) -> Device:
    asked = (default or _default) if device is None else Device(device)
    if asked.type not in ("cpu", "cuda") or asked.index:
        raise Missing(f"device {str(asked)!r}")
    return CPU if asked.type == "cpu" else GPU


@offer("torch.cuda")
class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        pass

    def record(self, stream: object = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: "Event") -> float:
        notes.add(notes.NO_TIMES)
        return math.nan


def _answer(names: str, value: object, home: str = "torch.cuda") -> None:
    offer(home, names)(lambda *_, **__: value)


_answer("is_available is_bf16_supported", True)
_answer("device_count", 1)
_answer("current_device", 0)
_answer("get_device_name", PROPERTIES.name)
_answer("get_device_capability", (PROPERTIES.major, PROPERTIES.minor))
_answer("get_device_properties", PROPERTIES)
_answer("synchronize set_device empty_cache reset_peak_memory_stats", None)
_answer("memory_allocated max_memory_allocated", math.nan)
_answer("device device_of", contextlib.nullcontext())
_answer("is_compiling", False, "torch.compiler")
_answer("set_float32_matmul_precision", None, "torch")
offer("torch.backends.cuda.matmul torch.backends.cudnn", "allow_tf32")(False)
offer("torch.version", "hip")(None)
