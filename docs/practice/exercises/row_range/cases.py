import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.amax(1) - x.amin(1)"
values = Values()


def reference(x: Array) -> Array:
    return np.ptp(x, axis=1)


EXERCISE = Exercise(
    reference,
    [
        Case("rows that fill the block", x=values.whole(3, 8)),
        Case("positive rows of 5", x=values.whole(3, 5) + 20),
        Case("negative rows of 6", x=values.whole(3, 6) - 20),
        Case("a single column", x=values.normal(2, 1)),
        Case("very large values", x=values.normal(2, 3, mean=1e31, spread=1e30)),
        Case("very negative values", x=values.normal(2, 3, mean=-1e31, spread=1e30)),
        Case("rows of 33", x=values.normal(4, 33)),
    ],
    timed=lambda: Case("16,384 rows of 1,024", x=values.large(16384, 1024)),
)
