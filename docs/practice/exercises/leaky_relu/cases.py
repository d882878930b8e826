import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "F.leaky_relu(x, slope)"
values = Values()


def reference(x: Array, slope: float) -> Array:
    return np.where(x < 0, slope * x, x)


EXERCISE = Exercise(
    reference,
    [
        Case("two whole blocks", x=values.counting(8) - 4, slope=0.5, block=4),
        Case("a ragged last block", x=values.whole(11), slope=0.25, block=4),
        Case("less than a block", x=values.normal(3, mean=-4), slope=0.01, block=8),
        Case("a slope above 1", x=values.whole(14), slope=3.0, block=8),
        Case("a longer vector", x=values.normal(150), slope=0.1, block=32),
    ],
    timed=lambda: Case("2²⁴ elements", x=values.large(2**24), slope=0.1, block=1024),
)
