"""The page that explains each finding. Those of the tracer's faults are in trace/faults.py."""

import re

GUIDE = "practice/check/#"
ERRORS = "pitfalls/errors/#"

GPU_SCRIPT = GUIDE + "gpu-script"
TRACE = GUIDE + "trace"
COMPARISONS = GUIDE + "comparisons"
TOO_LARGE = GUIDE + "too-large"
INTERPRETER = GUIDE + "interpreter"
SCRIPT = GUIDE + "script"
COMPILER = GUIDE + "compiler"
SHARED_MEMORY = ERRORS + "out-of-shared-memory"
NO_ALLOCATOR = ERRORS + "no-allocator"
GRID_TOO_LARGE = ERRORS + "grid-too-large"
CPU_POINTER = ERRORS + "cpu-pointer"
NO_GRID = ERRORS + "no-grid"
NO_SOURCE = ERRORS + "no-source-file"
AUTOTUNING = "pitfalls/wrong-results/#autotune-atomics"
VECTOR_LOADS = "pitfalls/slow-kernels/#lost-vector-loads"
SPILLS = "pitfalls/slow-kernels/#spills"

# What Triton says, and the entry for it in the index of errors.
KNOWN_ERRORS = {
    r"num_warps must be a power of 2": "num-warps",
    r"must be a power of 2": "arange-not-power-of-two",
    r"arange's arguments must be": "arange-run-time-size",
    r"maximum tensor numel": "block-too-large",
    r"incompatible dimensions": "shapes-do-not-broadcast",
    r"unsupported tensor index": "indexing-a-block",
    r"cannot be block type": "block-to-one-pointer",
    r"invalid operands of type pointer": "division-in-offset",
    r"Did you forget to add @triton\.jit": "max-for-maximum",
    r"Expected dtype .* but got b?fp?16": "exp-of-fp16",
    r"has no attribute 'tanh'": "missing-tanh",
    r"K >= \d+": "dot-small-k",
    r"must be same dtype": "dot-mixed-dtypes",
    r"fp8e4nv not supported": "fp8-on-sm-86",
    r"Block pointers have been removed": "block-pointer",
    r"more than one value is ambiguous": "if-on-a-block",
    r"AST node type: (Break|Continue)": "break-in-a-loop",
    r"Loop-carried variable": "loop-changes-type",
    r"Cannot access global variable": "plain-global",
    r"has no attribute 'to'": "to-on-one",
    r"'__pow__'|for \*\*: 'tensor'": "power",
    r"NameError\('\w+ is not defined": "name-not-defined",
    r"between then block|block redefines it as": "branches-differ",
    r"Shape element \d+ must have type": "shape-not-constant",
    r"Unsupported function referenced": "plain-function",
    r"__setitem__ is not supported": "assigning-to-an-element",
    r"The grid must be": "grid-not-a-tuple",
}


def for_error(message: str) -> str:
    anchors = (anchor for pattern, anchor in KNOWN_ERRORS.items() if re.search(pattern, message))
    return next((ERRORS + anchor for anchor in anchors), COMPILER)
