"""Whole training steps at Llama-3.2-1B's shape. All contenders share weights and an optimizer."""

import contextlib
import copy
import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import torch._inductor.config
from torch import Tensor

from triton_measured.spec import TimedCase, Timing, compare, errors, models, noise, peak_mib

SHAPE, LAYERS = models.LLAMA_1B, 16
SHORT, LONG = [1024], [2048] * 4
PACKED = [2048, 150, 889, 32, 1250, 475, 1500, 64, 760, 1024]
STOCK, COMPILED, LIGER, OURS, CONTROL = "transformers", "torch.compile", "Liger", "patch", "control"
FLEX = "flex_attention"
ROUNDS = 21  # enough for a median to shrug off the few steps in which the host stalls
WITNESS = "model.layers.0.self_attn.q_proj.weight"  # its gradient has been through every kernel
SMOLLM2_135M = {
    "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
    "num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": True,
    "rms_norm_eps": 1e-5, "rope_parameters": {"rope_type": "default", "rope_theta": 100000.0},
}  # fmt: skip
SMOLLM2_BATCH = 24, 512  # for the loss curve, and large enough to get all our kernels

Batch = dict[str, Tensor]


def seeded_model(layers: int) -> Any:
    transformers = import_module("transformers")
    config = transformers.LlamaConfig(
        vocab_size=SHAPE.vocabulary, hidden_size=SHAPE.hidden, intermediate_size=SHAPE.intermediate,
        num_attention_heads=SHAPE.heads, num_key_value_heads=SHAPE.kv_heads,
        num_hidden_layers=layers, max_position_embeddings=8192, tie_word_embeddings=True,
        use_cache=False,
    )  # fmt: skip
    torch.manual_seed(0)
    torch._inductor.config.autotune_local_cache = False  # what won on a shared GPU means nothing
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()


@cache
def shared() -> tuple[Any, torch.optim.AdamW]:
    source = seeded_model(LAYERS)
    return source, torch.optim.AdamW(source.parameters(), lr=1e-5, fused=True)


def twin(source: Any, attention: str = "sdpa") -> Any:
    """Other modules around the same weights."""
    model = copy.deepcopy(source, {id(weight): weight for weight in source.parameters()})
    model.set_attn_implementation(attention)
    return model


def batch_of(lengths: list[int]) -> Batch:
    """Sequences of one length are rows. Others are packed, as by DataCollatorWithFlattening."""
    seeded = torch.Generator().manual_seed(0)
    text = torch.randint(SHAPE.vocabulary, (1, sum(lengths)), generator=seeded).cuda()
    if len(set(lengths)) == 1:
        return dict.fromkeys(("input_ids", "labels"), text.view(len(lengths), -1))
    positions = torch.cat([torch.arange(n) for n in lengths]).cuda()[None]
    labels = text.masked_fill(positions == 0, -100)
    return {"input_ids": text, "position_ids": positions, "labels": labels}


@dataclass
class Contender:
    model: Any
    setting: Callable[[], Any] = contextlib.nullcontext

    def backward(self, batch: Batch) -> Tensor:
        with self.setting():
            loss: Tensor = self.model(**batch).loss
        loss.backward()
        return loss.detach()

    def step(self, batch: Batch) -> None:
        optimizer = shared()[1]
        self.backward(batch)
        optimizer.step()
        optimizer.zero_grad()


def with_liger(model: Any) -> Contender:
    """Liger also changes transformers' module, for every model. We confine that to its turns."""
    liger = import_module("liger_kernel.transformers")
    llama = import_module("transformers.models.llama.modeling_llama")
    with mock.patch.dict(vars(llama)):
        liger.apply_liger_kernel_to_llama(model=model)
        rotary = llama.apply_rotary_pos_emb
    return Contender(model, partial(mock.patch.object, llama, "apply_rotary_pos_emb", rotary))


def compiled_whole(source: Any) -> Contender:
    return Contender(torch.compile(twin(source), dynamic=False))


def compiled_by_layer(source: Any, attention: str = "sdpa") -> Contender:
    """Outside the compiler, transformers can see that whole rows need no mask."""
    model = twin(source, attention)
    for part in (*model.model.layers, model.model.norm):
        part.compile(dynamic=False)
    model.loss_function = torch.compile(model.loss_function, dynamic=False)
    return Contender(model)


def compile_long(module: ModuleType) -> None:
    compiled_whole(seeded_model(LAYERS)).backward(batch_of(LONG))
    release_memory()


def compile_layers(module: ModuleType) -> None:
    source, batch = seeded_model(2), batch_of(PACKED)
    compiled_by_layer(source).backward(batch_of(LONG))
    compiled_by_layer(source, FLEX).backward(batch)
    with contextlib.suppress(ImportError):
        with_liger(twin(source, FLEX)).backward(batch)
    release_memory()


def compile_kernels(module: ModuleType) -> None:
    source = seeded_model(1)
    for lengths in (SHORT, LONG, PACKED):
        Contender(module.patch(twin(source))).backward(batch_of(lengths))
    config = type(source.config)(**SMOLLM2_135M | {"num_hidden_layers": 1})
    text = torch.arange(SMOLLM2_BATCH[1]).cuda().repeat(SMOLLM2_BATCH[0], 1)
    autocast = partial(torch.autocast, "cuda", torch.bfloat16)
    smol = Contender(module.patch(type(source)(config).cuda()), autocast)
    smol.backward(dict.fromkeys(("input_ids", "position_ids", "labels"), text))
    with contextlib.suppress(ImportError):
        for lengths in (SHORT, LONG):
            with_liger(twin(source)).backward(batch_of(lengths))


