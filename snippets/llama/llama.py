"""A Llama-architecture language model that runs on Triton kernels, for inference.

Needs transformers 5 or later, which reads the checkpoint, and the files imported below in the
same folder. `load(name)` takes a model's name on the Hugging Face hub, or a folder. There is no
padding mask: pad a batch on the right, where no real token looks, or pack it and give `counts`. Its
weights take no gradient.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
import transformers
import triton
from add_rms_norm import add_rms_norm
from attention import attention
from int4_matmul import int4_matmul, quantize
from kv_cache import Cache
from linear import linear
from rotary import rotary
from swiglu import swiglu
from torch import Tensor, nn
from transformers.models.llama.modeling_llama import LlamaDecoderLayer

INTERPRETED = triton.knobs.runtime.interpret
Rotate = Callable[[Tensor], Tensor]
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def frozen(*weights: Tensor) -> nn.Parameter:
    """Several weights are stacked in a new tensor, and a single one is shared."""
    stacked = torch.cat(weights) if len(weights) > 1 else weights[0]
    return nn.Parameter(stacked.detach(), requires_grad=False)


class Linear(nn.Module):
    """One or more nn.Linear layers that read the same input, as a single matrix."""

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        self.weight = frozen(*(layer.weight for layer in layers))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)


# region: int4
class Int4Linear(nn.Module):
    """One or more nn.Linear layers as a single matrix of 4-bit weights."""

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        weight = torch.cat([layer.weight.detach() for layer in layers])
        group_size = next((size for size in (128, 64) if weight.shape[1] % size == 0), 32)
        self.packed, self.scales = map(nn.Buffer, quantize(weight, group_size))

    def forward(self, x: Tensor) -> Tensor:
        return int4_matmul(x, self.packed, self.scales)
        # endregion


class Block(nn.Module):
    """One layer of the model, made from the same layer of a transformers model."""

    def __init__(self, source: LlamaDecoderLayer, make_linear: Callable[..., nn.Module]) -> None:
        super().__init__()
        attn, mlp = source.self_attn, source.mlp
        self.heads, self.kv_heads = attn.config.num_attention_heads, attn.config.num_key_value_heads
        self.dim, self.eps = attn.head_dim, attn.config.rms_norm_eps
        self.attention_norm = frozen(source.input_layernorm.weight)
        self.qkv = make_linear(attn.q_proj, attn.k_proj, attn.v_proj)
        self.out = make_linear(attn.o_proj)
        self.mlp_norm = frozen(source.post_attention_layernorm.weight)
        self.gate_up = make_linear(mlp.gate_proj, mlp.up_proj)
        self.down = make_linear(mlp.down_proj)

    # region: block
    def forward(
        self, x: Tensor, residual: Tensor, rotate: Rotate, attend: Attend
    ) -> tuple[Tensor, Tensor]:
        """The layer's input is x + residual, and its output is the sum of the two it returns."""
        x, residual = add_rms_norm(x, residual, self.attention_norm, self.eps)
        qkv = self.qkv(x).unflatten(2, (-1, self.dim)).transpose(1, 2)  # [B, heads, S, D]
        qk, v = qkv.split([self.heads + self.kv_heads, self.kv_heads], dim=1)
        q, k = rotate(qk).split([self.heads, self.kv_heads], dim=1)
        x = self.out(attend(q, k, v).transpose(1, 2).flatten(2))

        x, residual = add_rms_norm(x, residual, self.mlp_norm, self.eps)
        gate, up = self.gate_up(x).chunk(2, dim=2)
        return self.down(swiglu(gate, up)), residual
        # endregion


