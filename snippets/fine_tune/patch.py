"""Fine-tune a transformers model on these kernels: `model = patch(model)`.

model: Llama, Mistral, Qwen2, Qwen3, Gemma 2 or Gemma 3 (text) for causal language modelling, from
transformers 5, in fp32, fp16 or bf16, with or without PEFT's adapters. Only that model changes, and
its parameters and checkpoints do not. Needs the files that it imports in the same folder.

In training mode the model makes no cache, and given labels it returns a loss with no logits. Rows
may be padded at either end, or packed, with position_ids that restart or with cu_seq_lens_q.
Padding attends to nothing, so labels must be -100 where it is on the right. Evaluation, generation,
4-D masks, attention dropout and unknown arguments go to the stock attention. Packed rows are
refused beside an attention_mask or a cache, where their texts would see each other.

PyTorch keeps the work that it does as fast or faster: nearly all matrix products, attention over
whole rows, and the norms and gate of a small batch.
"""

import copy
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import transformers
import triton
from cross_entropy import cross_entropy
from gated_linear import gated_linear
from linear_cross_entropy import linear_cross_entropy
from rms_norm import rms_norm
from rotary import rotary
from swiglu import swiglu
from torch import Tensor, nn
from transformers.loss.loss_utils import ForCausalLMLoss
from transformers.modeling_outputs import CausalLMOutputWithPast
from varlen_attention import varlen_attention

INTERPRETED = triton.knobs.runtime.interpret
FAMILIES = "Llama", "Mistral", "Qwen2", "Qwen3", "Gemma2", "Gemma3"
PARTS = "loss", "norms", "mlp", "attention"
ACTIVATIONS = {"silu": "silu", "gelu_pytorch_tanh": "gelu_tanh"}  # their names, and ours
# With fewer elements than this in a layer's input, the GPU waits for Python, and PyTorch's own
# operations cost less to call than ours.
SMALL = 6 * 2**20
UNDERSTOOD = {
    "inputs_embeds", "output_hidden_states", "return_dict", "num_items_in_batch", "shift_labels",
    "ignore_index", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "seq_idx",
}  # fmt: skip


