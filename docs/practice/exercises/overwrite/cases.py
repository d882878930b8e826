from collections.abc import Callable

import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "(s := decay * state) + k[..., None] * (v[:, None] - k[:, None] @ s)"
values = Values()


def reference(state: Array, k: Array, v: Array, decay: float) -> Array:
    faded = decay * state
    return faded + k[..., None] * (v[:, None] - k[:, None] @ faded)


def one_row(name: str, decay: float) -> Case:
    k = np.array([[0, 1, 0, 0]], np.float32)
    return Case(
        name, state=values.counting(1, 4, 4), k=k, v=values.whole(1, 4), decay=decay, block=4
    )


def drawn(
    name: str,
    n_heads: int,
    n_rows: int,
    n_cols: int,
    block: int,
    new: Callable[..., Array] = values.normal,
) -> Case:
    state, k, v = new(n_heads, n_rows, n_cols), new(n_heads, n_rows), new(n_heads, n_cols)
    return Case(name, state=state, k=k, v=v, decay=0.9, block=block)


EXERCISE = Exercise(
    reference,
    [
        one_row("a key that picks one row", decay=1.0),
        one_row("with decay", decay=0.5),
        drawn("three strips", 1, 4, 12, block=4),
        drawn("ragged heads", 2, 3, 6, block=4),
    ],
    tiled=True,
    reads={"state": 1},
    timed=lambda: drawn("2,048 heads of 64 × 128", 2048, 64, 128, block=64, new=values.large),
)
