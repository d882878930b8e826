"""A reader's answer on a GPU, beside our solution, on the exercise's large case."""

import runpy
import traceback
from pathlib import Path

import numpy as np
import torch
import triton

from triton_measured.browser.grading_cases import Exercise
from triton_measured.records.project import Project
from triton_measured.runtime.bundle import EXERCISES
from triton_measured.testing import benchmark

# As a share of the largest element. Long sums, and tf32, round more than the graded cases do.
TOLERANCE = 1e-2


def time_beside_solution(project: Project, name: str, file: Path) -> bool:
    """False if the answer, which passed in the interpreter, fails here."""
    if not torch.cuda.is_available() or triton.knobs.runtime.interpret:
        print("With a GPU, and the interpreter off, it would now be timed beside our solution.")
        return True
    folder = project.root / EXERCISES / name
    exercise: Exercise = runpy.run_path(str(folder / "cases.py"))["EXERCISE"]
    if exercise.timed is None:
        return True
    case = exercise.timed()
    expected = exercise.expected(case)
    arguments = {
        name: torch.tensor(value).cuda() if isinstance(value, np.ndarray) else value
        for name, value in exercise.arguments(case, expected.shape).items()
    }
    print(f"\nOn the GPU: {case.name}" + (f", with block={case.block}" if case.block else ""))
    try:
        launch = runpy.run_path(str(file))["launch"]
        launch(*arguments.values())
        out = torch.as_tensor(arguments["out"]).cpu().numpy()
    except Exception as error:
        print(*traceback.format_exception_only(error), "It fails here, so it was not timed.")
        return False
    if wrong := np.count_nonzero(~(np.abs(out - expected) <= TOLERANCE * np.abs(expected).max())):
        print(f"Wrong elements: {wrong:,} of {out.size:,}. So it was not timed.")
        return False
    solution = runpy.run_path(str(folder / "solution.py"))["launch"]
    print(benchmark({"yours": launch, "our solution": solution}, *arguments.values()))
    return True
