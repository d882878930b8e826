"""A patched model must give the stock model's loss and gradients, however it is trained."""

import contextlib
import copy
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from triton_measured.spec import (
    Accuracy,
    Mismatch,
    Scenario,
    Skipped,
    Snippet,
    compare,
    compile_whole,
)

from .gated_cases import GATED_CASES, GATED_LINEAR, one_backward
from .steps import (
    compile_kernels,
    compile_layers,
    compile_long,
    fine_tune_long,
    fine_tune_packed,
    fine_tune_short,
)
from .twins import (
    FAMILIES,
    Batch,
    InFloat64,
    judge,
    moved,
    packed,
    padded,
    shaken,
    tiny,
    whole,
    with_kernels,
)


def batch_of(kind: str, device: str) -> Batch:
    """On a GPU, sequences span several of attention's blocks."""
    n = 1 if device == "cpu" else 37
    if kind == "padded":
        return padded((2 * n, 4 * n, 0), (0, 4 * n, 2 * n))
    return packed([n, 4 * n, 2 * n]) if kind == "packed" else whole(2, 5 * n)


def trains(
    module: ModuleType, device: str, family: str = "Llama", kind: str = "packed",
    prepare: Callable[[Any], Any] = lambda model: model, mixed: bool = False, small: bool = False,
    **changes: Any,
) -> Accuracy:  # fmt: skip
    """In fp32 on the CPU. On a GPU in bf16, or under its autocast if `mixed`."""
    dtype = torch.float32 if device == "cpu" or mixed else torch.bfloat16
    source = prepare(tiny(family, **changes).to(device, dtype))
    half = torch.float16 if device == "cpu" else torch.bfloat16
    autocast = partial(torch.autocast, device, half, enabled=mixed)
    with contextlib.nullcontext() if small else with_kernels(module):
        ours = module.patch(copy.deepcopy(source))
        return judge(source, ours, [batch_of(kind, device)], autocast)


def frozen(model: Any) -> Any:
    for name, weight in model.named_parameters():
        weight.requires_grad_(not any(word in name for word in ("embed", "q_proj", "down", "post")))
    return model


def with_lora(model: Any) -> Any:
    try:
        peft = import_module("peft")
    except ImportError as error:
        raise Skipped("peft is not installed") from error
    targets = ["q_proj", "v_proj", "down_proj", "lm_head"]
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=4, target_modules=targets)
    return shaken(peft.get_peft_model(model, config))  # a new adapter would add nothing


def checkpointed(module: ModuleType, device: str) -> Accuracy:
    source = tiny("Qwen3").to(device, torch.float32 if device == "cpu" else torch.bfloat16)
    ours = module.patch(copy.deepcopy(source))
    ours.gradient_checkpointing_enable()
    with with_kernels(module):
        return judge(source, ours, [batch_of("packed", device)])


def accumulates(module: ModuleType, device: str) -> Accuracy:
    """The last micro-batch has no labels."""
    source, batches = tiny().to(device), [whole(1, 4), whole(1, 6), whole(1, 3)]
    batches[2]["labels"] = torch.full((1, 3), -100)
    batches = [batch | {"num_items_in_batch": torch.tensor(3 + 5)} for batch in batches]
    return judge(source, module.patch(copy.deepcopy(source)), batches)


def compiled(module: ModuleType, device: str, kind: str) -> Accuracy:
    source = tiny().to(device, torch.float32 if device == "cpu" else torch.bfloat16)
    ours = module.patch(copy.deepcopy(source))
    ours.forward = compile_whole(ours.forward, device)
    with with_kernels(module):
        return judge(source, ours, [batch_of(kind, device)])


def never_waits(module: ModuleType, device: str) -> None:
    model = module.patch(tiny().to(device, torch.bfloat16))
    for kind in ("whole", "padded", "packed"):
        batch = moved(batch_of(kind, device), device)
        with with_kernels(module):
            model(**batch).loss.backward()  # compiling a kernel may wait
            torch.cuda.set_sync_debug_mode("error")
            try:
                model(**batch).loss.backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")


@torch.no_grad()
def evaluates_and_generates(module: ModuleType, device: str) -> Accuracy:
    source = tiny().to(device).eval()
    ours, batch = module.patch(copy.deepcopy(source)), moved(padded((2, 3, 0), (0, 5, 0)), device)
    prompt = {name: batch[name] for name in ("input_ids", "attention_mask")}
    options = {"max_new_tokens": 3, "do_sample": False, "use_cache": True, "pad_token_id": 0}
    with with_kernels(module):
        tokens = [model.generate(**prompt, **options).tolist() for model in (ours, source)]
        logits = [model(**batch).logits for model in (ours, source)]
    if tokens[0] != tokens[1]:
        raise Mismatch(f"it generates {tokens[0]}, and the stock model {tokens[1]}")
    with InFloat64():
        return compare("logits", logits[0], logits[1], source.double()(**batch).logits)


patch = Snippet(
    "patch.py",
    role="example",
    scenarios=[
        *(Scenario(f"{name}, packed", partial(trains, family=name)) for name in FAMILIES),
        Scenario("padding on either side", partial(trains, kind="padded")),
        Scenario("whole rows, few tokens", partial(trains, kind="whole", small=True)),
        Scenario("a window on whole rows", partial(trains, family="Mistral", kind="whole")),
        Scenario("accumulation, one micro-batch with no labels", accumulates),
        Scenario("autocast with fp32 weights", partial(trains, family="Qwen3", mixed=True)),
        Scenario("activation checkpointing", checkpointed),
        Scenario("tied weights", partial(trains, kind="whole", tie_word_embeddings=True)),
        Scenario("frozen weights", partial(trains, kind="whole", prepare=frozen)),
        Scenario("LoRA, on the output layer too", partial(trains, kind="whole", prepare=with_lora)),
        Scenario("torch.compile, packed", partial(compiled, kind="packed"), gpu_only=True),
        Scenario("torch.compile, padded", partial(compiled, kind="padded"), gpu_only=True),
        Scenario("never waits for the GPU", never_waits, gpu_only=True),
        Scenario("evaluation and generate", evaluates_and_generates),
    ],
    benchmarks=[fine_tune_long, fine_tune_short, fine_tune_packed],
    compile_ahead=[compile_long, compile_layers, compile_kernels],
)

gated_linear = Snippet(
    "gated_linear.py", role="example", launcher="gated_linear", operation=GATED_LINEAR,
    cases=GATED_CASES, differentiable=True, launches=one_backward,
)  # fmt: skip


def packs_documents(module: ModuleType, device: str) -> None:
    """Token n of document d is 10 d + n."""
    documents = [[10 * d + n for n in range(length)] for d, length in enumerate([3, 1, 6, 2])]
    for batch in module.packed_batches(documents, 4, 3, 5):
        text, positions = batch["input_ids"], batch["position_ids"]
        follows = text.diff(prepend=text[:, :1]) == 1
        if not torch.equal(positions.diff(prepend=positions[:, :1]) == 1, follows):
            raise Mismatch(f"the positions of {text.tolist()} are {positions.tolist()}")
        if not torch.equal(batch["labels"], text.where(follows, -100)):
            raise Mismatch(f"the labels of {text.tolist()} are {batch['labels'].tolist()}")


train = Snippet(
    "train.py",
    role="example",
    scenarios=[Scenario("positions and labels stop at a document's end", packs_documents)],
)
