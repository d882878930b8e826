"""How the spec judges a model: by transformers' own, run in float64, and by the wall clock."""

import copy
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
import torch._inductor.config
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from triton_measured.spec import Accuracy, compare


class InFloat64(TorchFunctionMode):
    """Runs a transformers model in float64, widening one weight at a time as it is used."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is F.linear:
            return function(args[0], args[1].double())
        if function is Tensor.to and args[0].dtype == torch.float64 and args[-1] is torch.float32:
            return args[0]  # its norms ask for fp32
        result = function(*args, **(kwargs or {}))
        return result.double() if function is F.embedding else result


@torch.no_grad()
def true_logits(source: nn.Module, tokens: Tensor) -> Tensor:
    with InFloat64():
        return source(tokens, use_cache=False).logits


@torch.no_grad()
def judge_logits(logits: Tensor, source: nn.Module, tokens: Tensor) -> Accuracy:
    """`logits` are a model's for the last of these tokens, however many."""
    last = slice(-logits.shape[1], None)
    pytorch = source(tokens, use_cache=False).logits
    return compare("logits", logits, pytorch[:, last], true_logits(source, tokens)[:, last])


def draw(device: str, *shape: int, vocabulary: int = 200) -> Tensor:
    seeded = torch.Generator().manual_seed(sum(shape))
    return torch.randint(vocabulary, shape, generator=seeded).to(device)


def dequantized(source: Any) -> Any:
    """A copy of a transformers model, whose layers hold the values that 4 bits leave of them."""
    rounded, int4 = copy.deepcopy(source), import_module("llama").Int4Linear
    for layer in rounded.model.layers.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = import_module("int4_matmul").dequantize(*int4(layer).buffers())
    return rounded


def forced_logits(decoder: Any, tokens: Tensor, prompt_length: int) -> Tensor:
    """The logits at each step, when the tokens after the prompt are given and not chosen."""
    first = decoder.read(tokens[:, :prompt_length])
    later = [decoder.step(token) for token in tokens[:, prompt_length:].split(1, dim=1)]
    return torch.stack([first, *later], dim=1)


def timed_ms(call: Callable[[], Any]) -> tuple[float, Any]:
    """By the wall clock, as someone who waits for the result sees it."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start), result
