import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "scores.softmax(1) @ v"
values = Values()


def reference(scores: Array, v: Array) -> Array:
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True) @ v


EXERCISE = Exercise(
    reference,
    [
        Case("one block", scores=values.normal(2, 3), v=values.whole(3, 4), block=4),
        Case("falling scores", scores=-values.counting(1, 10), v=values.whole(10, 2), block=4),
        Case(
            "rising scores, and values that are all 1",
            scores=values.counting(1, 8) / 2,
            v=values.zeros(8, 2) + 1,
            block=4,
        ),
        Case(
            "scores near 500", scores=values.normal(1, 7, mean=500), v=values.whole(7, 4), block=4
        ),
        Case(
            "random scores", scores=values.normal(3, 21, spread=3), v=values.whole(21, 4), block=8
        ),
    ],
    tolerance=5e-4,  # what other right formulas lose on scores near 500
    tiled=True,
    reads={"scores": 1},
    timed=lambda: Case(
        "1,024 rows of 4,096 scores",
        scores=values.large(1024, 4096),
        v=values.large(4096, 64),
        block=64,
    ),
)
