import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "F.cosine_similarity(a.float(), b.float(), dim=1)"
values = Values()


def reference(a: Array, b: Array) -> Array:
    return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))


def pair(name: str, n_cols: int, size: float) -> Case:
    a, b = (values.normal(3, n_cols, mean=size, spread=size) for _ in "ab")
    return Case(name, a=a.astype(np.float16), b=b.astype(np.float16))


EXERCISE = Exercise(
    reference,
    [
        pair("values near 1", 8, size=1),
        pair("values near 10, in ragged rows", 13, size=10),
        pair("values near 300", 6, size=300),
        pair("values near 0.0001", 6, size=1e-4),
        pair("wide rows of values near 30", 100, size=30),
    ],
    tolerance=1e-3,  # products rounded to fp16 pass, so that the starter fails only by its range
    timed=lambda: Case(
        "16,384 rows of 1,024",
        a=values.large(16384, 1024, dtype=np.float16),
        b=values.large(16384, 1024, dtype=np.float16),
    ),
)
