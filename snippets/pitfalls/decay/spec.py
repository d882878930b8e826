"""A fault of linear attention: the input that hides it, and the input that shows it."""

import torch

from triton_measured.spec import Arguments, Case, Operation, Snippet


def one_chunk(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    log = g.cumsum(0)
    return (q @ k.T * (log[:, None] - log[None, :]).exp()).tril() @ v


def with_log_decay(g: float) -> Arguments:
    return lambda new: (new(64, 16), new(64, 16), new(64, 16), new.of([g] * 64))


decay_as_ratio = Snippet(
    "decay_as_ratio.py",
    role="wrong",
    launcher="one_chunk",
    operation=Operation(one_chunk),
    dtypes=(torch.float32,),
    cases=[
        Case("a head that forgets slowly", with_log_decay(-1 / 32)),
        Case(
            "a head that forgets quickly",
            with_log_decay(-2),
            caught={"interpreted": "NaN or infinite", "gpu": "NaN or infinite"},
        ),
    ],
)
