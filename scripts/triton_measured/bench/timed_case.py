"""One timed case from start to end, on any card: it may lack memory, or a rival's kernels."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

import torch

from triton_measured.bench.benchmark import Benchmark
from triton_measured.bench.timer import Timer
from triton_measured.records.schema import Check, TimedCase
from triton_measured.verify.checks import NO_MEMORY, unmet_need
from triton_measured.verify.loading import Subject
from triton_measured.vocabulary import EagerRival, Timed

RunRounds = Callable[[Timer[str]], None]


def check_and_time(
    timed: Timed, entrants: list[Subject], run_rounds: RunRounds, say: Callable[[str], None]
) -> tuple[dict[str, Check], TimedCase | None]:
    """Only the snippets that pass are timed, beside the rivals that run. Checks are by path."""
    reasons = {subject.source.path: unmet_need(subject, "gpu") for subject in entrants}
    skipped = {
        path: Check("gpu", f"timed case {timed.name}", "skipped", reason or NO_MEMORY)
        for path, reason in reasons.items()
    }
    if not (able := [subject for subject in entrants if not reasons[subject.source.path]]):
        return skipped, None
    try:
        benchmark = Benchmark(timed, able)
        checks = benchmark.check()
        passed = [subject for subject in able if checks[subject.source.path].outcome == "passed"]
        return skipped | checks, _time(benchmark, passed, run_rounds, say) if passed else None
    except torch.OutOfMemoryError:
        return skipped, None


def _time(
    benchmark: Benchmark, passed: list[Subject], run_rounds: RunRounds, say: Callable[[str], None]
) -> TimedCase:
    benchmark.keep_only(passed)
    for name in list(benchmark.rivals):
        try:
            benchmark.calls[name]()
        except Exception as error:  # each library has its own way to say that it cannot run here
            cause = textwrap.shorten(f"{type(error).__name__}: {error}", 500)
            say(f"{benchmark.timed.name}: {name} could not run. {cause}")
            benchmark.drop_rival(name)
    timer = Timer(benchmark.calls)
    run_rounds(timer)
    return benchmark.result(timer)


def compile_ahead(timed: Timed, entrants: list[Subject]) -> None:
    """An eager rival has nothing to compile, and can need the most memory."""
    benchmark = Benchmark(
        timed, [subject for subject in entrants if not unmet_need(subject, "gpu")]
    )
    for name, call in benchmark.calls.items():
        if not isinstance(benchmark.operation.rivals.get(name), EagerRival):
            call()


def with_eager_rivals(timed: Timed, subject: Subject) -> Timed:
    operation = timed.operation or subject.spec.operation
    rivals = {name: r for name, r in operation.rivals.items() if isinstance(r, EagerRival)}
    return replace(timed, operation=replace(operation, rivals=rivals))
