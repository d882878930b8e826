"""Continue prompts with llama.py, taking the likeliest token each time, or drawing one.

    python generate.py "What is the capital of France?"
    python generate.py --sample "Tell me a story."
    python generate.py "Name a color." "Name the longest river in Africa."

Needs llama.py, sample.py and the files that they import in the same folder. With no prompt, it
checks itself against transformers on a small random model and downloads nothing. Of a checkpoint's
settings it takes the stop tokens, and with --sample the temperature, top_k and top_p. It then names
any other setting that would change the text.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import linear
import torch
import transformers
from llama import INTERPRETED, Llama, load, tiny_source
from safetensors import SafetensorError
from sample import sample
from torch import Tensor

if INTERPRETED:  # It pays for each program, so a GPU's small tiles would take minutes a token.
    linear.ROW_TILE = (256, 1024, 4, "")
    linear.TILES["fp32"] = {linear.Tile(64, 512, 1024, 4, 1): (1.0, 0.0)}

Outputs = TypeVar("Outputs")
Prompts = Tensor | Sequence[Tensor]  # [B, S], or B vectors of any lengths
GREEDY: dict[str, Any] = {"temperature": 0.0}
SAMPLING: dict[str, Any] = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}  # as in transformers
# Settings that we do not follow, but which leave the choice of a token alone: always, or when at 1.
HARMLESS = (
    "_from_model_config", "transformers_version", "do_sample", "max_length", "max_new_tokens",
    "bos_token_id", "eos_token_id", "pad_token_id", "use_cache", "cache_implementation",
    "output_attentions", "output_hidden_states",
)  # fmt: skip
HARMLESS_AT_ONE = (
    "repetition_penalty", "typical_p", "num_beams", "num_return_sequences", "length_penalty",
    "encoder_repetition_penalty", "num_beam_groups", "guidance_scale",
)  # fmt: skip


# region: capture
def capture(function: Callable[[Tensor], Outputs], tokens: Tensor) -> Callable[[Tensor], Outputs]:
    """The function as a CUDA graph. Each call overwrites the outputs of the last."""
    function(tokens)  # compiles the kernels, which cannot happen during a capture
    graph = torch.cuda.CUDAGraph()
    # Left to itself, torch captures on a stream of the first GPU that it ever captured on.
    with torch.cuda.device_of(tokens), torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        outputs = function(tokens)

    def replay(new_tokens: Tensor) -> Outputs:
        tokens[:, : new_tokens.shape[1]] = new_tokens
        with torch.cuda.device_of(tokens):
            graph.replay()
        return outputs

    return replay
    # endregion


class Decoder:
    """Generates for `batch_size` sequences of up to `room` tokens, the prompt included.

    `sampling` holds arguments for `sample`. Prompts [B, S] of up to `prompt_room` tokens get a
    graph too, which pays if the decoder will read several. Prompts of unequal lengths are a list.
    """

    def __init__(
        self, model: Llama, room: int, batch_size: int = 1, graph: bool = not INTERPRETED,
        sampling: dict[str, Any] = GREEDY, prompt_room: int = 0,
    ) -> None:  # fmt: skip
        if not 0 <= prompt_room <= room:
            raise ValueError(f"prompt_room must be from 0 to {room}, but is {prompt_room}")
        self.model, self.room, self.length, self.sampling = model, room, 0, dict(sampling)
        self.cache = model.new_cache(batch_size, room)
        self.step_graph: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None
        self.prompt_graph: Callable[[Tensor], Tensor] | None = None
        self.prompt_room, zeros = prompt_room, self.cache.lengths.new_zeros
        if graph:
            self.step_graph = capture(self.predict, zeros(batch_size, 1))
        if graph and prompt_room:
            self.prompt_graph = capture(self.prefill, zeros(batch_size, prompt_room))
        self.cache.clear()

    @torch.inference_mode()  # it makes views cheaper than no_grad does, and a layer makes many
    def states(self, tokens: Tensor, counts: Sequence[int] | None = None) -> Tensor:
        return self.model(tokens, self.cache, counts)

    def prefill(self, prompt: Tensor) -> Tensor:
        self.cache.clear()
        return self.states(prompt)

    def run(self, tokens: Tensor) -> Tensor:
        """Add tokens [B, S] to the cache, and return logits [B, vocabulary] for the next one."""
        return self.model.head(self.states(tokens)[:, -1])

    # region: predict
    def predict(self, token: Tensor) -> tuple[Tensor, Tensor]:
        """The logits that follow one token of each sequence, and the tokens chosen from them."""
        logits = self.run(token)
        return logits, sample(logits, **self.sampling)

    def advance(self, token: Tensor) -> tuple[Tensor, Tensor]:
        self.make_room(1)
        return (self.step_graph or self.predict)(token)
        # endregion

    def step(self, token: Tensor) -> Tensor:
        """As `run`, for one token of each sequence."""
        if token.shape != (len(self.cache.lengths), 1):
            wanted = f"[{len(self.cache.lengths)}, 1]"
            raise ValueError(f"token must be {wanted}, but is {tuple(token.shape)}")
        return self.advance(token)[0].clone()

    def read(self, prompt: Prompts) -> Tensor:
        """As `run`, for the start of new sequences."""
        if not isinstance(prompt, Tensor):
            return self.read_packed(prompt)
        if prompt.ndim != 2 or len(prompt) != len(self.cache.lengths) or not prompt.numel():
            wanted = f"[{len(self.cache.lengths)}, one or more tokens]"
            raise ValueError(f"prompt must be {wanted}, but is {tuple(prompt.shape)}")
        self.length = 0
        self.make_room(prompt.shape[1])
        # region: read
        if self.prompt_graph and self.length <= self.prompt_room:
            states = self.prompt_graph(prompt)
            self.cache.truncate(self.length)  # forgets the padding
        else:
            states = self.prefill(prompt)
        return self.model.head(states[:, self.length - 1])
        # endregion

    def read_packed(self, prompts: Sequence[Tensor]) -> Tensor:
        are_vectors = all(isinstance(p, Tensor) and p.ndim == 1 and len(p) for p in prompts)
        if len(prompts) != len(self.cache.lengths) or not are_vectors:
            wanted = f"{len(self.cache.lengths)} tensors, each a vector of one or more tokens"
            raise ValueError(f"a list of prompts must be {wanted}")
        counts, self.length = [len(prompt) for prompt in prompts], 0
        self.make_room(max(counts))
        self.cache.clear()
        # region: packed
        states = self.states(torch.cat([*prompts])[:, None], counts)
        return self.model.head(torch.cat([own[-1] for own in states.split(counts)]))
        # endregion

    def make_room(self, n_tokens: int) -> None:
        """Counted on the host, since asking the cache for its lengths would wait for the GPU."""
        if self.length + n_tokens > self.room:
            raise ValueError(f"this decoder has room for only {self.room} tokens")
        self.length += n_tokens

    # region: generate
    def generate(self, prompt: Prompts, count: int) -> Iterator[Tensor]:
        """Yield `count` tokens, each [B, 1] and still on the device."""
        if count > 0:
            token = sample(self.read(prompt), **self.sampling)[:, None]
            yield token
        for _ in range(count - 1):
            token = self.advance(token)[1][:, None].clone()
            yield token
            # endregion


def sampling_of(config: transformers.GenerationConfig) -> dict[str, Any]:
    """A checkpoint's settings as arguments for `sample`. It names those that it leaves out."""
    settings = {name: value for name, value in config.to_diff_dict().items() if value is not None}
    sampling = {name: settings.pop(name, usual) for name, usual in SAMPLING.items()}
    for name, value in settings.items():
        if name not in HARMLESS and value != (1 if name in HARMLESS_AT_ONE else 0):
            print(f"The checkpoint's {name}={value} is not followed.", file=sys.stderr)
    return sampling | {"top_k": sampling["top_k"] or None}


