import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = 'F.nll_loss(log_probs, labels, reduction="none")'
values = Values()

IGNORED = -100


def reference(log_probs: Array, labels: Array) -> Array:
    picked = log_probs[np.arange(len(labels)), np.maximum(labels, 0)]
    return np.where(labels == IGNORED, 0, -picked)


def batch(name: str, labels: list[int], n_cols: int, block: int) -> Case:
    log_probs = -values.counting(len(labels), n_cols)
    return Case(name, log_probs=log_probs, labels=np.array(labels, np.int64), block=block)


EXERCISE = Exercise(
    reference,
    [
        batch("one whole block", [2, 0, 4, 1], n_cols=5, block=4),
        batch("a ragged last block", [6, 0, 3, 3, 1, 5], n_cols=7, block=4),
        batch("some labels ignored", [1, IGNORED, 0, 5, IGNORED, 2, 4], n_cols=6, block=4),
        batch("all labels ignored", [IGNORED] * 3, n_cols=4, block=4),
        batch("a larger batch", [36, IGNORED, 0, 17, 9] * 7, n_cols=37, block=16),
    ],
    tolerance=0,
    timed=lambda: batch("65,536 rows of 256", [*range(255), IGNORED] * 256, n_cols=256, block=256),
)
