"""Tables that are measured on the GPU, beyond the timed cases."""

import copy
import statistics
import sysconfig
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch

from triton_measured.spec import Experiment, Mismatch, Row, peak_mib

from .steps import (
    LAYERS,
    LONG,
    SHAPE,
    SHORT,
    SMOLLM2_135M,
    SMOLLM2_BATCH,
    Contender,
    batch_of,
    flops_of,
    shared,
    steps_us,
    twin,
    weights_and_state_bytes,
)

# Each kind of work, and words by which its kernels' names are known. The first match counts.
KINDS = {
    "Attention": ("sdpa", "flash", "fmha", "cudnn", "varlen_kernel", "dq_kernel", "dk_dv_kernel"),
    "Matrix products": ("nvjet", "gemm", "cutlass", "cublas", "gated_linear"),
    "AdamW": ("adam", "multi_tensor"),
    "Everything else": ("",),
}


def kernel_ms(contender: Contender, lengths: list[int]) -> tuple[Counter[str], int]:
    """The GPU's time in each kind of kernel during one step, and how many it runs."""
    batch, spent = batch_of(lengths), Counter[str]()
    contender.step(batch)
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        contender.step(batch)
        torch.cuda.synchronize()
    kernels = [e for e in profile.events() if e.device_type.name == "CUDA"]
    for kernel in kernels:
        name = kernel.name.lower()
        kind = next(kind for kind, words in KINDS.items() if any(word in name for word in words))
        spent[kind] += kernel.device_time / 1000
    return spent, len(kernels)


def profile(module: ModuleType) -> list[Row]:
    source = shared()[0]
    stock, ours = (kernel_ms(Contender(m), LONG)[0] for m in (source, module.patch(twin(source))))
    return [
        {"Kernels": kind, "Stock ms": round(stock[kind], 1), "Patched ms": round(ours[kind], 1)}
        for kind in KINDS
    ]


def host(module: ModuleType) -> list[Row]:
    """Of a short step, how much the GPU spends working."""
    source = shared()[0]
    both = {"Stock": Contender(source), "Patched": Contender(module.patch(twin(source)))}
    profiles = {name: kernel_ms(contender, SHORT) for name, contender in both.items()}
    return [
        {"Model": name, "Kernels": count, "GPU busy, ms": round(spent.total(), 1)}
        for name, (spent, count) in profiles.items()
    ]


def work(module: ModuleType) -> list[Row]:
    """What a long step cannot avoid, counted from the model's sizes."""
    projections, attention = flops_of(LONG)
    weights, tokens = weights_and_state_bytes() // 3, sum(LONG)
    rotated = (SHAPE.heads + SHAPE.kv_heads) * SHAPE.head_size
    # Forward and backward, a norm moves 2 + 3 tensors, a residual 3 + 3, the gate 3 + 5, and the
    # rotation 2 + 2. The loss reads the logits, and writes their gradient.
    layer = 2 * (5 + 6) * SHAPE.hidden + 8 * SHAPE.intermediate + 4 * rotated
    between = 2 * tokens * (LAYERS * layer + 2 * SHAPE.vocabulary)
    return [
        {"Work": "Matrix products", "TFLOP": round(projections / 1e12, 1), "GB": 0},
        {"Work": "Attention", "TFLOP": round(attention / 1e12, 1), "GB": 0},
        {"Work": "AdamW", "TFLOP": 0, "GB": round(7 * weights / 1e9, 1)},
        {"Work": "Everything else", "TFLOP": 0, "GB": round(between / 1e9, 1)},
    ]


def ladder(module: ModuleType) -> list[Row]:
    source, batch = shared()[0], batch_of(LONG)
    rungs = {"Stock": Contender(source)} | {
        f"+ {part}": Contender(module.patch(twin(source), module.PARTS[: i + 1]))
        for i, part in enumerate(module.PARTS)
    }
    peaks = {name: peak_mib(partial(rung.step, batch)) for name, rung in rungs.items()}
    samples = steps_us(rungs, batch)
    peaks["Stock"] = peak_mib(partial(rungs["Stock"].step, batch))  # the optimizer has its state
    return [
        {
            "Model": name,
            "Step, ms": round(statistics.median(samples[name]) / 1000, 1),
            "Peak memory, GiB": round((peaks[name] + weights_and_state_bytes() / 2**20) / 1024, 1),
        }
        for name in rungs
    ]


STEPS, WINDOW = 200, 10
MOST_GAP = 0.03  # between the two models' losses, averaged over a window, as a share of the loss


def curves(module: ModuleType) -> list[Row]:
    """Seeded weights learn Python's own library, a byte a token and a definition a document."""
    transformers = import_module("transformers")
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    documents = [list(part) for file in files for part in file.read_bytes().split(b"\n\n\n")]
    torch.manual_seed(0)
    with torch.device("cuda"):
        stock = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2_135M))
    batches, means = list(module.packed_batches(documents, STEPS, *SMOLLM2_BATCH)), {}
    for name, model in {"Patched": module.patch(copy.deepcopy(stock)), "Stock": stock}.items():
        losses = torch.stack(list(module.fine_tune(model, batches, STEPS, lr=2e-4)))
        means[name] = losses.view(-1, WINDOW).mean(1)
    gap = (means["Patched"] / means["Stock"] - 1).abs().max().item()
    if not gap < MOST_GAP:
        raise Mismatch(f"the loss strays from the stock model's by {gap:.1%}")
    return [
        {"Step": WINDOW * (i + 1)} | {name: round(m[i].item(), 4) for name, m in means.items()}
        for i in range(STEPS // WINDOW)
    ]


ladder_table = Experiment("patch.py", "ladder", ladder)
work_table = Experiment("patch.py", "work", work)
curves_table = Experiment("train.py", "curves", curves)
profile_table = Experiment("patch.py", "profile", profile)
host_table = Experiment("patch.py", "host", host)
