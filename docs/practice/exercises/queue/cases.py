import numpy as np

from triton_measured.browser.grading_cases import Array, Case, Exercise

PYTORCH = "torch.where((p := (experts[:, None] == experts).tril(-1).sum(1)) < capacity, p, -1)"


def reference(experts: Array, n_experts: int, capacity: int) -> Array:
    places = np.zeros(len(experts), np.int64)
    for expert in range(n_experts):
        places[experts == expert] = np.arange((experts == expert).sum())
    return np.where(places < capacity, places, -1)


def picks(name: str, experts: list[int], n_experts: int, capacity: int, block: int) -> Case:
    ids = np.array(experts, np.int32)
    return Case(name, experts=ids, n_experts=n_experts, capacity=capacity, block=block)


EXERCISE = Exercise(
    reference,
    [
        picks("one block", [1, 0, 1, 1], n_experts=2, capacity=4, block=4),
        picks("two blocks", [2, 0, 2, 1, 0, 2, 2, 1], n_experts=3, capacity=8, block=4),
        picks("a full queue", [1, 1, 0, 1, 1, 0, 1, 0], n_experts=2, capacity=3, block=4),
        picks("a ragged last block", [0, 2, 2, 0, 2, 0], n_experts=3, capacity=4, block=4),
        picks("many picks", [i * i % 11 % 5 for i in range(45)], 5, capacity=9, block=16),
    ],
    dtype=np.int32,
    tolerance=0,
    timed=lambda: picks("65,536 picks", [i * i % 1009 % 64 for i in range(2**16)], 64, 1024, 4096),
)
