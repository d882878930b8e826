import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise, Values

PYTORCH = "torch.bincount(labels, minlength=n_bins)"
values = Values()


def reference(labels: Array, n_bins: int) -> Array:
    return np.bincount(labels, minlength=n_bins)


def tally(name: str, labels: list[int], n_bins: int, block: int) -> Case:
    return Case(name, labels=np.array(labels, np.int32), n_bins=n_bins, block=block)


EXERCISE = Exercise(
    reference,
    [
        tally("no label twice", [2, 0, 3, 1], n_bins=4, block=4),
        tally("two programs meet", [0, 1, 2, 3, 3, 2, 1, 0], n_bins=4, block=4),
        tally("one label, a whole block of it", [2] * 8, n_bins=3, block=8),
        tally("a ragged last block", [4, 1, 1, 5, 4, 2, 1, 5, 5, 1, 3], n_bins=7, block=8),
        tally("many labels", [i * i % 13 for i in range(150)], n_bins=13, block=32),
    ],
    dtype=np.int32,
    tolerance=0,
    zeroed=True,
    reads={"labels": 1},
    timed=lambda: tally("2²² labels", [*range(1024)] * 4096, n_bins=1024, block=1024),
)
