import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "(F.normalize(weights * (rows >= 0), p=1, dim=1)[..., None] * results[rows]).sum(1)"
values = Values()


def reference(results: Array, rows: Array, weights: Array) -> Array:
    kept = weights * (rows >= 0)
    shares = kept / np.maximum(kept.sum(1, keepdims=True), 1e-12)
    mixed: Array = (shares[..., None] * results[rows]).sum(1)
    return mixed


def routed(name: str, rows: list[list[int]], n_cols: int, block: int) -> Case:
    table = np.array(rows, np.int32)
    results, weights = values.whole(int(table.max()) + 1, n_cols), values.counting(*table.shape)
    return Case(name, results=results, rows=table, weights=weights, block=block)


def large() -> Case:
    rows = (np.arange(2**15, dtype=np.int32) * 1237 % 2**15).reshape(-1, 8)
    results, weights = values.large(2**15, 1024), values.counting(*rows.shape)
    return Case("4,096 tokens of 8 picks", results=results, rows=rows, weights=weights, block=1024)


EXERCISE = Exercise(
    reference,
    [
        routed("nothing dropped", [[2, 0], [1, 3]], n_cols=4, block=4),
        routed("a ragged last block", [[4, 0], [1, 5], [2, 3]], n_cols=6, block=4),
        routed("a dropped pick", [[2, 0], [-1, 3], [1, 4]], n_cols=4, block=4),
        routed("a token with no expert", [[1, 0], [-1, -1], [2, -1]], n_cols=4, block=4),
        routed("three picks", [[5, 0, 8], [1, -1, 6], [7, 3, 2], [-1, 4, -1]], n_cols=19, block=8),
    ],
    timed=large,
)
