"""What the pages show of these snippets and that needs no GPU."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from types import ModuleType

import torch
import triton

from triton_measured.spec import (
    TARGETS,
    Recording,
    compiling_for,
    printed_by_check,
)


def global_loads(module: ModuleType) -> str:
    """The instructions with which one thread of an H100 loads its share of a block."""
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.double(torch.empty(2048, dtype=torch.float16))
    loads = Counter(re.findall(r"ld\.global\S*", kernels[0].asm["ptx"]))
    return ", ".join(f"{count} × {instruction}" for instruction, count in loads.items())


def spilled_bytes(module: ModuleType) -> int:
    """One thread's stack on an H100. These kernels put nothing there but spilled values."""
    with compiling_for(TARGETS["sm_90"]) as kernels:
        module.normalise(torch.empty(2, 16384))
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "kernel.cubin")
        binary.write_bytes(kernels[0].asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary])
    return int(re.findall(rb"STACK:(\d+)", usage)[0])


loads_before = Recording("narrow_loads.py", "loads", "compiled", global_loads, ["3.6"])
loads_after = Recording("double_fixed.py", "loads", "compiled", global_loads, ["3.6"])
spilled_before = Recording("spills.py", "spilled", "compiled", spilled_bytes, ["3.6"])
spilled_after = Recording("warps_fixed.py", "spilled", "compiled", spilled_bytes, ["3.6"])

race_checked = Recording("lost_update.py", "check", "compiled", printed_by_check)
loads_checked = Recording(
    "narrow_loads.py", "check", "compiled", lambda m: printed_by_check(m, "--target", "sm_90")
)
