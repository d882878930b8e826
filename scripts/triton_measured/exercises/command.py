"""Writing an exercise out, and grading the answer."""

import subprocess
import textwrap
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from triton_measured.pages import exercises
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.source import read_source
from triton_measured.runtime.local import run_requests

ENTRY = "triton_measured.browser.grading:grade"
SECONDS = 60  # as in the page
PREFIX = "exercise_"  # or one of them would be copy.py, and hide a module of Python's own


def file_name(name: str) -> str:
    return f"{PREFIX}{name}.py"


def starter_file(project: Project, name: str) -> str:
    starter = exercises.text(project, name, "starter")
    goal = exercises.pytorch_expression(project, name)
    header = (
        f"{exercises.tasks(project)[name]}\n\n`out` must equal `{goal}`.\n\n"
        f"To check your answer: triton-measured grade {file_name(name)}"
    )
    return "".join(f"# {line}".rstrip() + "\n" for line in header.split("\n")) + f"\n{starter}"


def grade(project: Project, file: Path, name: str | None, site: str) -> bool:
    """Print the verdict, and on a GPU the time of an answer that passes."""
    code, name = read_source(file), name or file.stem.removeprefix(PREFIX)
    if name not in (known := exercises.names(project)):
        raise ProjectError(f"no exercise {name!r}; name one with --exercise: {', '.join(known)}")
    try:
        (result,) = run_requests(project, [(code, {"entry": ENTRY, "exercise": name})], SECONDS)
    except subprocess.TimeoutExpired as error:
        raise ProjectError(
            f"{file} took over {SECONDS} s; look for a loop that never ends"
        ) from error
    print(*_report(result, file, site), sep="\n")
    if not result["passed"]:
        return False
    if not (find_spec("torch") and find_spec("triton")):
        return True
    from triton_measured.exercises.timing import time_beside_solution

    return time_beside_solution(project, name, file)


def _report(result: dict[str, Any], file: Path, site: str) -> Iterator[str]:
    for case in result["cases"]:
        yield f"{'passed' if case['passed'] else 'FAILED'}  {case['name']}  ({case['call']})"
    if result["output"]:
        yield f"\n{result['output'].rstrip()}"
    for problem in filter(None, [result["error"], *result.get("faults", [])]):
        line = f":{problem['line']}" if problem["line"] else ""
        yield f"\n{file}{line}: {problem.get('title', 'Error')}"
        link = problem.get("page") and f"{site.rstrip('/')}/{problem['page']}"
        for detail in filter(None, [problem["message"], problem.get("advice"), link]):
            yield textwrap.indent(detail, "    ")
    yield f"\n{result['summary']}"
