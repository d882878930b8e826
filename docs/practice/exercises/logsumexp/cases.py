import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.logsumexp(1)"
values = Values()


def reference(x: Array) -> Array:
    return np.logaddexp.reduce(x, axis=1)


EXERCISE = Exercise(
    reference,
    [
        Case("one whole block", x=values.normal(2, 4), block=4),
        Case("rows that keep rising", x=values.counting(2, 12) / 4, block=4),
        Case("rows that fall steeply", x=200 - 30 * values.counting(1, 10), block=4),
        Case("logits near 1,000", x=values.normal(2, 7, mean=1000), block=4),
        Case("logits near −1,000", x=values.normal(2, 7, mean=-1000), block=4),
        Case("wide, ragged rows", x=values.normal(2, 75, spread=3), block=32),
    ],
    reads={"x": 1},
    timed=lambda: Case("1,024 rows of 16,384", x=values.large(1024, 16384), block=1024),
)
