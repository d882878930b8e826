"""compile_answers.py TARGET FILE…: call each file's `launch` on PyTorch tensors, and only compile.

For sm_86, which has the least shared memory, the case is the timed one. This prints a line
for each file, with the names of the kernels that it compiled.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch

from triton_measured.verify.offline import TARGETS, compiling_for

for file in map(Path, sys.argv[2:]):
    exercise = runpy.run_path(str(file.with_name("cases.py")))["EXERCISE"]
    case = exercise.timed() if sys.argv[1] == "sm_86" else exercise.cases[-1]
    arguments = exercise.arguments(case, exercise.expected(case).shape).values()
    with compiling_for(TARGETS[sys.argv[1]]) as kernels:
        launch = runpy.run_path(str(file))["launch"]
        launch(*(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments))
    print(*(kernel.name for kernel in kernels))
