"""Files that end in an error: where each must raise it, and what its mended version computes."""

import torch

from triton_measured.spec import Case, Level, Operation, Raises, Snippet, random

FP32, FP16 = (torch.float32,), (torch.float16,)
COMPILER: list[Level] = ["compiled", "gpu"]

DOUBLE = Operation(lambda x: 2 * x)
VECTOR = [Case("8 elements", random([8]))]
SHORT = [Case("4 elements", random([4]))]
RAGGED = [Case("6 elements", random([6]))]
MATRIX = [Case("2 rows of 4", random([2, 4]))]


def gather_or_nan(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    inside = index.clamp(0, len(x) - 1)
    return x[inside].where(inside == index, torch.nan)


arange_not_power_of_two = Snippet(
    "arange_not_power_of_two.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=RAGGED,
    raises=[Raises("must be a power of 2")],
)

arange_run_time_size = Snippet(
    "arange_run_time_size.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("must be of type tl.constexpr")],
)

block_too_large = Snippet(
    "block_too_large.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=[Case("just over 2²⁰", random([2**20 + 1]))],
    raises=[Raises("exceeds triton maximum tensor numel")],
)

shapes_do_not_broadcast = Snippet(
    "shapes_do_not_broadcast.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=MATRIX,
    raises=[Raises("incompatible dimensions")],
)

indexing_a_block = Snippet(
    "indexing_a_block.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda x: x - x[0]),
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("unsupported tensor index", COMPILER), Raises("not iterable", ["interpreted"])],
)

block_to_one_pointer = Snippet(
    "block_to_one_pointer.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("cannot be block type")],
)

division_in_offset = Snippet(
    "division_in_offset.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda x: x.repeat_interleave(2)[: len(x)]),
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("invalid operands of type pointer")],
)

exp_of_fp16 = Snippet(
    "exp_of_fp16.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.exp),
    dtypes=FP16,
    cases=[Case("a power of two", random([2]))],
    raises=[Raises("Expected dtype .* but got fp16")],
)

missing_tanh = Snippet(
    "missing_tanh.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.tanh),
    dtypes=FP32,
    cases=SHORT,
    raises=[Raises("has no attribute .tanh")],
)

max_for_maximum = Snippet(
    "max_for_maximum.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.abs),
    dtypes=FP32,
    cases=SHORT,
    raises=[
        Raises("Did you forget to add @triton.jit", COMPILER),
        Raises("axis .* out of bounds", ["interpreted"]),
    ],
)

if_on_a_block = Snippet(
    "if_on_a_block.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.relu),
    dtypes=FP32,
    cases=SHORT,
    raises=[Raises("more than one value is ambiguous", COMPILER)],
)

break_in_a_loop = Snippet(
    "break_in_a_loop.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda x: x / 2 ** x.max().clamp(min=1).log2().ceil()),
    dtypes=FP32,
    cases=[Case("large values", lambda new: (100 * new(8).abs(),))],
    raises=[Raises("unsupported AST node type: Break", COMPILER)],
)

loop_changes_type = Snippet(
    "loop_changes_type.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda x: x.sum(0)),
    dtypes=FP32,
    cases=MATRIX,
    raises=[Raises("Loop-carried variable", COMPILER)],
)

plain_global = Snippet(
    "plain_global.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("Cannot access global variable", COMPILER)],
)

to_on_one = Snippet(
    "to_on_one.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("has no attribute 'to'", COMPILER)],
)

block_pointer = Snippet(
    "block_pointer.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=RAGGED,
    raises=[Raises("Block pointers have been removed", triton=["3.9"])],
)

dot_small_k = Snippet(
    "dot_small_k.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.matmul),
    dtypes=FP16,
    cases=[Case("K of 4", random([16, 4], [4, 16]))],
    raises=[Raises("K >= 16", COMPILER)],
)

dot_mixed_dtypes = Snippet(
    "dot_mixed_dtypes.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda a, b: a @ b @ b),
    dtypes=FP16,
    cases=[Case("one tile", random([16, 16], [16, 16]))],
    raises=[Raises("must be same dtype")],
)

out_of_shared_memory = Snippet(
    "out_of_shared_memory.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(torch.matmul),
    dtypes=FP16,
    cases=[Case("K of 512", random([64, 512], [512, 64]))],
    raises=[Raises("shared memory", COMPILER)],
)

fp8_on_sm_86 = Snippet(
    "fp8_on_sm_86.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(lambda x: x.float().to(torch.float8_e5m2).to(x.dtype)),
    dtypes=FP32,
    cases=SHORT,
    raises=[Raises("fp8e4nv not supported", ["compiled"], target="sm_86")],
)

no_grid = Snippet(
    "no_grid.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[
        Raises("outside of the scope of a kernel", COMPILER),
        Raises("has no attribute", ["interpreted"]),
    ],
)

grid_not_a_tuple = Snippet(
    "grid_not_a_tuple.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=MATRIX,
    raises=[Raises("has no len", ["interpreted", "gpu"])],
)

grid_too_large = Snippet(
    "grid_too_large.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=[*MATRIX, Case("65,536 rows", random([65_536, 4]), gpu_only=True)],
    raises=[Raises("(?i)invalid|CUDA", ["gpu"])],
)

cpu_pointer = Snippet(
    "cpu_pointer.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("(?i)pointer|cpu tensor", ["gpu"])],
)

illegal_access = Snippet(
    "illegal_access.py",
    role="wrong",
    launcher="fixed",
    operation=Operation(gather_or_nan),
    dtypes=FP32,
    cases=[
        Case("stray indices", lambda new: (new(8), torch.tensor([5, -1, 8, 3], device=new.device)))
    ],
    raises=[
        Raises("(?i)illegal|CUDA error", ["gpu"], alone=True),
        Raises("Segmentation fault", ["interpreted"], alone=True),
    ],
)

no_active_driver = Snippet(
    "no_active_driver.py",
    role="wrong",
    launcher="double",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("active drivers", ["compiled"], alone=True)],
)

interpret_set_late = Snippet(
    "interpret_set_late.py",
    role="wrong",
    launcher="total",
    operation=Operation(torch.sum),
    dtypes=FP32,
    cases=[Case("positive values", lambda new: (new(8).abs(),))],
    raises=[Raises("outside of the scope of a kernel", ["compiled"], alone=True)],
)

no_source_file = Snippet(
    "no_source_file.py",
    role="wrong",
    launcher="fixed",
    operation=DOUBLE,
    dtypes=FP32,
    cases=VECTOR,
    raises=[Raises("Python file|source code", COMPILER)],
)
