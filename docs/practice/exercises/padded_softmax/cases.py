import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "x.where(torch.arange(x.shape[1]) < lengths[:, None], -torch.inf).softmax(1)"
values = Values()


def reference(x: Array, lengths: Array) -> Array:
    x = np.where(np.arange(x.shape[1]) < lengths[:, None], x, -np.inf)
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def batch(name: str, lengths: list[int], mean: float = 0, padding: float = 0) -> Case:
    x = values.normal(len(lengths), max(lengths), mean=mean)
    for row, length in enumerate(lengths):
        x[row, length:] = padding
    return Case(name, x=x, lengths=np.array(lengths, np.int32))


EXERCISE = Exercise(
    reference,
    [
        batch("no padding", [4, 4]),
        batch("rows of several lengths", [6, 3, 1]),
        batch("logits near 1,000", [5, 2], mean=1000),
        batch("logits near −1,000", [3, 7], mean=-1000),
        batch("NaN in the padding", [20, 33, 9], padding=np.nan),
    ],
    tolerance=5e-4,  # what other right formulas lose on logits near 1,000
    timed=lambda: Case(
        "16,384 rows of up to 1,024",
        x=values.large(16384, 1024),
        lengths=np.arange(16384, dtype=np.int32) % 1024 + 1,
    ),
)
