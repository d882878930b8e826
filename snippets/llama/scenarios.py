"""The checks of the cache and of the model, on small random checkpoints."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import nn

from triton_measured.spec import (
    FLOATS,
    Accuracy,
    Inputs,
    Mismatch,
    Scenario,
    compare,
    dtype_name,
)

from .reference import draw, judge_logits

# What every check shares


def tiny(device: str, dtype: torch.dtype = torch.float32, **changes: Any) -> Any:
    return import_module("llama").tiny_source(**changes).to(device, dtype)


def in_each_dtype(name: str, run: Callable[..., Any]) -> list[Scenario]:
    return [
        Scenario(
            f"{name}, {dtype_name(dtype)}",
            partial(run, dtype=dtype),
            gpu_only=dtype == torch.bfloat16,
        )
        for dtype in FLOATS
    ]


@contextlib.contextmanager
def refused(words: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if words not in str(error):
            raise Mismatch(f"the error does not say {words!r}: {error}") from error
    else:
        raise Mismatch(f"there was no error about {words!r}")


# kv_cache.py


def stores_in_place(module: ModuleType, device: str, dtype: torch.dtype) -> None:
    """Shuffled pages, an odd head size, strided inputs, and two tokens more than there is room."""
    kv = module.Cache(3, 2, 32, 2, 24, dtype, device)
    kv.table = torch.tensor([[3, 0], [1, 2]], device=device)
    expected = kv.pages.fill_(7).clone()
    torch.manual_seed(0)
    k = torch.randn(2, 34, 2, 24).to(device, dtype).transpose(1, 2)
    v = torch.randn(2, 2, 24, 34).to(device, dtype).transpose(2, 3)
    kv.grow(34)
    kv.store(1, k, v)
    for pages, new in zip(expected[1], (k, v), strict=True):
        pages[kv.table] = new[:, :, :32].transpose(1, 2).unflatten(1, (2, 16))
    if not torch.equal(kv.pages, expected):
        raise Mismatch(f"{(kv.pages != expected).sum()} elements of the pages are wrong")


def serves_a_mixed_batch(module: ModuleType, device: str) -> Accuracy:
    """In the second call one sequence decodes, one goes on with its prompt, and one begins."""
    kv, new = (
        module.Cache(1, 3, 20, 2, 16, torch.float32, device),
        Inputs("mixed", FLOATS[2], device),
    )
    qkv, calls = new(3, 3, 20, 2, 16), ([(0, 17), (0, 5), (0, 0)], [(17, 18), (5, 20), (0, 3)])

    def packed(x: torch.Tensor, spans: list[tuple[int, int]]) -> torch.Tensor:
        return torch.cat([own[a:b] for own, (a, b) in zip(x, spans, strict=True)])[:, :, None]

    def whole(dtype: torch.dtype) -> torch.Tensor:
        q, k, v = qkv.transpose(2, 3).to("cpu", dtype)
        out = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return packed(out.transpose(1, 2).to(device), calls[1])

    for spans in calls:
        kv.grow_each([end - begin for begin, end in spans])
        out = kv.attend(0, *(packed(x, spans) for x in qkv))
    return compare("the output", out, whole(torch.float32), whole(torch.float64))


def refuses_misuse(module: ModuleType, device: str) -> None:
    kv = module.Cache(1, 1, 16, 2, 16, torch.float32, device)
    kv.grow(3)
    with refused("k and v must be"):
        kv.store(0, *torch.zeros(2, 1, 2, 4, 16, device=device))
    with refused("one at a time"):
        kv.grow(2)
    for counts in ([1, 1], [-1]):
        with refused("counts must be"):
            kv.grow_each(counts)


def one_store(module: ModuleType) -> None:
    kv = module.Cache(1, 1, 256, 8, 128, torch.bfloat16, "cpu")
    kv.grow(1)
    kv.store(0, *torch.empty(2, 1, 8, 1, 128, dtype=torch.bfloat16))


# llama.py

LLAMA_3_ANGLES = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
ANOTHER_SHAPE: dict[str, Any] = {
    "tie_word_embeddings": True,
    "head_dim": 48,
    "num_key_value_heads": 4,
    "rms_norm_eps": 1e-2,
    "rope_parameters": LLAMA_3_ANGLES,
}
UNSUPPORTED: dict[str, Any] = {
    "gelu": {"hidden_act": "gelu"},
    "biases": {"attention_bias": True},
    "linear layers": {"mlp_bias": True},
    "dynamic": {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}},
    "quantized": {"quantization_config": {"quant_method": "gptq", "bits": 4}},
    "over 256": {"head_dim": 512},
    "per_layer_config": {"per_layer_config": {1: {"rms_norm_eps": 0.1}}},
    "not causal": {"is_causal": False},
    "window of 4": {"sliding_window": 4},
    "window of 8": {"attention_chunk_size": 8},
    "partial_rotary_factor": {"partial_rotary_factor": 0.5},
}


@torch.no_grad()
def whole_sequences(
    module: ModuleType, device: str, dtype: torch.dtype = torch.float32, **changes: Any
) -> Accuracy:
    source, tokens = tiny(device, dtype, **changes), draw(device, 2, 7)
    model = module.Llama(source)
    return judge_logits(model.head(model(tokens)), source, tokens)


def refuses_other_models(module: ModuleType, device: str) -> None:
    """The folders hold no weights, so each must be refused from its configuration alone."""
    transformers = module.transformers
    configs = {words: transformers.LlamaConfig(**odd) for words, odd in UNSUPPORTED.items()}
    configs |= {"gpt2": transformers.GPT2Config(), "mistral": transformers.MistralConfig()}
    for words, config in configs.items():
        with tempfile.TemporaryDirectory() as folder, refused(words):
            config.save_pretrained(folder)
            module.load(folder, torch.float32, device)


def refuses_an_old_library(module: ModuleType, device: str) -> None:
    source = tiny("cpu")
    with mock.patch.object(module.transformers, "__version__", "4.57.1"), refused("transformers 5"):
        module.Llama(source)


def refuses_missing_weights(module: ModuleType, device: str) -> None:
    source = tiny("cpu")
    with tempfile.TemporaryDirectory() as folder, refused("no weights for lm_head"):
        source.model.save_pretrained(folder)
        module.load(folder, torch.float32, device)


def ignores_dropout(module: ModuleType, device: str) -> Accuracy:
    source, tokens = tiny(device, attention_dropout=0.5), draw(device, 2, 7)
    model = module.Llama(source)
    return judge_logits(model.head(model(tokens)), source.eval(), tokens)


def takes_no_gradient(module: ModuleType, device: str) -> None:
    """Were some weights to take one, a training loop would run and update only those."""
    source = tiny("cpu", tie_word_embeddings=True)
    model = module.Llama(source).half()
    if any(weight.requires_grad for weight in model.parameters()):
        raise Mismatch("a weight takes a gradient")
    if not all(w.requires_grad and w.dtype == torch.float32 for w in source.parameters()):
        raise Mismatch("the transformers model was changed")
    if model.head.weight.data_ptr() != model.embedding.weight.data_ptr():
        raise Mismatch("the tied weights are two copies")


def follows_its_source(module: ModuleType, device: str) -> None:
    """What was done to the transformers model after it was made is kept, or refused."""
    source = tiny("cpu")
    source.config.num_hidden_layers = 1
    model, attn = module.Llama(source), source.model.layers[0].self_attn
    if len(model.blocks) != 1:
        raise Mismatch("a layer that was cut off is back")
    attn.q_proj = nn.Sequential(attn.q_proj)
    with refused("q_proj is not an nn.Linear"):
        module.Llama(source)


def refuses_a_long_sequence(module: ModuleType, device: str) -> None:
    with refused("1,024 positions, and not 1,025"):
        module.Llama(tiny(device))(draw(device, 1, 1025))


@torch.no_grad()
def unfused_sequences(module: ModuleType, device: str, dtype: torch.dtype) -> Accuracy:
    source, tokens = tiny(device, dtype), draw(device, 2, 7)
    model = module.Llama(source, block=module.UnfusedBlock)
    return judge_logits(model.head(model(tokens)), source, tokens)
