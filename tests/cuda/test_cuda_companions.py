"""Building, calling and checking CUDA companions. Host code stands in for kernels."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from triton_measured.bench import benchmark
from triton_measured.inputs import Inputs
from triton_measured.records.project import Project
from triton_measured.spec import Case, Operation, Snippet, Timed, random
from triton_measured.verify import cuda, trial

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

# Right only when `fault` is 0.
SOURCE = """
#include <cstdint>
extern "C" int scale(const float* x, float* out, float factor, int64_t n, int64_t fault, void*) {
  for (int64_t i = fault == 1; i < n + (fault == 2); ++i) out[i] = x[i % n] * factor;
  if (fault == 3) out[0] += 0.001f;
  return fault == 4 ? 9 : 0;
}
int main() { return 1; }
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    file = tmp_path_factory.mktemp("companion") / "scale.cu"
    file.write_text(SOURCE)
    return file


@pytest.fixture(scope="module")
def built_together(source):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(cuda.build, [source] * 2, ["sm_90"] * 2, [source.parent / "so"] * 2))


@pytest.fixture
def _on_the_host(built_together, monkeypatch):
    monkeypatch.setattr(cuda, "load_library", lambda file: cuda.Library(built_together[0]))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(cuda_stream=0))
    monkeypatch.setattr(trial, "_bounds_checked", contextlib.nullcontext)


def subject_with(source, fault):
    rival = cuda.CudaRival(source, lambda x: (x.shape, (2.5, x.numel(), fault)))
    operation = Operation(lambda x: x * 2.5, rivals={"CUDA C++": rival})
    cases = [Case("ten", random([10]))]
    return SimpleNamespace(
        spec=Snippet("scale.py", "example", "", operation, cases, companions=["scale.cu"]),
        source=SimpleNamespace(file=source.with_suffix(".py"), path="scale.py"),
        launcher=operation.reference,
        module=SimpleNamespace(torch=torch),
    )


def outcomes(subject):
    return {planned.name: planned.run() for planned in cuda.plan(subject, "cpu")}


def benchmark_of(subject, monkeypatch):
    monkeypatch.setattr(benchmark, "Inputs", lambda name, dtype, _: Inputs(name, dtype, "cpu"))
    return benchmark.Benchmark(Timed("ten", "", random([10]), dtype=torch.float32), [subject])


@needs_nvcc
def test_parallel_builds_leave_one_library_and_it_is_reused(source, built_together):
    (library,) = (source.parent / "so").iterdir()
    assert built_together == [library, library]
    made = library.stat().st_ino
    assert cuda.build(source, "sm_90", library.parent).stat().st_ino == made


@needs_nvcc
def test_an_edited_file_is_compiled_again_and_its_error_is_shown(source, built_together, tmp_path):
    edited = tmp_path / source.name
    edited.write_text("#error a new mistake\n")
    with pytest.raises(RuntimeError, match="a new mistake"):
        cuda.build(edited, "sm_90", built_together[0].parent)


@needs_nvcc
@pytest.mark.usefixtures("_on_the_host")
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [(0, ""), (1, "unwritten"), (2, "wrote outside"), (3, "off by"), (4, "CUDA error 9")],
)
def test_a_wrong_companion_fails_its_cases_and_the_timed_one(source, fault, complaint, monkeypatch):
    subject = subject_with(source, fault)
    timed = benchmark_of(subject, monkeypatch).check()["scale.py"]
    for check in (outcomes(subject)["scale.cu: ten"], timed):
        assert check.outcome == ("failed" if fault else "passed")
        assert complaint in check.detail


@needs_nvcc
@pytest.mark.usefixtures("_on_the_host")
def test_a_failing_main_function_fails(source):
    assert "reports a failure" in outcomes(subject_with(source, 0))["scale.cu: self-check"].detail


def test_without_nvcc_the_rival_is_missing_and_its_checks_are_skipped(source, monkeypatch):
    subject = subject_with(source, 0)
    monkeypatch.setattr(cuda, "shutil", SimpleNamespace(which=lambda name, path=None: None))
    with monkeypatch.context() as card:
        card.setattr(torch.version, "cuda", "13.0")
        card.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
        card.setattr(trial, "_bounds_checked", contextlib.nullcontext)
        assert benchmark_of(subject, card).missing_rivals == ["CUDA C++"]
        found = {(check.outcome, check.detail) for check in outcomes(subject).values()}
    assert found == {("skipped", "nvcc is not installed")}


@needs_nvcc
@pytest.mark.parametrize(
    "file", sorted(Project.locate().snippets_folder.rglob("*.cu")), ids=lambda file: file.name
)
def test_every_companion_compiles_and_loads(file, tmp_path):
    cuda.Library(cuda.build(file, "sm_90", tmp_path))
