"""Files that are wrong on purpose: the input that hides each fault, and the one that shows it.

A fixed file must pass the cases that catch the wrong ones.
"""

import math
from dataclasses import replace

import torch

from triton_measured.spec import (
    Arguments,
    Case,
    Inputs,
    Level,
    Operation,
    Snippet,
    Timed,
    eager,
    random,
)

FP16 = (torch.float16,)
FP32 = (torch.float32,)
INT8 = (torch.int8,)

OFF: dict[Level, str] = {"interpreted": "off by", "gpu": "off by"}
NOT_A_NUMBER: dict[Level, str] = {"interpreted": "NaN", "gpu": "NaN"}
UNWRITTEN: dict[Level, str] = {"interpreted": "unwritten", "gpu": "unwritten"}
STRAY_READ: dict[Level, str] = {"interpreted": "outside its tensors", "gpu": "NaN"}


def passing(*cases: Case) -> list[Case]:
    return [replace(case, caught={}) for case in cases]


def given(*values: object) -> Arguments:
    return lambda new: tuple(new.of(value) for value in values)


# Addresses

ADD = Operation(torch.add)
WHOLE_BLOCKS = Case("whole blocks", random([8], [8]))
RAGGED_TAIL = Case("a ragged tail", random([6], [6]))

missing_mask = Snippet(
    "missing_mask.py",
    role="wrong",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=[
        WHOLE_BLOCKS,
        replace(RAGGED_TAIL, caught={"interpreted": "outside its tensors", "gpu": "wrote outside"}),
    ],
)
floor_grid = Snippet(
    "floor_grid.py",
    role="wrong",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=[WHOLE_BLOCKS, replace(RAGGED_TAIL, caught=UNWRITTEN)],
)
add_fixed = Snippet(
    "add_fixed.py",
    role="example",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=[WHOLE_BLOCKS, RAGGED_TAIL],
)

COPY = Operation(torch.clone)
BLOCKS = [Case("one block", random([4])), Case("three blocks", random([10]), caught=UNWRITTEN)]

no_program_id = Snippet(
    "no_program_id.py",
    role="wrong",
    launcher="copy",
    operation=COPY,
    dtypes=FP32,
    cases=BLOCKS,
)
program_id_fixed = Snippet(
    "program_id_fixed.py",
    role="example",
    launcher="copy",
    operation=COPY,
    dtypes=FP32,
    cases=passing(*BLOCKS),
)

LAYOUTS = [
    Case("contiguous inputs", random([2, 3], [2, 3])),
    Case(
        "a transposed input",
        lambda new: (new.of([[0, 1], [2, 3]]).T, new.of([[0, 1], [2, 3]])),
        expected=[[0, 3], [3, 6]],
        caught=OFF,
    ),
]

ignored_strides = Snippet(
    "ignored_strides.py",
    role="wrong",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=LAYOUTS,
)
strides_fixed = Snippet(
    "strides_fixed.py",
    role="example",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=passing(*LAYOUTS),
)

DOUBLE = Operation(
    lambda x: 2 * x,
    rivals={"PyTorch": eager(lambda x: 2 * x)},
    useful_bytes=lambda x: 2 * x.nbytes,
)
GRADIENTS = [
    Case("a random gradient", random([6])),
    Case(
        "a gradient with a stride of 0",
        random([6]),
        upstream=lambda new, n: new(1).expand(n),
        caught=STRAY_READ,
    ),
]

expanded_gradient = Snippet(
    "expanded_gradient.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=GRADIENTS,
    differentiable=True,
)
gradient_fixed = Snippet(
    "gradient_fixed.py",
    role="example",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=passing(*GRADIENTS),
    differentiable=True,
)


def rows_far_apart(new: Inputs) -> tuple[torch.Tensor]:
    """The view starts 2³¹ elements into its buffer, so the wrapped offset cannot fault."""
    buffer = new.empty(2**32 + 2)
    buffer[:2] = -99
    rows = buffer.as_strided((3, 2), (2**30, 1), storage_offset=2**31)
    return (rows.copy_(new.of([[1, 2], [3, 4], [5, 6]])),)


