from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.diagonal()"
values = Values()


def reference(x: Array) -> Array:
    return x.diagonal()


EXERCISE = Exercise(
    reference,
    [
        Case("a square matrix", x=values.counting(6, 6), block=4),
        Case("a wide matrix", x=values.counting(5, 9), block=4),
        Case("a transposed matrix", x=values.counting(5, 7).T, block=4),
        Case("every other column", x=values.counting(6, 14)[:, ::2], block=4),
        Case("a window in a larger matrix", x=values.normal(30, 40)[3:24, 5:30], block=8),
    ],
    tolerance=0,
    timed=lambda: Case("4,096 × 4,096", x=values.large(4096, 4096), block=128),
)