def release_memory() -> None:
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()


def true_gradient(source: Any, batch: Batch, lengths: list[int]) -> Tensor:
    """In float64, one sequence at a time, so that no mask has a part in it."""
    model = copy.deepcopy(source).double().requires_grad_(False)
    model.gradient_checkpointing_enable()
    weight = model.get_parameter(WITNESS).requires_grad_()
    count = sum(lengths) - len(lengths)
    for text in batch["input_ids"].view(1, -1).split(lengths, dim=1):
        model(input_ids=text, labels=text, num_items_in_batch=count).loss.backward()
    gradient: Tensor = weight.grad
    return gradient


def checked(contenders: dict[str, Contender], lengths: list[int]) -> dict[str, float]:
    """Each one's error in the first layer's gradient. Ours must be nearly as good as stock."""
    source, batch = shared()[0], batch_of(lengths)
    truth, found = true_gradient(source, batch, lengths), {}
    for name, contender in contenders.items():
        contender.backward(batch)
        found[name] = source.get_parameter(WITNESS).grad
        source.zero_grad()
    for name in contenders:  # a rival that is wrong is no rival
        compare(f"the gradient of {name}", found[name], found[STOCK], truth)
    return {name: errors(gradient, truth)[0] for name, gradient in found.items()}


def steps_us(contenders: dict[str, Contender], batch: Batch) -> dict[str, list[float]]:
    """By the wall clock, in turns, from an idle GPU to an idle GPU."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    contenders[names[0]].step(batch)  # the optimizer makes its state
    for turn in range(ROUNDS):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            torch.cuda.synchronize()
            start = time.perf_counter()
            contenders[name].step(batch)
            torch.cuda.synchronize()
            samples[name].append(1e6 * (time.perf_counter() - start))
    return samples


def weights_and_state_bytes() -> int:
    """AdamW keeps two averages for each weight."""
    return 3 * sum(int(weight.nbytes) for weight in shared()[0].parameters())


def flops_of(lengths: list[int]) -> tuple[int, int]:
    """Of the projections, and of causal attention. The backward pass does twice the forward's."""
    weights = sum(w.numel() for w in shared()[0].parameters() if w.ndim == 2)
    scores = sum(n * (n + 1) // 2 for n in lengths) * SHAPE.heads * LAYERS
    return 3 * 2 * weights * sum(lengths), 3 * 4 * SHAPE.head_size * scores


def timed_case(
    module: ModuleType, name: str, label: str, lengths: list[int],
    rivals: dict[str, Callable[[Any], Contender]],
) -> TimedCase:  # fmt: skip
    source, batch = shared()[0], batch_of(lengths)
    contenders = {OURS: Contender(module.patch(twin(source))), STOCK: Contender(twin(source))}
    for rival, build in rivals.items():
        with contextlib.suppress(ImportError):
            contenders[rival] = build(source)
    error = checked(contenders, lengths)
    samples = steps_us(contenders | {CONTROL: contenders[OURS]}, batch)

    def timing(who: str) -> Timing:
        low, median, high = (round(us, 1) for us in statistics.quantiles(samples[who], n=4))
        peak = round(peak_mib(partial(contenders[who].step, batch)), 1)
        return Timing(median, low, high, median, peak, float(f"{error[who]:.3g}"))

    return TimedCase(
        name=name,
        label=f"A training step of Llama-3.2-1B's shape, {label}",
        dtype="bfloat16",
        bound="compute",
        useful_bytes=2 * weights_and_state_bytes(),
        flops=sum(flops_of(lengths)),
        noise=round(noise(samples[OURS], samples[CONTROL]), 4),
        snippets={"fine_tune/patch.py": timing(OURS)},
        rivals={who: timing(who) for who in contenders if who != OURS},
        missing_rivals=[rival for rival in rivals if rival not in contenders],
    )


def fine_tune_short(module: ModuleType) -> TimedCase:
    rivals = {LIGER: lambda source: with_liger(twin(source))}
    return timed_case(module, "fine-tune-short", "1 × 1,024 tokens", SHORT, rivals)


def fine_tune_long(module: ModuleType) -> TimedCase:
    rivals: dict[str, Callable[[Any], Contender]] = {
        COMPILED: compiled_whole,
        f"{COMPILED} by layer": compiled_by_layer,
        LIGER: lambda source: with_liger(twin(source)),
    }
    return timed_case(module, "fine-tune-long", "4 × 2,048 tokens", LONG, rivals)


def fine_tune_packed(module: ModuleType) -> TimedCase:
    rivals: dict[str, Callable[[Any], Contender]] = {
        f"{STOCK}, FlexAttention": lambda source: Contender(twin(source, FLEX)),
        f"{COMPILED} by layer, FlexAttention": partial(compiled_by_layer, attention=FLEX),
        LIGER: lambda source: with_liger(twin(source)),
        f"{LIGER}, FlexAttention": lambda source: with_liger(twin(source, FLEX)),
    }
    label = "ten sequences packed into 8,192 tokens"
    return timed_case(module, "fine-tune-packed", label, PACKED, rivals)
