import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "(a[:, None] - b[None, :]).abs()"
values = Values()


def reference(a: Array, b: Array) -> Array:
    return np.abs(a[:, None] - b[None, :])


EXERCISE = Exercise(
    reference,
    [
        Case("one whole tile", a=10 * values.counting(4), b=values.counting(4), block=4),
        Case("two tiles by three", a=values.whole(8), b=values.whole(12), block=4),
        Case("ragged on both edges", a=values.whole(6), b=values.whole(9), block=4),
        Case("a single row", a=values.normal(1), b=values.normal(11), block=8),
        Case("a tall table", a=values.normal(37), b=values.normal(19), block=16),
    ],
    tiled=True,
    timed=lambda: Case("4,096 × 4,096", a=values.large(4096), b=values.large(4096), block=64),
)
