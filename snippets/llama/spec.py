"""The language model must equal transformers' own, run in float64, on seeded random weights."""

import contextlib
import copy
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import Tensor, nn

from triton_measured.spec import (
    FLOATS,
    Accuracy,
    Mismatch,
    Scenario,
    Skipped,
    Snippet,
    compare,
    dtype_name,
)

from .decode_benchmark import llama_8b_decode
from .reference import InFloat64, dequantized, draw, forced_logits, judge_logits
from .training_benchmark import MOST_GAP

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


def refuses_misuse(module: ModuleType, device: str) -> None:
    kv = module.Cache(1, 1, 16, 2, 16, torch.float32, device)
    kv.grow(3)
    with refused("k and v must be"):
        kv.store(0, *torch.zeros(2, 1, 2, 4, 16, device=device))
    with refused("one at a time"):
        kv.grow(2)


def one_store(module: ModuleType) -> None:
    kv = module.Cache(1, 1, 256, 8, 128, torch.bfloat16, "cpu")
    kv.grow(1)
    kv.store(0, *torch.empty(2, 1, 8, 1, 128, dtype=torch.bfloat16))


kv_cache = Snippet(
    "kv_cache.py",
    role="example",
    scenarios=[
        *in_each_dtype("writes its own slots and no others", stores_in_place),
        Scenario("refuses a wrong shape, and a second prompt", refuses_misuse),
    ],
    launches=one_store,
)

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
    "quantised": {"quantization_config": {"quant_method": "gptq", "bits": 4}},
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


def gradients(module: ModuleType, device: str, mixed: bool = False, **changes: Any) -> Accuracy:
    source, batch = tiny(device, **changes), draw(device, 2, 8 if device == "cpu" else 130)
    model = module.Llama(copy.deepcopy(source))
    autocast = partial(torch.autocast, device, torch.bfloat16, enabled=mixed)

    def pytorch_gradients(source: Any, setting: Any) -> Iterator[Tensor]:
        """In the order and the merged layout of our model's weights."""
        with setting:
            logits = source(batch[:, :-1], use_cache=False).logits
            loss = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        for weight in source.parameters():
            weight.data = weight.grad
        return (gradient.detach() for gradient in module.Llama(source).parameters())

    with autocast():
        loss = model.loss(batch[:, :-1], batch[:, 1:])
    loss.backward()
    truths = pytorch_gradients(copy.deepcopy(source).double(), InFloat64())
    trios = zip(
        model.named_parameters(), pytorch_gradients(source, autocast()), truths, strict=True
    )
    found = [compare(name, weight.grad, theirs, truth) for (name, weight), theirs, truth in trios]
    return max(found, key=lambda one: one.error)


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


def dropout_only_at_inference(module: ModuleType, device: str) -> Accuracy:
    source, tokens = tiny(device, attention_dropout=0.5), draw(device, 2, 7)
    model = module.Llama(source)
    with refused("attention_dropout"):
        model.loss(tokens, tokens)
    with torch.no_grad():
        return judge_logits(model.head(model(tokens)), source.eval(), tokens)


def follows_its_source(module: ModuleType, device: str) -> None:
    """What was done to the transformers model after it was made is kept, or refused."""
    source = tiny("cpu").requires_grad_(False)
    source.config.num_hidden_layers = 1
    model, attn = module.Llama(source), source.model.layers[0].self_attn
    if len(model.blocks) != 1 or any(weight.requires_grad for weight in model.parameters()):
        raise Mismatch("a layer that was cut off is back, or a frozen weight would be trained")
    attn.q_proj.requires_grad_(True)
    with refused("freeze all of it or none"):
        module.Llama(source)
    attn.q_proj = nn.Sequential(attn.q_proj)
    with refused("q_proj is not an nn.Linear"):
        module.Llama(source)


def refuses_a_long_sequence(module: ModuleType, device: str) -> None:
    with refused("1,024 positions, and not 1,025"):
        module.Llama(tiny(device))(draw(device, 1, 1025))


llama = Snippet(
    "llama.py",
    role="example",
    scenarios=[
        *in_each_dtype("logits", whole_sequences),
        Scenario("tied weights, Llama 3's angles", partial(whole_sequences, **ANOTHER_SHAPE)),
        Scenario("every weight's gradient", gradients),
        Scenario("gradients with tied weights", partial(gradients, **ANOTHER_SHAPE), gpu_only=True),
        Scenario("gradients under autocast", partial(gradients, mixed=True), gpu_only=True),
        Scenario("refuses what it does not support", refuses_other_models),
        Scenario("refuses an old transformers", refuses_an_old_library),
        Scenario("refuses a checkpoint with weights missing", refuses_missing_weights),
        Scenario("takes attention dropout only at inference", dropout_only_at_inference),
        Scenario("frozen weights, fewer layers, an adapter", follows_its_source),
        Scenario("refuses more tokens than it has positions", refuses_a_long_sequence),
    ],
)


@torch.no_grad()
def unfused_sequences(module: ModuleType, device: str, dtype: torch.dtype) -> Accuracy:
    source, tokens = tiny(device, dtype), draw(device, 2, 7)
    model = module.Llama(source, block=module.UnfusedBlock)
    return judge_logits(model.head(model(tokens)), source, tokens)


unfused = Snippet(
    "llama_unfused.py",
    role="example",
    scenarios=in_each_dtype("logits", unfused_sequences),
)

# train.py


def mixed_steps(module: ModuleType, device: str) -> None:
    ours, theirs = module.twins(tiny(device), steps=20)
    text = module.read_text(200, "heapq.py").to(device)
    steps = [(ours.step(b), theirs.step(b)) for b in module.batches(text, 20, 4, 128)]
    losses, pytorch = torch.tensor(steps).T
    if not ((losses / pytorch - 1).abs().max() < MOST_GAP and losses[-1] < losses[0]):
        raise Mismatch(f"the losses are {losses.tolist()}, and PyTorch's {pytorch.tolist()}")


