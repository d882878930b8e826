"""What the compiler makes of network.py's kernel. It needs no GPU."""

from types import ModuleType

import torch

from triton_measured.spec import TARGETS, Recording, Row, compiling_for, instructions, resources


def by_dtype(module: ModuleType) -> list[Row]:
    x = torch.empty(16, module.WIDTH, dtype=torch.bfloat16)
    rows: list[Row] = []
    for name, dtype in {"float64": torch.float64, "float32": torch.float32}.items():
        statistics = torch.empty(module.WIDTH, dtype=dtype)
        with compiling_for(TARGETS["sm_90"]) as kernels:
            module.squash(x, statistics, statistics)
        names = instructions(kernels[-1])
        rows.append(
            {
                "mean and std": name,
                "PTX instructions": len(names),
                "Of those, in fp64": sum(".f64" in each for each in names),
                "Registers a thread": resources(kernels[-1]).registers,
            }
        )
    return rows


dtypes_table = Recording("network.py", "dtypes", "compiled", by_dtype)
