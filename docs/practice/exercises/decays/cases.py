import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "g[:, :, None].expand(-1, -1, g.shape[1]).tril(-1).cumsum(1).exp().tril()"
values = Values()


def reference(g: Array) -> Array:
    n_chunks, n = g.shape
    table = np.zeros((n_chunks, n, n))
    for i in range(n):
        for j in range(i + 1):
            table[:, i, j] = np.exp(g[:, j + 1 : i + 1].sum(1))
    return table


def rows(*logs: list[float]) -> Array:
    return np.array(logs, np.float32)


EXERCISE = Exercise(
    reference,
    [
        Case("halving", g=np.log(rows([0.5, 0.5, 0.5, 0.5])), block=4),
        Case("a head that forgets quickly", g=rows([-1, -60, -50, -2]), block=4),
        Case("a state that is cleared", g=rows([-1, -np.inf, -0.5, -0.25]), block=4),
        Case("ragged chunks", g=-abs(values.normal(3, 6)), block=8),
    ],
    tolerance=1e-4,
    tiled=True,
    timed=lambda: Case("8,192 chunks of 64", g=-abs(values.large(8192, 64)), block=64),
)
