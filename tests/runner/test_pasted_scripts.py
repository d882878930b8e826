"""Scripts that were written for a GPU run in the page as they are, or are told what it lacks."""

from pathlib import Path

import pytest

from triton_measured.browser import notes
from triton_measured.records.project import Project
from triton_measured.runtime.local import run_requests

FOLDER = Path(__file__).with_name("gpu_scripts")
# What each prints, and what the page must say that it only pretended to do.
SCRIPTS = {
    "vector_add": ("largest difference: 0.0\nms: [nan, nan, nan]\n", [notes.NO_TIMES]),
    "softmax": ("True\n", [notes.NOT_COMPILED]),
    "matmul": ("True\n{'TILE': 64, 'STEP': 32} False\n", [notes.AUTOTUNED]),
    "layer_norm": ("True\nTrue cuda:0\n", []),
    "module": ("True False cuda:0 cpu cuda:0\ntorch.float16 torch.int64 torch.float32\n", []),
}
LACKING = {
    "torch.fft.fft(x)": "torch.fft",
    "torch.nn.functional.conv2d(x, x)": "torch.nn.functional.conv2d",
    "torch.nn.Linear(2, 2)": "torch.nn.Linear",
    "torch.cuda.memory_summary()": "torch.cuda.memory_summary",
    "x.type()": "Tensor.type without dtype",
    "torch.nn.Module().state_dict()": "Module.state_dict",
    "x.sum().backward()": "Tensor.backward",
    "x.astype('int32')": "Tensor.astype",
    "x.var(ddof=1)": "Tensor.var(…, ddof=…)",
    "torch.sum(x, initial=1)": "torch.sum(…, initial=…)",
    "x.diagonal(1)": "Tensor.diagonal with 2 positional arguments",
    "torch.zeros(2, names=['a'])": "names=… for a new tensor",
    "x.to('mps')": "device 'mps'",
    "import torch.distributed as dist": "torch.distributed",
    "from torch.utils.cpp_extension import load": "torch.utils",
    "from torch.nn import Conv2d": "torch.nn.Conv2d",
}
MISTAKES = {
    "x + x.cpu()": "Expected all tensors to be on the same device",
    "x.numpy()": "Use .cpu() first",
    "x + x.cpu().numpy()": "expected a Tensor or a number, not ndarray",
}
WITNESS = "print(torch.randn(2) / 3, torch.is_grad_enabled(), torch.ones(1).sum(), x.device)"
VANDAL = """\
torch.manual_seed(5), torch.set_printoptions(precision=1), torch.set_default_device("cuda")
guard = torch.no_grad()
guard.__enter__()
torch.ones = torch.Tensor.sum = None
"""
SCATTER = """\
import triton, triton.language as tl

@triton.jit
def put(x_ptr, out_ptr, slot, IS_TABLE: tl.constexpr = False):
    if IS_TABLE:
        out_ptr = tl.load(out_ptr).to(tl.pointer_type(tl.float32))
    tl.store(out_ptr + slot, tl.load(x_ptr))

"""
LAUNCHES = {
    "into a cache": "put[(1,)](x, torch.zeros_like(x), 2)",
    "into an empty tensor": "put[(1,)](x, torch.empty_like(x), 2)",
    "short of the end": "put[(1,)](x, torch.zeros_like(x), 0)",
    "into the host": "put[(1,)](x, torch.zeros(1), 0)",
    "through a table": "put[(1,)](x, torch.tensor([(y := x * 2).data_ptr()]).cuda(), 0, True)",
}
LINES = {"vandal": VANDAL, "witness": WITNESS, **{line: line for line in LACKING | MISTAKES}}
LINES |= {name: SCATTER + launch for name, launch in LAUNCHES.items()}


@pytest.fixture(scope="module")
def results():
    start = "import torch\nx = torch.ones(2, 2, device='cuda')\n"
    runs = {"first witness": start + WITNESS} | {name: start + LINES[name] for name in LINES}
    runs |= {name: (FOLDER / f"{name}.py").read_text() for name in SCRIPTS}
    answers = run_requests(Project.locate(), [(code, {}) for code in runs.values()])
    return dict(zip(runs, answers, strict=True))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_as_pasted(results, name):
    (output, pretended), result = SCRIPTS[name], results[name]
    assert (result["error"], result["faults"], result["output"]) == (None, [], output)
    assert result["note"] == " ".join([notes.STAND_IN, *pretended])
    assert result["pictures"]


@pytest.mark.parametrize("line", LACKING)
def test_what_the_stand_in_lacks_gets_one_message(results, line):
    message = f"The page's torch is a small stand-in over NumPy, and has no {LACKING[line]}."
    assert results[line]["error"] == {"message": message, "line": 3, "advice": ""}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_with_devices_fails_as_on_a_gpu(results, line):
    assert MISTAKES[line] in results[line]["error"]["message"]


def test_a_tensor_that_held_values_may_keep_some(results):
    names = "into a cache", "into an empty tensor", "short of the end"
    kinds = [[fault["kind"] for fault in results[name]["faults"]] for name in names]
    assert kinds == [[], ["unwritten"], ["unwritten"]]


def test_a_tensor_left_on_the_cpu_is_named(results):
    assert results["into the host"]["error"]["advice"].startswith("out_ptr is on the CPU.")


def test_the_page_admits_that_it_cannot_follow_a_table_of_pointers(results):
    assert "results are wrong" in results["through a table"]["note"]


def test_no_run_changes_the_next_ones_torch(results):
    assert results["vandal"]["error"] is None
    assert results["witness"]["output"].endswith("True tensor(1.) cuda:0\n")
    assert results["witness"] == results["first witness"]
