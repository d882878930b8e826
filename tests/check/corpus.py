"""Operations of Liger Kernel and flash-linear-attention, called as on a GPU, forward and backward.

A script to check: its argument names the operation. The list was drawn up before any was tried.
Sizes are small and ragged, and activations are bf16.
"""

import pkgutil
import sys

import torch
from triton.runtime import Autotuner

ROWS, WIDTH, CLASSES = 10, 208, 300
TOKENS, HEADS, HEAD_WIDTH = 100, 2, 64


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda", dtype=dtype)


def learned(*shape, dtype=torch.bfloat16):
    return random(*shape, dtype=dtype).requires_grad_()


def rows():
    return learned(2, ROWS // 2, WIDTH)


def scales():
    return learned(WIDTH)


def labels():
    return torch.randint(CLASSES, (ROWS,), device="cuda").index_fill(0, torch.tensor([3]), -100)


def log_shares():
    return learned(ROWS, CLASSES, dtype=torch.float32).log_softmax(-1)


def projection():
    return learned(ROWS, WIDTH), learned(CLASSES, WIDTH) / WIDTH**0.5


def heads(count):
    shape = 1, TOKENS, HEADS, HEAD_WIDTH
    return [torch.nn.functional.normalize(learned(*shape), dim=-1) for _ in range(count)]


def decays(*shape):
    return torch.nn.functional.logsigmoid(learned(1, TOKENS, *shape, dtype=torch.float32)) / 8


def rates():
    return learned(1, TOKENS, HEADS).sigmoid()


def angles(*shape):
    return (turns := random(*shape)).cos(), turns.sin()


def queries_and_keys():
    return [learned(1, ROWS, count, HEAD_WIDTH).transpose(1, 2) * 1 for count in (6, 3)]


LIGER = {
    "cross_entropy": lambda: (learned(ROWS, CLASSES) * 1, labels()),
    "dyt": lambda: (rows(), learned(1), scales(), scales()),
    "fused_add_rms_norm": lambda: (rows(), rows(), scales(), 1e-6),
    "fused_linear_cross_entropy": lambda: (*projection(), labels()),
    "fused_linear_jsd": lambda: (*projection(), *(x.detach() for x in projection())),
    "fused_neighborhood_attention": lambda: [x.transpose(1, 2) for x in heads(3)],
    "geglu": lambda: (rows(), rows()),
    "group_norm": lambda: (learned(2, 6, WIDTH), learned(6), learned(6), 6, 3, 1e-6),
    "jsd": lambda: (log_shares(), log_shares().detach()),
    "kl_div": lambda: (log_shares(), log_shares().detach().exp()),
    "layer_norm": lambda: (rows(), scales(), scales(), 1e-6),
    "multi_token_attention": lambda: (learned(1, 2, 20, 20), learned(2, 2, 3, 3), None, 1, 1),
    "poly_norm": lambda: (rows(), learned(3), learned()),
    "qwen2vl_mrope": lambda: (*queries_and_keys(), *angles(3, 1, ROWS, HEAD_WIDTH), [8, 12, 12]),
    "relu_squared": lambda: (rows(),),
    "rms_norm": lambda: (rows(), scales(), 1e-6),
    "rope": lambda: (*queries_and_keys(), *angles(1, ROWS, HEAD_WIDTH)),
    "softmax": lambda: (rows(),),
    "sparsemax": lambda: (rows(),),
    "swiglu": lambda: (rows(), rows()),
    "tvd": lambda: (log_shares().exp(), log_shares().detach().exp()),
}
FLA = {
    "modules.causal_conv1d.ops:causal_conv1d": lambda: (rows(), learned(WIDTH, 4), scales()),
    "modules.fused_cross_entropy.ops:cross_entropy_loss": lambda: (
        learned(ROWS, CLASSES),
        labels(),
    ),
    "modules.norm.fused_norm_gate:rms_norm_gated": lambda: (rows(), rows(), scales(), None),
    "modules.norm.l2norm:l2norm": lambda: (rows(),),
    "modules.norm.layernorm:layer_norm": lambda: (rows(), scales(), scales()),
    "modules.rotary.ops:rotary_embedding": lambda: (*heads(1), *angles(TOKENS, HEAD_WIDTH // 2)),
    "modules.token_shift.ops:token_shift": lambda: (rows(),),
    "ops.attn:parallel_attn": lambda: heads(3),
    "ops.delta_rule:chunk_delta_rule": lambda: (*heads(3), rates()),
    "ops.delta_rule:fused_recurrent_delta_rule": lambda: (*heads(3), rates()),
    "ops.gated_delta_rule:chunk_gated_delta_rule": lambda: (*heads(3), decays(HEADS), rates()),
    "ops.gla:chunk_gla": lambda: (*heads(3), decays(HEADS, HEAD_WIDTH)),
    "ops.gla:fused_recurrent_gla": lambda: (*heads(3), decays(HEADS, HEAD_WIDTH)),
    "ops.hgrn:chunk_hgrn": lambda: (learned(1, TOKENS, WIDTH), decays(WIDTH)),
    "ops.retention:chunk_retention": lambda: heads(3),
}
OPERATIONS = {
    **{f"liger_kernel.transformers.functional:liger_{name}": make for name, make in LIGER.items()},
    **{f"fla.{name}": make for name, make in FLA.items()},
}


def keep_two_configurations():
    """The first and the last. To compile all of them would take an hour."""
    prune = Autotuner.prune_configs
    Autotuner.prune_configs = lambda *given: (kept := prune(*given))[:: max(len(kept) - 1, 1)]


if __name__ == "__main__":
    keep_two_configurations()
    torch.manual_seed(0)
    results = pkgutil.resolve_name(sys.argv[1])(*OPERATIONS[sys.argv[1]]())
    results = results if isinstance(results, tuple) else (results,)
    outputs = [result for result in results if result is not None and result.requires_grad]
    assert all(output.isfinite().all() for output in outputs)
    torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])