def tokenize(tokenizer: transformers.PreTrainedTokenizerBase, text: str) -> Tensor:
    """A model that was tuned to chat expects the prompt inside its template."""
    if not tokenizer.chat_template:
        return tokenizer(text, return_tensors="pt").input_ids
    chat = [{"role": "user", "content": text}]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    ).input_ids


def until_stopped(steps: Iterator[Tensor], stops: set[int]) -> Iterator[tuple[int, int]]:
    """Each sequence's number and token, up to its stop token. It ends when all have stopped."""
    stopped = set()
    for tokens in steps:
        for sequence, (token,) in enumerate(tokens.tolist()):
            if token < 0:
                raise ValueError("its logits hold NaN or infinity, so no token can be drawn")
            if token in stops:
                stopped.add(sequence)
            if sequence not in stopped:
                yield sequence, token
        if len(stopped) == len(tokens):
            return


def answer(
    text: str | Sequence[str], name: str, count: int, int4: bool, sampled: bool = False
) -> None:
    """One answer is printed as it comes. Several are printed in order, once all have ended."""
    device, dtype = ("cpu", torch.float32) if INTERPRETED else ("cuda", torch.bfloat16)
    model = load(name, dtype, device, int4)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = [text] if isinstance(text, str) else text
    prompts = [tokenize(tokenizer, text)[0].to(device) for text in texts]
    length, most = max(map(len, prompts)), model.config.max_position_embeddings
    if not all(map(len, prompts)):
        raise ValueError("the prompt is empty" if len(prompts) == 1 else "a prompt is empty")
    if length + count > most:
        raise ValueError(f"a prompt of {length} tokens and --tokens {count} exceed its {most:,}")
    stops = set()
    for settings in (tokenizer, model.config, model.generation_config):
        listed = settings.eos_token_id  # none, one or a list
        stops.update(listed if isinstance(listed, list) else [listed])
    sampling = sampling_of(model.generation_config) if sampled else GREEDY
    decoder = Decoder(model, length + count, len(prompts), sampling=sampling)
    if len(prompts) == 1:
        printer = transformers.TextStreamer(tokenizer)
        for _, token in until_stopped(decoder.generate(prompts[0][None], count), stops):
            printer.put(torch.tensor([token]))
        printer.end()
    else:
        answers: list[list[int]] = [[] for _ in prompts]
        for sequence, token in until_stopped(decoder.generate(prompts, count), stops):
            answers[sequence].append(token)
        for text, tokens in zip(texts, answers, strict=True):
            print(f"> {text}\n{tokenizer.decode(tokens)}")


def check(device: str) -> None:
    source = tiny_source().to(device)
    prompt = torch.randint(200, (1, 4), device=device)
    ours = torch.cat(list(Decoder(Llama(source), room=7).generate(prompt, 3)), dim=1)
    theirs = source.generate(prompt, max_new_tokens=3, do_sample=False)[:, 4:]
    torch.testing.assert_close(ours, theirs)
    print("a small random model picks the same tokens as PyTorch, in transformers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Continue prompts with a Llama model.")
    parser.add_argument("prompt", nargs="*", help="several make a batch, and none a quick check")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--int4", action="store_true", help="round the layers' weights to 4 bits")
    parser.add_argument("--sample", action="store_true", help="by the checkpoint's settings")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    if not options.prompt and options != parser.parse_args([]):
        parser.error("these options need a prompt")
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    if not options.prompt:
        check("cpu" if INTERPRETED else "cuda")
    else:
        transformers.logging.disable_progress_bar()
        try:
            answer(options.prompt, options.model, options.tokens, options.int4, options.sample)
        except (OSError, ValueError, SafetensorError) as error:
            raise SystemExit(f"{options.model}: {error}") from error
