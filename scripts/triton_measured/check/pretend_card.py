"""The card that a script sees: what `torch.cuda` and Triton's driver answer. Every time is NaN."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from triton_measured.check.cards import SIZES
from triton_measured.check.findings import Seen
from triton_measured.pool import report as send
from triton_measured.verify.targets import MAX_THREADS, Target

DEVICE = torch.device("cuda", 0)


def _nothing(*_: object, **__: object) -> None:
    pass


def _always(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


class _Idle(contextlib.nullcontext[None]):
    """All work is over as soon as it is asked for, so there is nothing to wait for or switch to."""

    __init__ = synchronize = wait = wait_event = wait_stream = record = _nothing
    device, enter_result, query = DEVICE, None, _always(True)


class Event(_Idle):
    elapsed_time = _always(math.nan)


class Stream(_Idle):
    cuda_stream = 0

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()


class PretendCard:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.seen = Seen()

    def note(self, **what: bool) -> None:
        if (seen := replace(self.seen, **what)) != self.seen:
            self.seen = seen
            send(seen)

    def properties(self, *_: object, **__: object) -> SimpleNamespace:
        """As `torch.cuda.get_device_properties` names them."""
        self.note(model=True)
        target, sizes = self.target, SIZES[self.target.name]
        maker = "AMD Instinct" if target.is_amd else "NVIDIA" + " GeForce" * ("RTX" in target.card)
        reserved, unasked = (0, 64 * 1024) if target.is_amd else (1024, 48 * 1024)
        return SimpleNamespace(
            name=f"{maker} {target.card}",
            gcnArchName=target.name,
            major=target.capability[0],
            minor=target.capability[1],
            multi_processor_count=target.multiprocessors,
            total_memory=sizes.memory_gib * 2**30,
            L2_cache_size=sizes.l2_mib * 2**20,
            max_threads_per_block=MAX_THREADS,
            max_threads_per_multi_processor=sizes.threads_per_multiprocessor,
            regs_per_multiprocessor=2**16,
            shared_memory_per_block=unasked,
            shared_memory_per_block_optin=target.shared_bytes,
            shared_memory_per_multiprocessor=target.shared_bytes + reserved,
            warp_size=target.warp_size,
        )

    def capability(self, *_: object, **__: object) -> tuple[int, int]:
        self.note(model=True)
        return self.target.capability

    def answers(self, on_graph: Callable[[], None]) -> dict[str, Any]:
        """By their names in `torch.cuda` and `torch.accelerator`."""

        class CUDAGraph:
            capture_begin = capture_end = replay = reset = pool = _nothing

            def __init__(self, *_: object, **__: object) -> None:
                on_graph()

        actions = (
            "init synchronize empty_cache set_device set_device_index set_stream _sleep "
            "reset_peak_memory_stats reset_max_memory_allocated graph_pool_handle"
        )
        memory = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
        return {
            **dict.fromkeys(actions.split(), _nothing),
            **dict.fromkeys(memory.split(), _always(math.nan)),
            **dict.fromkeys(["device", "device_of", "device_index", "stream", "graph"], _Idle),
            **dict.fromkeys(["is_available", "is_initialized", "is_bf16_supported"], _always(True)),
            **dict.fromkeys(["current_device", "current_device_index"], _always(0)),
            **dict.fromkeys(["current_stream", "default_stream"], _always(Stream())),
            **dict.fromkeys(["manual_seed", "manual_seed_all"], torch.manual_seed),
            "get_rng_state": lambda *_, **__: torch.get_rng_state(),
            "set_rng_state": lambda state, *_, **__: torch.set_rng_state(state),
            "initial_seed": torch.initial_seed,
            "current_accelerator": _always(torch.device("cuda")),
            "device_count": _always(1),
            "get_device_capability": self.capability,
            "get_device_name": lambda *_, **__: self.properties().name,
            "get_device_properties": self.properties,
            "is_current_stream_capturing": _always(False),
            "mem_get_info": lambda *_, **__: (self.properties().total_memory,) * 2,
            "nvtx": SimpleNamespace(
                range=_Idle, range_push=_nothing, range_pop=_nothing, mark=_nothing
            ),
            "CUDAGraph": CUDAGraph,
            "Event": Event,
            "Stream": Stream,
        }
