"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch

from triton_measured.spec import (
    TARGETS,
    Recording,
    Row,
    compiling_for,
    resources,
    variants,
)

rows_picture = Recording(
    "softmax_row.py",
    "rows",
    "interpreted",
    variants(lambda module, width: module.softmax(torch.ones(4, width)), {"Width": (5, 8, 9, 13)}),
)
passes_picture = Recording(
    "softmax_online.py",
    "passes",
    "interpreted",
    variants(
        lambda module, width, block: module.softmax(torch.ones(3, width), block),
        {"Width": (11, 14, 16), "Block": (4, 8)},
    ),
)


def backward_resources(module: ModuleType) -> list[Row]:
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.softmax_backward(*(torch.empty(4096, 50257, dtype=torch.bfloat16) for _ in range(2)))
    used = resources(kernels[0])
    return [{"Registers": used.registers, "Spilled bytes": used.spilled_bytes}]


wide_backward = Recording(
    "softmax.py", "wide-backward", "compiled", backward_resources, triton=("3.6", "3.9")
)
