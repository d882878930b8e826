import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "F.linear(x.float(), w.float())"
values = Values()


def reference(x: Array, w: Array) -> Array:
    return x @ w.T


def whole(name: str, m: int, n: int, k: int) -> Case:
    x, w = values.whole(m, k), values.whole(n, k)
    return Case(name, x=x.astype(np.float16), w=w.astype(np.float16), block=16)


def large(name: str, m: int, n: int, k: int) -> Case:
    x, w = values.normal(m, k, mean=40, spread=20), values.normal(n, k, mean=40, spread=20)
    return Case(name, x=x.astype(np.float16), w=w.astype(np.float16), block=16)


EXERCISE = Exercise(
    reference,
    [
        whole("one whole tile", 16, 16, 16),
        whole("two whole steps along K", 16, 16, 32),
        whole("ragged M and N", 19, 35, 16),
        whole("a ragged K", 16, 16, 21),
        whole("one input row", 1, 5, 3),
        large("sums above 65,504, and every edge ragged", 20, 17, 50),
    ],
    tiled=True,
    timed=lambda: Case(
        "2,048 × 2,048 × 2,048",
        x=values.large(2048, 2048, dtype=np.float16),
        w=values.large(2048, 2048, dtype=np.float16),
        block=64,
    ),
)
