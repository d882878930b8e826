import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "(torch.cat([lse, sinks[:, None]], 1).softmax(1)[:, :-1] * partials).sum(1)"
values = Values()


def reference(partials: Array, lse: Array, sinks: Array) -> Array:
    scores = np.concatenate([lse, sinks[:, None]], axis=1)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return (weights[:, :-1] * partials).sum(1) / weights.sum(1)


def heads(name: str, lse: Array | list[list[float]], sinks: Array | list[float]) -> Case:
    lse, sinks = np.array(lse, np.float32), np.array(sinks, np.float32)
    return Case(name, partials=values.normal(*lse.shape), lse=lse, sinks=sinks, block=4)


def large() -> Case:
    partials, lse = values.large(2**16, 64), values.large(2**16, 64)
    return Case("65,536 heads", partials=partials, lse=lse, sinks=values.large(2**16), block=64)


EXERCISE = Exercise(
    reference,
    [
        heads("four equal parts", [[0, 0, 0, 0], [1, 1, 1, 1]], [0, 2]),
        heads("scores in the hundreds", [[300, 301, 299, 302], [1, 0, 2, 1]], [303, -300]),
        heads("a head with no keys", [[-np.inf] * 4, [1, -np.inf, 2, 0]], [0, 1]),
        heads("three parts", values.normal(5, 3), values.normal(5)),
    ],
    timed=large,
)
