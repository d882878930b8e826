from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.T.contiguous()"
values = Values()


def reference(x: Array) -> Array:
    return x.T


EXERCISE = Exercise(
    reference,
    [
        Case("a square of whole tiles", x=values.counting(8, 8), block=4),
        Case("a ragged square", x=values.counting(7, 7), block=4),
        Case("a little wider than tall", x=values.counting(5, 7), block=4),
        Case("much taller than wide", x=values.counting(11, 3), block=4),
        Case("much wider than tall", x=values.normal(17, 50), block=16),
    ],
    tolerance=0,
    tiled=True,
    timed=lambda: Case("4,096 × 4,096", x=values.large(4096, 4096), block=64),
)
