"""The checks of generate.py, on small random checkpoints."""

import contextlib
import io
import tempfile
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from triton_measured.spec import Accuracy, Mismatch, Skipped

from .reference import dequantized, draw, forced_logits, judge_logits
from .scenarios import refused, tiny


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


def uneven_prompts(module: ModuleType, device: str, dtype: torch.dtype = torch.float16) -> Accuracy:
    """Each sequence of the batch has the logits that transformers gives it alone."""
    lengths, steps = ((9, 1), 1) if device == "cpu" else ((300, 1, 16, 77, 5), 20)
    source, texts = tiny(device, dtype), [draw(device, length + steps) for length in lengths]
    decoder = module.Decoder(module.Llama(source), max(lengths) + steps, len(lengths))
    first = decoder.read([text[:-steps] for text in texts])
    later = torch.stack([text[-steps:] for text in texts]).split(1, dim=1)
    logits = torch.stack([first, *map(decoder.step, later)], dim=1)
    found = [
        judge_logits(own[None], source, text[None]) for own, text in zip(logits, texts, strict=True)
    ]
    return max(found, key=lambda one: one.error)


def stops_one_by_one(module: ModuleType, device: str) -> None:
    """Token 9 stops a sequence. What it draws afterwards is ignored."""
    steps = iter(torch.tensor([[1, 2], [9, 3], [8, 4], [5, 9], [6, 7]], device=device)[..., None])
    found = list(module.until_stopped(steps, {9}))
    if found != [(0, 1), (1, 2), (1, 3), (1, 4)] or len(list(steps)) != 1:
        raise Mismatch(f"it kept {found}, or went on when all had stopped")
    with refused("no token can be drawn"):
        list(module.until_stopped(torch.tensor([[[1], [-1]]]), {9}))


def sampled_tokens(module: ModuleType, device: str) -> None:
    """Each is among the two likeliest, by transformers. A seed repeats a text, and only a seed."""
    source, prompt, count = tiny(device), draw(device, 1, 3), 3 if device == "cpu" else 60
    decoder = module.Decoder(module.Llama(source), 3 + count, sampling={"top_k": 2})

    def text() -> torch.Tensor:
        return torch.cat([prompt, *decoder.generate(prompt, count)], dim=1)

    torch.manual_seed(0)
    tokens = text()
    best = source(tokens[:, :-1]).logits[0, 2:].topk(2).indices
    first, second = (best == tokens[0, 3:, None]).sum(0).tolist()
    if first + second != count or min(first, second) < max(count // 6, 1):
        raise Mismatch(f"of {count} tokens, {first} were the likeliest and {second} the next")
    if device != "cpu":
        other = text()
        torch.manual_seed(0)
        if not text().equal(tokens) or other[:, 4:].equal(tokens[:, 4:]):
            raise Mismatch("the text does not follow torch's generator")


def follows_the_settings(module: ModuleType, device: str) -> None:
    usual = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}
    llama_3 = {"temperature": 0.6, "top_p": 0.9}
    cases: list[tuple[dict[str, Any], dict[str, Any], list[str]]] = [
        ({"eos_token_id": 2, "repetition_penalty": 1.0, "min_p": 0.0}, usual, []),
        (llama_3, usual | llama_3, []),
        ({"top_k": 0}, usual | {"top_k": None}, []),
        ({"repetition_penalty": 1.1, "min_p": 0.05}, usual, ["repetition_penalty=1.1", "min_p"]),
    ]
    for settings, wanted, named in cases:
        config = module.transformers.GenerationConfig(do_sample=True, **settings)
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            found = module.sampling_of(config)
        said = printed.getvalue()
        if found != wanted or said.count("\n") != len(named) or any(n not in said for n in named):
            raise Mismatch(f"for {settings} it takes {found}, and says {said!r}")


def prompts_in_a_graph(module: ModuleType, device: str) -> Accuracy:
    """Each prompt is padded with what the last left behind, and the fourth is too long for it."""
    source = tiny(device, torch.float16)
    decoder = module.Decoder(module.Llama(source), room=48, batch_size=2, prompt_room=32)
    found = []
    for length in (32, 7, 1, 33, 16):
        tokens = draw(device, 2, length + 12)
        found.append(judge_logits(forced_logits(decoder, tokens, length), source, tokens))
    return max(found, key=lambda one: one.error)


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
        with refused("token must be"):
            decoder.step(draw(device, *shape))
    with refused("room for only 2"):
        decoder.read([draw(device, 3)])
    for prompts in ([], [draw(device, 0)], [draw(device, 1, 1)], [[5]], [draw(device, 1)] * 2):
        with refused("a list of prompts must be"):
            decoder.read(prompts)
    with refused("tokens of [2, 1]"):
        model(draw(device, 1, 2), decoder.cache, [2])
    with refused("prompt_room"):
        module.Decoder(model, room=2, prompt_room=3)


def printed_answer(module: ModuleType, *arguments: Any, **options: Any) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        module.answer(*arguments, int4=False, **options)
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
        settings = {"temperature": 0.6, "top_k": 3, "top_p": 0.9}
        module.transformers.GenerationConfig(do_sample=True, **settings).save_pretrained(folder)
        with mock.patch.object(module, "sample", wraps=module.sample) as sample:
            printed_answer(module, "5", folder, 1, sampled=True)
        if sample.call_args.kwargs != settings:
            raise Mismatch(f"with --sample it draws by {sample.call_args.kwargs}")
        Path(folder, "generation_config.json").unlink()
        source.config.eos_token_id = [tokens[-1]]
        source.config.save_pretrained(folder)
        printed["config.json"] = printed_answer(module, "5 17 42", folder, 5)
        batch = printed_answer(module, ["5 17 42", "8"], folder, 1).splitlines()
        if (
            batch[::2] != ["> 5 17 42", "> 8"]
            or batch[1].split() != printed["config.json"].split()[:1]
        ):
            raise Mismatch(f"for two prompts it printed {batch}, and the first gives {tokens}")
        with refused("a prompt is empty"):
            printed_answer(module, ["5", ""], folder, 5)
        with refused("the prompt is empty"):
            printed_answer(module, "", folder, 5)
        with refused("3 tokens and --tokens 1022"):
            printed_answer(module, "5 17 42", folder, 1022)
        with refused("no such folder"):
            printed_answer(module, "5 17 42", f"{folder}/absent", 5)
    for file, text in printed.items():
        if text.split() != [str(token) for token in tokens[: tokens.index(tokens[-1])]]:
            raise Mismatch(f"it printed {text!r} for {tokens}, the last of which {file} stops at")
