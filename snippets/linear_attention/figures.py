"""What the pages show of these snippets and that needs no GPU."""

from types import ModuleType

import torch

from triton_measured.spec import Recording, variants

TOKENS, WIDTH = 12, 8


def three_chunks(module: ModuleType) -> None:
    """One head, in two strips."""
    q, k, v, out = (torch.ones(TOKENS, WIDTH) for _ in range(4))
    module.chunked_kernel[1, 2](q, k, v, torch.zeros(TOKENS), out, TOKENS, 1, WIDTH, 4, CHUNK=4)


def solving(module: ModuleType) -> None:
    q, k = torch.ones(TOKENS, WIDTH), torch.ones(TOKENS, WIDTH)
    g, beta, strides = torch.zeros(TOKENS), torch.zeros(TOKENS), (0, WIDTH, 0)
    inverse, scores, factors = torch.empty(TOKENS, 4), torch.empty(TOKENS, 4), torch.empty(6, 4)
    module.solve_kernel[(3,)](
        q, k, g, beta, inverse, scores, factors, strides, strides, TOKENS, 1, 1.0,
        K=WIDTH, DIM_K=WIDTH, CHUNK=4,
    )  # fmt: skip


strips = Recording(
    "linear_chunked.py",
    "strips",
    "interpreted",
    variants(three_chunks, only=["q_ptr", "k_ptr", "v_ptr", "out_ptr"]),
)
solve = Recording(
    "gated_delta_rule.py",
    "solve",
    "interpreted",
    variants(solving, only=["q_ptr", "k_ptr", "inverse_ptr", "scores_ptr"]),
)