class Llama(nn.Module):
    """Made from a transformers model, with which it shares the weights that it does not merge."""

    def __init__(
        self, source: transformers.LlamaForCausalLM, int4: bool = False, block: type = Block
    ) -> None:
        super().__init__()
        check_config(source.config)
        for name, layer in source.named_modules():
            if name.endswith(("_proj", "lm_head")) and not isinstance(layer, nn.Linear):
                raise ValueError(f"{name} is not an nn.Linear: merge any adapter into it first")
        self.config, self.generation_config = source.config, source.generation_config
        self.embedding = nn.Embedding.from_pretrained(source.model.embed_tokens.weight.detach())
        make_linear = Int4Linear if int4 else Linear
        layers = source.model.layers[: self.config.num_hidden_layers]
        self.blocks = nn.ModuleList(block(layer, make_linear) for layer in layers)
        self.norm = frozen(source.model.norm.weight)
        self.head = Linear(source.lm_head)
        if source.lm_head.weight is source.model.embed_tokens.weight:
            self.head.weight = self.embedding.weight  # or `.to(device)` would make two copies

        # transformers knows each checkpoint's angles. It gives each twice, and rotary.py once.
        positions = torch.arange(self.config.max_position_embeddings, device=source.device)
        tables = source.model.rotary_emb(positions.float(), positions[None])
        self.cos, self.sin = (nn.Buffer(t[0].chunk(2, dim=1)[0].contiguous()) for t in tables)

    def forward(
        self, tokens: Tensor, cache: Cache | None = None, counts: Sequence[int] | None = None
    ) -> Tensor:
        """Tokens [B, S] → states [B, S, hidden], which `self.head` turns into logits.

        With `counts`, tokens is [T, 1]: so many for each of the cache's sequences, end to end.
        """
        self.check_length(tokens.shape[1])
        if counts is not None:
            if not cache or tokens.shape != (sum(counts), 1):
                raise ValueError(f"these counts need a cache, and tokens of [{sum(counts)}, 1]")
            positions = cache.grow_each(counts)
        elif cache:
            positions = cache.grow(tokens.shape[1])
        else:
            positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        rotate = partial(rotary, cos=self.cos, sin=self.sin, positions=positions)

        x = self.embedding(tokens)
        residual = torch.zeros_like(x)
        for layer, block in enumerate(self.blocks):
            attend = partial(cache.attend, layer) if cache else partial(attention, causal=True)
            x, residual = block(x, residual, rotate, attend)
        return add_rms_norm(x, residual, self.norm, self.config.rms_norm_eps)[0]

    def new_cache(self, batch_size: int, room: int) -> Cache:
        self.check_length(room)
        heads = self.config.num_key_value_heads, self.config.head_dim
        return Cache(len(self.blocks), batch_size, room, *heads, self.norm.dtype, self.norm.device)

    def check_length(self, length: int) -> None:
        if length > len(self.cos):
            raise ValueError(f"this model knows {len(self.cos):,} positions, and not {length:,}")


def check_config(config: transformers.PretrainedConfig) -> None:
    """Refuse a checkpoint that this model would run without complaint, and wrongly."""
    if int(transformers.__version__.split(".")[0]) < 5:
        raise ValueError(f"this model needs transformers 5, and not {transformers.__version__}")
    if config.model_type != "llama":
        raise ValueError(f"the checkpoint's architecture is {config.model_type!r}, and not 'llama'")
    if getattr(config, "is_heterogeneous", False):
        raise ValueError("the checkpoint has a per_layer_config: this model's layers are all alike")
    rope = config.rope_parameters["rope_type"]
    window = getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", 0)
    unsupported = {
        "attention that is not causal": not getattr(config, "is_causal", True),
        f"an attention window of {window}": window and window < config.max_position_embeddings,
        "a partial_rotary_factor": config.rope_parameters.get("partial_rotary_factor", 1) != 1,
        f"the activation {config.hidden_act!r}": config.hidden_act != "silu",
        "biases in its linear layers": config.attention_bias or config.mlp_bias,
        f"{rope!r} rotary angles, which change with the length": rope in ("dynamic", "longrope"),
        "quantized weights": getattr(config, "quantization_config", None),
        f"heads of {config.head_dim} features, which is over 256": config.head_dim > 256,
    }
    for what, is_there in unsupported.items():
        if is_there:
            raise ValueError(f"the checkpoint has {what}: this model does not support that")


def load(name: str, dtype: torch.dtype, device: str, int4: bool = False) -> Llama:
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise ValueError("there is no such folder")
    check_config(transformers.AutoConfig.from_pretrained(name))  # before any weights are fetched
    source, report = transformers.LlamaForCausalLM.from_pretrained(
        name, dtype=dtype, output_loading_info=True
    )
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise ValueError(f"the checkpoint has no weights for {min(missing)}")
    return Llama(source, int4).to(device)


def tiny_source(**changes: object) -> transformers.LlamaForCausalLM:
    """A transformers model of two layers, whose random weights are large enough to matter."""
    configure = partial(
        transformers.LlamaConfig, vocab_size=200, hidden_size=128, intermediate_size=192,
        num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2,
        max_position_embeddings=1024, initializer_range=0.1, bos_token_id=None, eos_token_id=None,
    )  # fmt: skip
    torch.manual_seed(0)
    source = transformers.LlamaForCausalLM(configure(**changes))
    for name, weight in source.named_parameters():
        if "norm" in name:  # all ones at first, which would hide a norm in the wrong place
            nn.init.uniform_(weight, 0.5, 1.5)
    return source


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    source = tiny_source().to("cpu" if INTERPRETED else "cuda")
    model = Llama(source)
    tokens = torch.randint(200, (1, 5), device=source.device)
    logits = model.head(model(tokens))
    torch.testing.assert_close(logits, source(tokens).logits, rtol=1e-4, atol=1e-4)
    print("the logits of a small random model match PyTorch's, from transformers")
