from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.mean(0)"
values = Values()


def reference(x: Array) -> Array:
    return x.mean(0)


EXERCISE = Exercise(
    reference,
    [
        Case("one whole tile", x=values.counting(4, 4), block=4),
        Case("three whole tiles down", x=values.counting(12, 4), block=4),
        Case("ragged on both edges", x=values.counting(10, 6), block=4),
        Case("a single row", x=values.normal(1, 5), block=4),
        Case("a tall matrix", x=values.normal(70, 19, mean=3), block=16),
    ],
    tiled=True,
    reads={"x": 1},
    timed=lambda: Case("4,096 × 4,096", x=values.large(4096, 4096), block=32),
)
