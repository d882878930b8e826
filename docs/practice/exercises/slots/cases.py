import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise

PYTORCH = (
    "torch.cat([(pages[:, None] * page_size + torch.arange(page_size)).flatten()[n - new : n]"
    " for pages, n, new in zip(table, lengths, bounds.diff())])"
)


def reference(bounds: Array, lengths: Array, table: Array, page_size: int) -> Array:
    sequences = np.repeat(np.arange(len(lengths)), np.diff(bounds))
    positions = np.arange(bounds[-1]) + (lengths - bounds[1:])[sequences]
    return table[sequences, positions // page_size] * page_size + positions % page_size


def batch(name: str, counts: list[int], lengths: list[int], page_size: int, block: int) -> Case:
    shape = len(counts), -(-max(lengths) // page_size)
    table = np.random.default_rng(0).permutation(shape[0] * shape[1]).reshape(shape)
    return Case(
        name,
        bounds=np.cumsum([0, *counts], dtype=np.int32),
        lengths=np.array(lengths, np.int32),
        table=table.astype(np.int32),
        page_size=page_size,
        block=block,
    )


EXERCISE = Exercise(
    reference,
    [
        batch("two whole prompts", [4, 4], [4, 4], page_size=2, block=4),
        batch("three decodes", [1, 1, 1], [6, 1, 8], page_size=4, block=4),
        batch("a chunk longer than a block", [1, 7], [3, 12], page_size=4, block=4),
        batch("a mix, in pages of 3", [1, 9, 0, 2], [11, 9, 5, 7], page_size=3, block=4),
    ],
    dtype=np.int32,
    tolerance=0,
    timed=lambda: batch("512 sequences", [1, 2000] * 256, [4096] * 512, page_size=16, block=1024),
)