STRIDES = [
    Case("adjacent rows", given([[1, 2], [3, 4], [5, 6]]), dtypes=INT8),
    Case(
        "a row stride of 2³⁰",
        rows_far_apart,
        dtypes=INT8,
        last_rows=3,
        caught={"interpreted": "outside its tensors", "gpu": "differs"},
    ),
]

int32_offsets = Snippet(
    "int32_offsets.py",
    role="wrong",
    launcher="copy_rows",
    operation=COPY,
    dtypes=INT8,
    cases=STRIDES,
)
int64_fixed = Snippet(
    "int64_fixed.py",
    role="example",
    launcher="copy_rows",
    operation=COPY,
    dtypes=INT8,
    cases=passing(*STRIDES),
)


def loss_or_nan(log_probs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    nearest = labels.clamp(0, log_probs.shape[1] - 1)
    return -log_probs.gather(1, nearest[:, None])[:, 0].where(labels == nearest, math.nan)


LOSS = Operation(loss_or_nan)
LABELS = [
    Case("labels in range", lambda new: (new(3, 5), new.of([4, 0, 2]).long())),
    Case(
        "labels just out of range",
        lambda new: (new(3, 5), new.of([5, -1, 2]).long()),
        caught=NOT_A_NUMBER,
    ),
]

label_out_of_range = Snippet(
    "label_out_of_range.py",
    role="wrong",
    launcher="loss",
    operation=LOSS,
    dtypes=FP32,
    cases=LABELS,
)
label_fixed = Snippet(
    "label_fixed.py",
    role="example",
    launcher="loss",
    operation=LOSS,
    dtypes=FP32,
    cases=passing(*LABELS),
)

# Padding

ROW_MAX = Operation(lambda x: x.amax(-1))
MIXED_SIGNS = Case("a row with a positive number", given([[-3, 1, -2]]))
ALL_NEGATIVE = Case("an all-negative row", given([[-3, -1, -2]]), caught=OFF)
WIDE = Case("1,500 columns", given([list(range(1500))]), caught=OFF)

zero_under_max = Snippet(
    "zero_under_max.py",
    role="wrong",
    launcher="row_max",
    operation=ROW_MAX,
    dtypes=FP32,
    cases=[MIXED_SIGNS, ALL_NEGATIVE],
)
no_other = Snippet(
    "no_other.py",
    role="wrong",
    launcher="row_max",
    operation=ROW_MAX,
    dtypes=FP32,
    cases=[Case("a power of two", given([[-5, -4]])), ALL_NEGATIVE],
)
wide_row = Snippet(
    "wide_row.py",
    role="wrong",
    launcher="row_max",
    operation=ROW_MAX,
    dtypes=FP32,
    cases=[Case("1,000 columns", random([3, 1000])), WIDE],
)
max_fixed = Snippet(
    "max_fixed.py",
    role="example",
    launcher="row_max",
    operation=ROW_MAX,
    dtypes=FP32,
    cases=passing(MIXED_SIGNS, ALL_NEGATIVE, WIDE),
)

SOFTMAX = Operation(lambda x: x.softmax(-1))
POWER_OF_TWO = Case("a power of two", random([4, 4]))
PADDED = Case("any other width", given([[0, 0, 0]]), expected=[[1 / 3] * 3], caught=OFF)
LARGE_SCORES = Case("scores near 100", given([[99, 100, 101]]), caught=NOT_A_NUMBER)

zero_padding = Snippet(
    "zero_padding.py",
    role="wrong",
    launcher="softmax",
    operation=SOFTMAX,
    dtypes=FP32,
    cases=[POWER_OF_TWO, PADDED],
)
no_maximum = Snippet(
    "no_maximum.py",
    role="wrong",
    launcher="softmax",
    operation=SOFTMAX,
    dtypes=FP32,
    cases=[Case("scores near 0", random([4, 3])), LARGE_SCORES],
)
softmax_fixed = Snippet(
    "softmax_fixed.py",
    role="example",
    launcher="softmax",
    operation=SOFTMAX,
    dtypes=FP32,
    cases=passing(POWER_OF_TWO, PADDED, LARGE_SCORES),
)


def equal_terms(K: int) -> Arguments:
    """Every rounding of the running total then goes the same way."""
    return lambda new: (new.empty(4, K).fill_(1 + 1 / 64), new.empty(K, 4).fill_(1))


MATMUL = Operation(torch.matmul)
WHOLE_K = Case("K in whole blocks", random([20, 32], [32, 12]))
RAGGED_K = Case("a ragged K", random([20, 20], [20, 12]), caught=STRAY_READ)
LONG_K = Case("K = 2,048", equal_terms(2048), caught=OFF)

unmasked_k = Snippet(
    "unmasked_k.py",
    role="wrong",
    launcher="matmul",
    operation=MATMUL,
    dtypes=FP16,
    cases=[WHOLE_K, RAGGED_K],
)
fp16_accumulator = Snippet(
    "fp16_accumulator.py",
    role="wrong",
    launcher="matmul",
    operation=MATMUL,
    dtypes=FP16,
    cases=[Case("K = 64", equal_terms(64)), LONG_K],
)
matmul_fixed = Snippet(
    "matmul_fixed.py",
    role="example",
    launcher="matmul",
    operation=MATMUL,
    dtypes=FP16,
    cases=passing(WHOLE_K, RAGGED_K, LONG_K),
)

# Precision

PRECISIONS = [
    Case("small whole numbers", lambda new: (new(16, 16).round(), new(16, 16).round())),
    Case("random fp32 numbers", random([16, 16], [16, 16]), caught={"gpu": "off by"}),
]

tf32_default = Snippet(
    "tf32_default.py",
    role="wrong",
    launcher="product",
    operation=MATMUL,
    dtypes=FP32,
    cases=PRECISIONS,
)
ieee_fixed = Snippet(
    "ieee_fixed.py",
    role="example",
    launcher="product",
    operation=MATMUL,
    dtypes=FP32,
    cases=passing(*PRECISIONS),
)

SQUARES = Operation(lambda x: x.to(torch.promote_types(x.dtype, torch.float32)).square().sum(-1))
MAGNITUDES = [
    Case("small whole numbers", given([[3, -4], [128, 0]])),
    Case("an element of 256", given([[256, 0]]), expected=[65536], caught=NOT_A_NUMBER),
]

fp16_overflow = Snippet(
    "fp16_overflow.py",
    role="wrong",
    launcher="sum_of_squares",
    operation=SQUARES,
    dtypes=FP16,
    cases=MAGNITUDES,
)
squares_fixed = Snippet(
    "squares_fixed.py",
    role="example",
    launcher="sum_of_squares",
    operation=SQUARES,
    dtypes=FP16,
    cases=passing(*MAGNITUDES),
)

VARIANCE = Operation(lambda x: x.var(-1, correction=0))
MEANS = [
    Case("a mean near 0", random([4, 50])),
    Case("a mean near 10,000", given([[10000, 10001]]), expected=[0.25], caught=OFF),
]

naive_variance = Snippet(
    "naive_variance.py",
    role="wrong",
    launcher="row_variance",
    operation=VARIANCE,
    dtypes=FP32,
    cases=MEANS,
)
variance_fixed = Snippet(
    "variance_fixed.py",
    role="example",
    launcher="row_variance",
    operation=VARIANCE,
    dtypes=FP32,
    cases=passing(*MEANS),
)

# Shared outputs. Sums of ones are exact in any order.

SUM = Operation(torch.sum)
PROGRAMS = [
    Case("one program", lambda new: (new.empty(128).fill_(1),)),
    Case("256 programs", lambda new: (new.empty(32768).fill_(1),), caught={"gpu": "off by"}),
]

lost_update = Snippet(
    "lost_update.py",
    role="wrong",
    launcher="vector_sum",
    operation=SUM,
    dtypes=FP32,
    cases=PROGRAMS,
)
atomic_fixed = Snippet(
    "atomic_fixed.py",
    role="example",
    launcher="vector_sum",
    operation=SUM,
    dtypes=FP32,
    cases=passing(*PROGRAMS),
)

# A case runs each configuration on its own, with no tuning. The files' main guards do tune.
UNTUNED = [Case("four ones, with tuning off", given([1, 1, 1, 1]), expected=4)]

autotune_atomics = Snippet(
    "autotune_atomics.py",
    role="wrong",
    launcher="vector_sum",
    operation=SUM,
    dtypes=FP32,
    cases=UNTUNED,
)
autotune_fixed = Snippet(
    "autotune_fixed.py",
    role="example",
    launcher="vector_sum",
    operation=SUM,
    dtypes=FP32,
    cases=UNTUNED,
)


# Right, but slow

VECTORS = [Case("whole blocks", random([2048])), Case("a ragged tail", random([1000]))]
LONG_VECTOR = Timed("narrow-loads", "2²⁷ elements", random([2**27]), dtype=torch.float16)

narrow_loads = Snippet(
    "narrow_loads.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP16,
    cases=VECTORS,
    timed=[LONG_VECTOR],
)
recompiles = Snippet(
    "recompiles.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP16,
    cases=VECTORS,
)
double_fixed = Snippet(
    "double_fixed.py",
    role="example",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP16,
    cases=VECTORS,
    timed=[LONG_VECTOR],
)

MATRICES = [
    Case("a contiguous matrix", random([16, 48])),
    Case("half of each row", lambda new: (new(16, 96)[:, :48],)),
    Case("a transposed matrix", lambda new: (new.transposed(16, 48),)),
]
SQUARE = Timed("uncoalesced", "8,192 × 8,192", random([8192, 8192]), dtype=torch.float32)
HALF_ROWS = Timed(
    "hidden-copy",
    "the left half of 8,192 × 16,384",
    lambda new: (new(8192, 16384)[:, :8192],),
    dtype=torch.float32,
)

uncoalesced = Snippet(
    "uncoalesced.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=MATRICES,
    timed=[SQUARE],
)
hidden_copy = Snippet(
    "hidden_copy.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=MATRICES,
    timed=[HALF_ROWS],
)
rows_fixed = Snippet(
    "rows_fixed.py",
    role="example",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=MATRICES,
    timed=[SQUARE, HALF_ROWS],
)


def unit_rows(x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.normalize(x, dim=-1)


NORMALISE = Operation(
    unit_rows, rivals={"PyTorch": eager(unit_rows)}, useful_bytes=lambda x: 2 * x.nbytes
)
NARROW_ROWS = [Case("narrow rows", random([4, 50]))]
WIDE_ROWS = Timed("spills", "4,096 rows of 16,384", random([4096, 16384]), dtype=torch.float32)

spills = Snippet(
    "spills.py",
    role="wrong",
    launcher="normalise",
    operation=NORMALISE,
    dtypes=FP32,
    cases=NARROW_ROWS,
    timed=[WIDE_ROWS],
)
warps_fixed = Snippet(
    "warps_fixed.py",
    role="example",
    launcher="normalise",
    operation=NORMALISE,
    dtypes=FP32,
    cases=NARROW_ROWS,
    timed=[WIDE_ROWS],
)

printing = Snippet(
    "printing.py",
    role="example",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=[Case("a ragged tail", random([6]))],
)
interpreter_gaps = Snippet(
    "interpreter_gaps.py",
    role="example",
    launcher="add",
    operation=ADD,
    dtypes=FP32,
    cases=[Case("one block", random([2], [2]))],
)
