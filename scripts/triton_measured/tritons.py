"""The environment variables that give a process a chosen Triton, and the interpreter on or off."""

import importlib.metadata
import os
import sys
from functools import cache
from pathlib import Path

from triton_measured.records.errors import ProjectError

FOLDER_VARIABLE = "TRITON_MEASURED_TRITONS"  # holds a folder for each version, such as "3.9"


def environment(version: str | None, interpret: bool) -> dict[str, str]:
    """Environment variables for a child process. `None` takes whichever Triton is installed."""
    paths = [os.environ.get("PYTHONPATH", ""), str(Path(__file__).parent.parent)]
    if version is not None:
        # scripts/setup installs them inside the virtual environment.
        side_by_side = Path(os.environ.get(FOLDER_VARIABLE) or Path(sys.prefix, "triton"), version)
        if side_by_side.is_dir():
            paths.insert(0, str(side_by_side))
        elif not any(
            installed.version.startswith(f"{version}.")
            for installed in importlib.metadata.distributions(name="triton")
        ):
            raise ProjectError(f"Triton {version} is not in {side_by_side}; run scripts/setup test")
    settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "TRITON_INTERPRET": "1" if interpret else "0",
        "TRITON_DEFAULT_FP_FUSION": "1",  # what both versions do; 3.9 warns unless it is stated
        "OMP_NUM_THREADS": "1",
    }
    # The interpreter's tl.dot is NumPy's, whose AVX-512 code adds in another order than its AVX2
    # code. With one of them for all, a check rounds alike on every machine that can run it.
    if _has_avx2():
        settings["OPENBLAS_CORETYPE"] = "Haswell"
    return os.environ | settings


@cache
def _has_avx2() -> bool:
    cpus = Path("/proc/cpuinfo")
    return cpus.is_file() and {"avx2", "fma"} <= set(cpus.read_text().split())
