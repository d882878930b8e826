import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x + bias"
values = Values()


def reference(x: Array, bias: Array) -> Array:
    return x + bias


hundreds = 100 * values.counting(14)
one_row_five_times = np.broadcast_to(values.counting(7), (5, 7))

EXERCISE = Exercise(
    reference,
    [
        Case("all contiguous", x=values.counting(5, 7), bias=hundreds[:7], block=4),
        Case("x is transposed", x=values.counting(7, 5).T, bias=hundreds[:7], block=4),
        Case("x is one row, expanded", x=one_row_five_times, bias=hundreds[:7], block=4),
        Case("bias has a step", x=values.counting(5, 7), bias=hundreds[::2], block=4),
        Case(
            "out is transposed",
            x=values.counting(5, 7),
            bias=hundreds[:7],
            out=values.zeros(7, 5).T,
            block=4,
        ),
        Case(
            "all three are slices",
            x=values.normal(40, 50)[1::2, 4:40:3],
            bias=values.normal(12, 5)[:, 2],
            out=values.zeros(24, 30)[2:22, 3:27:2],
            block=8,
        ),
    ],
    tiled=True,
    timed=lambda: Case(
        "4,096 × 4,096", x=values.large(4096, 4096), bias=values.large(4096), block=64
    ),
)