def stock(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    return type(module).forward(module, *args, **kwargs)


def is_plain(layer: Any) -> bool:
    """Whether calling this layer is F.linear and no more: it has no adapter, hook or shards."""
    if type(layer) is not nn.Linear or type(layer.weight) is not nn.Parameter:
        return False
    hooks = layer._forward_pre_hooks, layer._forward_hooks
    backward_hooks = layer._backward_pre_hooks, layer._backward_hooks
    return "forward" not in vars(layer) and not any(len(h) for h in hooks + backward_hooks)


def only_weight_trains(layer: Any) -> bool:
    return is_plain(layer) and layer.bias is None and layer.weight.requires_grad


class Projections(torch.autograd.Function):
    """Linear layers with one input. Autograd would add up its gradient in kernels of their own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(x, *weights)
        return tuple(F.linear(x, weight) for weight in weights)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        x, *weights = ctx.saved_tensors
        dys = [dy.flatten(0, -2) for dy in gradients]
        # region: accumulate
        dx = dys[0] @ weights[0]
        for dy, weight in zip(dys[1:], weights[1:], strict=True):
            dx.addmm_(dy, weight)
        # endregion
        return dx.view_as(x), *(dy.T @ x.flatten(0, -2) for dy in dys)


def project(x: Tensor, *layers: Any) -> Any:
    is_as_written = not (torch.is_autocast_enabled(x.device.type) or torch.compiler.is_compiling())
    if x.numel() >= SMALL and is_as_written and all(map(only_weight_trains, layers)):
        return Projections.apply(x, *(layer.weight for layer in layers))
    return [layer(x) for layer in layers]


def norm_forward(norm: Any, x: Tensor) -> Tensor:
    if hasattr(norm, "eps"):  # Gemma's, which multiplies by 1 + weight
        return rms_norm(x, norm.weight, norm.eps, offset=1.0)
    if x.numel() < SMALL and x.dtype == norm.weight.dtype:
        return F.rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon).to(x.dtype)
    return rms_norm(x, norm.weight, norm.variance_epsilon)


def activation_of(config: Any) -> str:
    return str(getattr(config, "hidden_activation", None) or config.hidden_act)


def mlp_forward(mlp: Any, x: Tensor) -> Any:
    if x.numel() < SMALL:
        return stock(mlp, x)
    gate, up = project(x, mlp.gate_proj, mlp.up_proj)
    activation = ACTIVATIONS[activation_of(mlp.config)]
    if only_weight_trains(mlp.down_proj):
        return gated_linear(gate, up, mlp.down_proj.weight, activation)
    return mlp.down_proj(swiglu(gate, up, activation))


class Layout(NamedTuple):
    """Where the sequences lie among a batch's tokens, with its rows laid end to end."""

    tokens: Tensor  # [T, 1]: 0, 1, 2, …
    cu_seqlens: Tensor  # where each sequence starts, and then T
    is_ragged: bool = True  # False if each row is known to be one whole sequence
    is_padding: Tensor | None = None  # [T, 1, 1]


def before_and_after(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The padding on the left and on the right. A row of nothing else counts as on the left."""
    seen = mask.cumsum(1)
    return seen == 0, (seen == seen[:, -1:]) & (seen > 0) & ~mask


def find_layout(x: Tensor, mask: Tensor | None, positions: Tensor | None, given: Any) -> Layout:
    """No size here depends on a value, so nothing waits for the GPU. Sequences may be empty."""
    (n_rows, length), n_tokens = x.shape[:2], x.shape[0] * x.shape[1]
    counting = torch.arange(n_tokens + 1, dtype=torch.int32, device=x.device)
    tokens, rows = counting[:-1, None], counting[::length].contiguous()
    if mask is not None:  # each row is three sequences: padding, text, padding
        mask = mask.to(x.device, torch.bool)
        left, right = before_and_after(mask)
        torch._assert_async((left | mask | right).all(), "attention_mask has a gap inside a row")
        ends = torch.stack([rows[:-1] + left.sum(1), rows[1:] - right.sum(1), rows[1:]], dim=1)
        return Layout(tokens, F.pad(ends.flatten(), (1, 0)).int(), True, ~mask.reshape(-1, 1, 1))
    if (starts := given.get("cu_seq_lens_q")) is not None:
        is_whole = (starts[0] == 0) & (starts[-1] == n_tokens)
        is_whole &= (starts == given.get("cu_seq_lens_k", starts)).all()
        torch._assert_async(is_whole, "cu_seq_lens_q must equal cu_seq_lens_k and cover the batch")
        return Layout(tokens, starts.to(x.device, torch.int32))
    if positions is not None:
        # region: packed
        positions = positions.expand(n_rows, length)
        is_start = positions.diff(prepend=positions[:, :1]) != 1
        sequence_of_token = is_start.flatten().cumsum(0, dtype=torch.int32) - 1
        # Counting the sequences would mean waiting, so make room for many. The rest are empty.
        room = min(n_tokens, 256 + n_tokens // 32)
        too_many = "position_ids restart too often: pass cu_seq_lens_q, or an attention_mask"
        torch._assert_async(sequence_of_token[-1] < room, too_many)
        starts = torch.searchsorted(sequence_of_token, counting[: room + 1], out_int32=True)
        return Layout(tokens, starts)
        # endregion
    return Layout(tokens, rows, is_ragged=False)


def refuse_packed(mask: Tensor | None, positions: Tensor | None, given: Any) -> None:
    """For a call in which each row would be taken for one text."""
    cure = "packed rows need position_ids, use_cache=False and no attention_mask"
    if "cu_seq_lens_q" in given:
        raise ValueError(cure)
    if positions is not None and (length := positions.shape[-1]) > 1:
        restarts = positions.diff() < 1
        if mask is not None:  # the positions of padding mean nothing
            is_text = mask[:, -length:].to(positions.device, torch.bool)
            restarts = restarts & is_text[:, 1:] & is_text[:, :-1]
        torch._assert_async(~restarts.any(), cure)


def decoder_forward(
    decoder: Any, input_ids: Any = None, attention_mask: Any = None, position_ids: Any = None,
    *args: Any, **kwargs: Any,
) -> Any:  # fmt: skip
    """Finds the layout once, and has the stock code hand it to each layer's attention."""
    if decoder.training and not args and kwargs.get("use_cache") is None:
        kwargs["use_cache"] = False
    x = kwargs.get("inputs_embeds") if input_ids is None else input_ids
    given = {name: value for name, value in kwargs.items() if value is not None}
    flags = {name for name in ("use_cache", "output_attentions") if given.get(name) is False}
    if has_padding_mask := getattr(attention_mask, "ndim", None) == 2:
        refuse_packed(attention_mask, position_ids, given)
    if (
        decoder.training
        and not (args or x is None or decoder.config.output_attentions)
        and all(name in UNDERSTOOD or name in flags for name in given)
        and (attention_mask is None or (has_padding_mask and attention_mask.shape == x.shape[:2]))
        and not any(layer.self_attn.attention_dropout for layer in decoder.layers)
    ):
        kwargs["layout"] = find_layout(x, attention_mask, position_ids, given)
        attention_mask = x.new_empty(0, 0, 0, 0)  # given a 4-D mask, transformers builds none
        if position_ids is None:
            position_ids = torch.arange(x.shape[1], device=x.device)
        position_ids = position_ids.expand(x.shape[:2])  # so that each token has its own angles
    elif attention_mask is None:
        # The stock attention finds packed sequences only by their positions, and with no cache.
        has_cache = given.get("use_cache", decoder.config.use_cache) or "past_key_values" in given
        if has_cache or args or position_ids is None:
            refuse_packed(None, position_ids, given)
    return stock(decoder, input_ids, attention_mask, position_ids, *args, **kwargs)


def rotate(q: Tensor, k: Tensor, angles: Any, tokens: Tensor) -> list[Tensor]:
    """q and k are [T, 1, H, D]. Taking heads for a sequence keeps the projections' layout."""
    cos, sin = (table.flatten(0, 1)[:, : table.shape[2] // 2] for table in angles)
    return [rotary(x, cos, sin, tokens.expand(-1, x.shape[2])) for x in (q, k)]


def attention_forward(attn: Any, *args: Any, layout: Layout | None = None, **kwargs: Any) -> Any:
    if layout is None:
        return stock(attn, *args, **kwargs)
    x = kwargs["hidden_states"]
    n_rows, length, _ = x.shape
    projected = project(x, attn.q_proj, attn.k_proj, attn.v_proj)
    q, k, v = (t.view(n_rows * length, 1, -1, attn.head_dim) for t in projected)
    if hasattr(attn, "q_norm"):
        q, k = attn.q_norm(q), attn.k_norm(k)
    q, k = rotate(q, k, kwargs["position_embeddings"], layout.tokens)

    is_mistral = attn.config.model_type == "mistral"
    window = getattr(attn.config if is_mistral else attn, "sliding_window", None)
    softcap = getattr(attn, "attn_logit_softcapping", None)
    # region: attend
    if layout.is_ragged or softcap or (window and window < length):
        q, k, v = q.squeeze(1), k.squeeze(1), v.squeeze(1)
        if layout.is_padding is not None:
            v = v.masked_fill(layout.is_padding, 0)  # padding sees only padding, and so gets zeros
        starts = layout.cu_seqlens
        out = varlen_attention(q, k, v, starts, starts, True, attn.scaling, window, softcap)
    else:
        q, k, v = (t.view(n_rows, length, -1, attn.head_dim).transpose(1, 2) for t in (q, k, v))
        out = F.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=attn.scaling, enable_gqa=True
        ).transpose(1, 2)
    # endregion
    return attn.o_proj(out.reshape(n_rows, length, -1)), None


def model_forward(
    model: Any, input_ids: Any = None, attention_mask: Any = None, *args: Any, labels: Any = None,
    **kwargs: Any,
) -> Any:  # fmt: skip
    as_dict = (
        model.config.return_dict if kwargs.get("return_dict") is None else kwargs["return_dict"]
    )
    is_usual = as_dict and not args and model.loss_function is ForCausalLMLoss
    if not (model.training and labels is not None and is_usual and "logits_to_keep" not in kwargs):
        if labels is not None:
            kwargs["labels"] = labels
        return stock(model, input_ids, attention_mask, *args, **kwargs)

    found = model.model(input_ids=input_ids, attention_mask=attention_mask, **kwargs)
    hidden, ignored = found.last_hidden_state, kwargs.get("ignore_index", -100)
    if (targets := kwargs.get("shift_labels")) is None:
        targets = F.pad(labels[:, 1:], (0, 1), value=ignored)  # each token predicts the next
    targets = targets.to(hidden.device).reshape(hidden.shape[:2])
    if getattr(attention_mask, "shape", None) == targets.shape:
        right = before_and_after(attention_mask.to(hidden.device, torch.bool))[1]
        is_sound = (~right | (targets == ignored)).all()
        torch._assert_async(is_sound, "labels must be -100 where attention_mask pads on the right")

    # region: loss
    head, count = model.lm_head, kwargs.get("num_items_in_batch")
    options = {
        "ignore_index": ignored,
        "reduction": "mean" if count is None else "sum",
        "softcap": getattr(model.config, "final_logit_softcapping", None),
    }
    if is_plain(head):
        chunks = min((targets.numel() + 4095) // 4096, 16)  # the MLPs left room for large ones
        loss = linear_cross_entropy(
            hidden, head.weight, targets, chunks=chunks, bias=head.bias, **options
        )
    else:  # an adapter's logits must come from its own code
        loss = cross_entropy(head(hidden), targets, **options)
    if count is not None:
        loss = loss / (count.to(loss.device) if isinstance(count, Tensor) else count)
    # endregion
    rest = {name: value for name, value in found.items() if name != "last_hidden_state"}
    return CausalLMOutputWithPast(loss=loss, **rest)


def kind_of(module: nn.Module) -> str:
    """The class of transformers whose forward it has, through any subclass, such as FSDP's."""
    forward = type(module).forward
    is_stock = forward.__module__.startswith("transformers.models.")
    return forward.__qualname__.removesuffix(".forward") if is_stock else ""


def check_model(model: Any) -> None:
    if int(transformers.__version__.split(".")[0]) < 5:
        raise ValueError(f"patch needs transformers 5, and not {transformers.__version__}")
    names = [f"{family}ForCausalLM" for family in FAMILIES]
    if not (isinstance(model, nn.Module) and kind_of(model) in names):
        raise TypeError(f"patch takes transformers' {', '.join(names)}, not {type(model).__name__}")
    config, family = model.config, kind_of(model).removesuffix("ForCausalLM")
    if getattr(config, "is_heterogeneous", False):
        raise ValueError("patch does not take a model with a per_layer_config")
    unsupported = ["quantization_config", "use_bidirectional_attention"]
    for name in unsupported + ["attn_logit_softcapping"] * (family == "Gemma3"):
        if getattr(config, name, None):
            raise ValueError(f"patch does not take {family} with {name}")
    if not getattr(config, "is_causal", True):
        raise ValueError("patch does not take a model with is_causal=False")
    if (activation := activation_of(config)) not in ACTIVATIONS:
        raise ValueError(f"the activation is {activation}, not {' or '.join(ACTIVATIONS)}")
    decoder: Any = model.model
    for layer in decoder.layers:
        if kind_of(layer.self_attn) != f"{family}Attention":
            raise ValueError(f"a layer's attention is {type(layer.self_attn).__name__}")
        if layer.self_attn.head_dim > 256:
            raise ValueError(f"head_dim is {layer.self_attn.head_dim}, which is over 256")


def refuse_replicas() -> None:
    raise TypeError("nn.DataParallel's replicas would call the original's modules: use DDP")


def patch(model: Any, parts: Collection[str] = PARTS) -> Any:
    """Changes the model in place, and returns it. `parts` lets you swap in one thing at a time."""
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model  # under PEFT
    check_model(inner)
    if not set(parts) <= set(PARTS):
        raise ValueError(f"parts must be a list of some of {PARTS}, but is {parts!r}")
    family = kind_of(inner).removesuffix("ForCausalLM")
    # region: swap
    forwards: dict[str, tuple[str, Callable[..., Any]]] = {
        f"{family}ForCausalLM": ("loss", model_forward),
        f"{family}RMSNorm": ("norms", norm_forward),
        f"{family}MLP": ("mlp", mlp_forward),
        f"{family}Attention": ("attention", attention_forward),
        kind_of(inner.model): ("attention", decoder_forward),
    }
    swaps = []
    for name, module in inner.named_modules():
        part, forward = forwards.get(kind_of(module), ("", stock))
        if part in parts and getattr(module.forward, "func", None) is not forward:
            if "forward" in vars(module):
                raise ValueError(
                    f"something else has replaced the forward of {name or 'the model'}"
                )
            swaps.append((module, partial(forward, module)))  # unlike a closure, it can be copied
    for module, bound in swaps:
        vars(bound)["__wrapped__"] = module.forward  # Trainer and generate read its signature
        module.forward = bound
    # endregion
    inner._replicate_for_data_parallel = refuse_replicas
    return model


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    torch.manual_seed(0)
    sizes = {"vocab_size": 100, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, use_cache=False)
    theirs = transformers.AutoModelForCausalLM.from_config(config).to(device).train()
    ours = patch(copy.deepcopy(theirs))
    text = torch.randint(100, (1, 8), device=device)
    positions = torch.tensor([[0, 1, 2, 0, 1, 2, 3, 4]], device=device)
    results = []
    for twin in (ours, theirs):
        loss = twin(text, position_ids=positions, labels=text).loss
        results.append([loss, *torch.autograd.grad(loss, list(twin.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
    print("on two packed sequences, the loss and every gradient match PyTorch")