def targets_follow(module: ModuleType, device: str) -> None:
    """A model that is shown its targets learns quickly, and so would its twin."""
    model, seen = nn.Linear(1, 1, device=device), []

    def loss(tokens: Tensor, targets: Tensor) -> Tensor:
        seen.append(targets - tokens)
        return model.weight.sum()

    for batch in module.batches(torch.arange(50, device=device), 2, 3, 8):
        module.Trainer(model, loss, 2, mixed=False).step(batch)
    if not torch.equal(torch.stack(seen).cpu(), torch.ones(2, 3, 8, dtype=torch.int64)):
        raise Mismatch("a target is not the token that follows its input")


train = Snippet(
    "train.py",
    role="example",
    scenarios=[
        Scenario("each target is the next token", targets_follow),
        Scenario("20 steps under autocast", mixed_steps, gpu_only=True),
    ],
)

# generate.py


def token_by_token(
    module: ModuleType, device: str, dtype: torch.dtype = torch.float16, int4: bool = False,
    prompt_length: int = 15, length: int = 17, batch_size: int = 2, **options: Any,
) -> Accuracy:  # fmt: skip
    source, tokens = tiny(device, dtype), draw(device, batch_size, length)
    decoder = module.Decoder(module.Llama(source, int4), length, batch_size, **options)
    logits = forced_logits(decoder, tokens, prompt_length)
    return judge_logits(logits, dequantized(source) if int4 else source, tokens)


def greedy_tokens(module: ModuleType, device: str) -> None:
    """One decoder serves two prompts, the second of which is a single token."""
    source, count = tiny(device), 2 if device == "cpu" else 40
    decoder = module.Decoder(module.Llama(source), room=5 + count)
    for prompt in (draw(device, 1, 5), draw(device, 1, 1)):
        ours = torch.cat([prompt, *decoder.generate(prompt, count)], dim=1)
        theirs = source.generate(prompt, max_new_tokens=count, do_sample=False)
        if not torch.equal(ours, theirs):
            raise Mismatch(f"the tokens are {ours.tolist()}, and transformers' {theirs.tolist()}")


def on_a_second_gpu(module: ModuleType, device: str) -> Accuracy:
    """The first GPU stays current, and has been captured on before."""
    if torch.cuda.device_count() < 2:
        raise Skipped("the machine has one GPU")
    token_by_token(module, "cuda:0")
    return token_by_token(module, "cuda:1")


def refuses_overflow(module: ModuleType, device: str) -> None:
    model = module.Llama(tiny(device, num_hidden_layers=1))
    with refused("1,024 positions"):
        module.Decoder(model, room=1025)
    decoder = module.Decoder(model, room=2)
    with refused("room for only 2"):
        decoder.read(draw(device, 1, 3))
    with refused("room for only 2"):
        list(decoder.generate(draw(device, 1, 2), 2))
    for shape in ((1, 0), (2, 1), (1,)):
        with refused("prompt must be"):
            decoder.read(draw(device, *shape))


def printed_answer(module: ModuleType, *arguments: Any) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        module.answer(*arguments, int4=False)
    return printed.getvalue()


def answers_from_a_folder(module: ModuleType, device: str) -> None:
    """The tokenizer spells token 7 as "7". Either file of settings may list the stop token."""
    tokenizers = import_module("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(200)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    source, prompt = tiny("cpu"), torch.tensor([[5, 17, 42]], device=device)
    with tempfile.TemporaryDirectory() as folder:
        module.transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
        source.save_pretrained(folder)
        model = module.load(folder, torch.float32 if device == "cpu" else torch.bfloat16, device)
        tokens = [token.item() for token in module.Decoder(model, 8).generate(prompt, 3)]
        printed = {}
        module.transformers.GenerationConfig(eos_token_id=tokens[-1]).save_pretrained(folder)
        printed["generation_config.json"] = printed_answer(module, "5 17 42", folder, 5)
        Path(folder, "generation_config.json").unlink()
        source.config.eos_token_id = [tokens[-1]]
        source.config.save_pretrained(folder)
        printed["config.json"] = printed_answer(module, "5 17 42", folder, 5)
        with refused("the prompt is empty"):
            printed_answer(module, "", folder, 5)
        with refused("3 tokens and --tokens 1022"):
            printed_answer(module, "5 17 42", folder, 1022)
        with refused("no such folder"):
            printed_answer(module, "5 17 42", f"{folder}/absent", 5)
    for file, text in printed.items():
        if text.split() != [str(token) for token in tokens[: tokens.index(tokens[-1])]]:
            raise Mismatch(f"it printed {text!r} for {tokens}, the last of which {file} stops at")


generate = Snippet(
    "generate.py",
    role="example",
    companions=["llama_unfused.py"],
    scenarios=[
        *in_each_dtype("logits, token by token", token_by_token),
        Scenario("one sequence", partial(token_by_token, batch_size=1), gpu_only=True),
        Scenario("on a second GPU", on_a_second_gpu, gpu_only=True),
        Scenario("no graph", partial(token_by_token, graph=False), gpu_only=True),
        Scenario(
            "a cache long enough to be split",
            partial(token_by_token, prompt_length=500, length=700),
            gpu_only=True,
        ),
        Scenario("int4 weights", partial(token_by_token, int4=True, prompt_length=3, length=4)),
        Scenario("greedy tokens", greedy_tokens),
        Scenario("refuses more tokens than it has room for", refuses_overflow),
        Scenario("answers from a folder", answers_from_a_folder),
    ],
    benchmarks=[llama_8b_decode],
)
