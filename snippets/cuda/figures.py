"""What the pages show of these snippets and that needs no GPU."""

import re
from collections.abc import Callable

import torch

from triton_measured.spec import TARGETS, Recording, compiling_for


def added(launch: Callable[[int], object]) -> dict[str, int]:
    """What the compiler writes for an H100, at a length that is a multiple of 16 and one less."""
    with compiling_for(TARGETS["sm_90"]) as kernels:
        launch(8192)
        launch(8191)
    even, ragged = (kernel.asm["ptx"] for kernel in kernels)

    def widest_load(ptx: str) -> int:
        loads = re.findall(r"ld\.global(?:\.v(\d))?\.b(\d+)", ptx)
        return max(int(count or 1) * int(bits) // 8 for count, bits in loads)

    return {
        "bytes a load": widest_load(even),
        "bytes a load, ragged": widest_load(ragged),
        "shuffles": even.count("shfl.sync"),
        "barriers": even.count("bar.sync"),
        "shared bytes": kernels[0].metadata.shared,
    }


added_to_scale = Recording(
    "scale.py", "added", "compiled", lambda m: added(lambda n: m.scale(torch.empty(n), 2.5))
)
added_to_row_sum = Recording(
    "row_sum.py", "added", "compiled", lambda m: added(lambda n: m.row_sum(torch.empty(2, n)))
)
