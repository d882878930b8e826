import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "F.scaled_dot_product_attention(q.float(), k.float(), v.float())"
values = Values()


def reference(q: Array, k: Array, v: Array) -> Array:
    scores = q @ k.T / np.sqrt(q.shape[1])
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True) @ v


def head(
    name: str, n_queries: int, n_keys: int, d: int = 16, block: int = 16, shift: float = 0
) -> Case:
    """`shift` moves every score by about the same amount, up or down."""
    q, k, v = values.normal(n_queries, d), values.normal(n_keys, d), values.normal(n_keys, d)
    if shift:
        q[:, 0], k[:, 0] = shift / 10, 10 * d**0.5
    q, k, v = (tensor.astype(np.float16) for tensor in (q, k, v))
    return Case(name, q=q, k=k, v=v, block=block)


EXERCISE = Exercise(
    reference,
    [
        head("one whole tile", 16, 16),
        head("two whole tiles of keys", 16, 32),
        head("one query and one key", 1, 1),
        head("scores near 200", 5, 20, shift=200),
        head("scores near −200", 5, 20, shift=-200),
        head("a head of 32", 7, 33, d=32, block=32),
        head("ragged queries and keys", 37, 41, block=32),
    ],
    tolerance=2e-3,  # the weights are rounded to fp16 for the second product
    tiled=True,
    timed=lambda: head("8,192 queries and 2,048 keys", 8192, 2048, d=32, block=64),
)
