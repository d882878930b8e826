"""pretend_gpu.py LAB TARGET: take a lab down its GPU branch, compiling where it would launch.

Nothing is computed, so what the cells print means nothing. This prints the kernels' names.
"""

import importlib
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
import triton.testing

from triton_measured import testing
from triton_measured.labs import plain
from triton_measured.verify.launches import pinned_config
from triton_measured.verify.offline import TARGETS, compiling_for


def launch_once(fn, quantiles=None, **_):
    fn()
    return [1.0] * len(quantiles) if quantiles else 1.0


def call_once(function, reference, *inputs, vary=()):
    with pinned_config(0):
        function(*inputs)


def benchmark_on_the_stand_in(*arguments, real=testing.benchmark, **options):
    with mock.patch.object(torch.Tensor, "is_cuda", True):
        return real(*arguments, **options)


sys.path.append(str(Path(__file__).parents[1] / "run"))
importlib.import_module("pretend_card")
lab, target = Path(sys.argv[1]), TARGETS[sys.argv[2]]
set_up, *others = plain.cells(lab)
with (
    tempfile.TemporaryDirectory() as folder,
    compiling_for(target) as kernels,
    mock.patch.object(triton.testing, "do_bench", autospec=True, side_effect=launch_once),
    mock.patch.multiple(testing, assert_matches=call_once, benchmark=benchmark_on_the_stand_in),
):
    session = plain.Session(Path(folder))
    with mock.patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        get_device_capability=lambda: target.capability,
        get_device_name=lambda: target.card,
    ):
        session.run(set_up.source)
    assert session.variables["DEVICE"] == "cuda"
    session.variables["DEVICE"] = "cpu"
    for cell in others:
        # A smaller matrix compiles to the same code, and spares the CPU its copies.
        print(session.run(cell.source.replace("8192, 4096", "512, 256")), file=sys.stderr)
print(*{kernel.name for kernel in kernels})
