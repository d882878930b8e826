import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "(x * scales.repeat_interleave(32, 1)[:, : x.shape[1]]) @ w.float().T"
BLOCK = 32
values = Values()


def reference(x: Array, scales: Array, w: Array) -> Array:
    return (x * scales.repeat(BLOCK, axis=1)[:, : x.shape[1]]) @ w.T


def sized(name: str, m: int, n: int, k: int) -> Case:
    x, w = values.whole(m, k).astype(np.int8), values.whole(n, k).astype(np.int8)
    return Case(name, x=x, scales=values.counting(m, -(-k // BLOCK)) / 8, w=w, block=BLOCK)


def large() -> Case:
    x, w = (values.large(2048, 2048).clip(-4, 4) * 30 for _ in range(2))
    scales = abs(values.large(2048, 2048 // BLOCK))
    return Case("2,048³", x=x.astype(np.int8), scales=scales, w=w.astype(np.int8), block=BLOCK)


EXERCISE = Exercise(
    reference,
    [
        sized("one block in a row", 3, 4, 32),
        sized("one row of two blocks", 1, 4, 64),
        sized("three rows of two blocks", 3, 4, 64),
        sized("a short last block, and several tiles", 34, 35, 40),
    ],
    tiled=True,
    timed=large,
)
