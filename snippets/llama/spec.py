"""The language model must equal transformers' own, run in float64, on seeded random weights."""

import contextlib
import io
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor, nn

from triton_measured.spec import (
    Accuracy,
    Mismatch,
    Scenario,
    Skipped,
    Snippet,
)

from .decode_benchmark import llama_8b_decode
from .reference import dequantized, draw, forced_logits, judge_logits
from .scenarios import (
    ANOTHER_SHAPE,
    dropout_only_at_inference,
    follows_its_source,
    gradients,
    in_each_dtype,
    one_store,
    refused,
    refuses_a_long_sequence,
    refuses_an_old_library,
    refuses_missing_weights,
    refuses_misuse,
    refuses_other_models,
    stores_in_place,
    tiny,
    unfused_sequences,
    whole_sequences,
)
from .training_benchmark import MOST_GAP

kv_cache = Snippet(
    "kv_cache.py",
    role="example",
    scenarios=[
        *in_each_dtype("writes its own slots and no others", stores_in_place),
        Scenario("refuses a wrong shape, and a second prompt", refuses_misuse),
    ],
    launches=one_store,
)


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
