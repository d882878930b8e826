"""Faults that no case can catch show in what the files print. Pages rely on these lines."""

import pytest

from triton_measured.records.project import Project
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS
from triton_measured.records.results import Results

PROJECT = Project.locate()


def printed(snippet: str, environment: str) -> list[str]:
    evidence = Results(PROJECT).evidence(PROJECT.find_snippet(snippet), environment)
    if evidence is None:
        pytest.skip(f"{snippet} has not run on {environment}")
    assert evidence.output
    return evidence.output.splitlines()


@pytest.mark.parametrize("environment", [*CPU_ENVIRONMENTS, *GPU_ENVIRONMENTS])
def test_autotuning_spoils_only_the_first_call(environment: str) -> None:
    first, second = (int(line.split()[-1]) for line in printed("autotune_atomics", environment))
    assert first >= 12
    assert second == 4


@pytest.mark.parametrize("environment", [*CPU_ENVIRONMENTS, *GPU_ENVIRONMENTS])
def test_the_interpreter_gets_bf16_wrong_and_accepts_a_break(environment: str) -> None:
    on_gpu = environment in GPU_ENVIRONMENTS
    fp32, bf16, loop = printed("interpreter_gaps", environment)
    assert fp32.endswith("gives 2")
    assert bf16.endswith("gives 2") == on_gpu
    assert ("does not compile" in loop) == on_gpu
