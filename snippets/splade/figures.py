"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_measured.spec import (
    Function,
    Recording,
    Row,
    compare,
    variants,
)

from .spec import (
    composed,
)


def two_sequences(module: ModuleType) -> None:
    hidden, weight = (TensorDescriptor.from_tensor(torch.ones(n, 8), [4, 4]) for n in (16, 12))
    module.splade_kernel[(6,)](
        hidden, weight, torch.ones(12), torch.ones(16, dtype=torch.bool), torch.empty(2, 12),
        None, None, 2, 8, 12, WIDTH=8, TRAINING=False, BLOCK_TERMS=4, BLOCK_TOKENS=4, BLOCK_K=4,
    )  # fmt: skip


tiles_picture = Recording(
    "splade_head.py",
    "tiles",
    "interpreted",
    variants(two_sequences, only=["hidden_desc", "weight_desc", "scores_ptr"]),
)

CHECKPOINT = "google-bert/bert-base-uncased"
TEXTS = ["how do i fix a flat bike tire", "why is the sky blue"]


def on_bert(module: ModuleType) -> list[Row]:
    """Scores of the whole vocabulary and their gradients, from a real model's hidden states and
    output layer, held to the same limits as every other case. A mismatch stops the recording."""
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT)
    model = AutoModelForMaskedLM.from_pretrained(CHECKPOINT)
    batch, head = tokenizer(TEXTS, padding=True, return_tensors="pt"), model.cls.predictions
    hidden = head.transform(model.bert(**batch).last_hidden_state)

    def results(function: Function, dtype: torch.dtype) -> list[torch.Tensor]:
        tensors = hidden, head.decoder.weight, head.decoder.bias
        leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in tensors]
        scores = function(*leaves, batch.attention_mask)
        return [scores.detach(), *torch.autograd.grad(scores[0] @ scores[1], leaves)]

    ours = results(module.splade_head, torch.float32)
    pytorch, truth = results(composed, torch.float32), results(composed, torch.float64)
    names = "scores", "hidden's gradient", "weight's gradient", "bias's gradient"
    for comparison in zip(names, ours, pytorch, truth, strict=True):
        compare(*comparison)

    def best(scores: torch.Tensor) -> str:
        values, terms = scores.topk(8)
        words = tokenizer.convert_ids_to_tokens(terms.tolist())
        return ", ".join(f"{word} {value:.1f}" for word, value in zip(words, values, strict=True))

    return [
        {"Text": text, "Highest scores": best(scores), "Above zero": int(scores.count_nonzero())}
        for text, scores in zip(TEXTS, ours[0], strict=True)
    ]


bert_check = Recording("splade_head.py", "bert", "interpreted", on_bert, slow=True)
