"""The training experiment: our model, and transformers' both eager and compiled, on one text."""

import copy
from collections import defaultdict
from functools import cache, partial
from types import ModuleType

import torch
import torch._inductor.config

from triton_measured.spec import Mismatch, Row, peak_mib

from .reference import timed_ms

STEPS, WINDOW, WARM_UP = 300, 10, 20
MOST_GAP = 0.03  # between two models' losses, averaged over a window, as a share of the loss


@cache
def training(module: ModuleType) -> tuple[list[Row], list[Row]]:
    """Three models take turns on each batch. Returns their loss curves, and what a step costs."""
    torch._inductor.config.autotune_local_cache = False
    source = module.small_source().cuda()
    third = copy.deepcopy(source)
    compiled = torch.compile(partial(module.pytorch_loss, third), fullgraph=True, dynamic=False)
    ours, eager = module.twins(source, STEPS)
    trainers = {
        "llama.py": ours,
        "PyTorch": eager,
        "torch.compile": module.Trainer(third, compiled, STEPS),
    }
    text = module.read_text(source.config.vocab_size).cuda()
    steps = defaultdict(list)
    for batch in module.batches(text, STEPS, module.BATCH_SIZE, module.LENGTH):
        for name, trainer in trainers.items():
            steps[name].append(timed_ms(partial(trainer.step, batch)))

    times, losses = zip(*(torch.tensor(pairs).T for pairs in steps.values()), strict=True)
    means = dict(zip(trainers, (loss.view(-1, WINDOW).mean(1) for loss in losses), strict=True))
    gaps = {name: (mean / means["PyTorch"] - 1).abs().max().item() for name, mean in means.items()}
    if not gaps["llama.py"] < MOST_GAP:
        raise Mismatch(f"the loss strays from PyTorch's by {gaps['llama.py']:.1%}")
    curves: list[Row] = [
        {"Step": WINDOW * (i + 1)} | {name: round(m[i].item(), 4) for name, m in means.items()}
        for i in range(STEPS // WINDOW)
    ]
    costs: list[Row] = [
        {
            "Model": name,
            "Last loss": round(means[name][-1].item(), 3),
            "Largest gap from PyTorch's curve, %": round(100 * gaps[name], 2),
            "Step, ms": round(ms[WARM_UP:].median().item(), 1),
            "Peak memory, GiB": round(peak_mib(partial(trainer.step, batch)) / 1024, 2),
        }
        for (name, trainer), ms in zip(trainers.items(), times, strict=True)
    ]
    return curves, costs
