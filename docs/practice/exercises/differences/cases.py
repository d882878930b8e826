import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "torch.diff(x, prepend=x.new_zeros(1))"
values = Values()


def reference(x: Array) -> Array:
    return np.diff(x, prepend=0)


EXERCISE = Exercise(
    reference,
    [
        Case("the squares, in one block", x=values.counting(8) ** 2, block=8),
        Case("the squares, in three blocks", x=values.counting(12) ** 2, block=4),
        Case("a ragged last block", x=values.whole(13), block=8),
        Case("a single element", x=values.normal(1), block=4),
        Case("a longer vector", x=values.normal(97), block=32),
    ],
    timed=lambda: Case("2²⁴ elements", x=values.large(2**24), block=1024),
)
