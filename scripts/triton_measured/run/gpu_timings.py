"""Timing on the GPU, as tests. `session.Session` gives them their parameters."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import pytest

from triton_measured.bench.benchmark import CONTROL
from triton_measured.bench.ceilings import measure_ceilings
from triton_measured.bench.first_call import first_call_ms
from triton_measured.bench.timed_case import check_and_time
from triton_measured.bench.timer import ROUNDS, Timer
from triton_measured.pool import report
from triton_measured.records import parts
from triton_measured.records.schema import SnippetEvidence, Statistics, TimedCase
from triton_measured.run.messages import Found, Remark, Started, evidence_of
from triton_measured.run.session import Session
from triton_measured.verify.checks import unmet_need
from triton_measured.verify.loading import Subject
from triton_measured.vocabulary import Experiment, Timed

BRIEF_ROUNDS = ROUNDS // 2


class GpuClock:
    """pytest-benchmark's own clock would time the launch. This one moves by CUDA event times."""

    seconds = 0.0

    @classmethod
    def read(cls) -> float:
        return cls.seconds


def test_ceilings(session: Session) -> None:
    session.found(Found(ceilings=measure_ceilings()))  # which refuses a rate of zero


@pytest.mark.benchmark(timer=GpuClock.read)
def test_case(session: Session, timed: Timed, entrants: list[Subject], benchmark: Any) -> None:
    def run_rounds(timer: Timer[str]) -> None:
        def advance_clock() -> None:
            GpuClock.seconds += timer.samples_us[CONTROL][-1] / 1e6

        most = BRIEF_ROUNDS if session.task.scope.timing == "brief" else ROUNDS
        benchmark.pedantic(advance_clock, setup=timer.run_round, rounds=min(timer.rounds, most))

    part = _start(entrants, parts.case(timed.name))
    checks, case = check_and_time(timed, entrants, run_rounds, lambda text: report(Remark(text)))
    if case:
        case = replace(case, control=_statistics(benchmark.stats.stats))
    evidence: dict[str, SnippetEvidence] = {}
    for subject in entrants:
        check = replace(checks[subject.source.path], case=timed.name)
        evidence |= evidence_of(subject.source, part, checks=[check])
    session.found(Found(evidence, case))
    assert [check.detail for check in checks.values() if check.outcome == "failed"] == []


def test_whole_model(
    session: Session, subject: Subject, name: str, measure: Callable[[ModuleType], TimedCase]
) -> None:
    part = _start([subject], parts.benchmark(name))
    case = replace(measure(subject.module), benchmark=name)
    assert subject.source.path in case.snippets
    session.found(Found(evidence_of(subject.source, part), case))


def test_first_call(session: Session, subject: Subject) -> None:
    part = _start([subject], parts.FIRST_CALL)
    if reason := unmet_need(subject, "gpu"):
        pytest.skip(reason)
    milliseconds = first_call_ms(subject)
    assert milliseconds > 0
    session.found(Found(evidence_of(subject.source, part, first_call_ms=milliseconds)))


def test_experiment(session: Session, subject: Subject, experiment: Experiment) -> None:
    part = _start([subject], parts.experiment(experiment.name))
    if reason := unmet_need(subject, "gpu"):
        pytest.skip(reason)
    rows = experiment.run(subject.module)
    assert rows, "the experiment returned an empty table"
    session.found(Found(evidence_of(subject.source, part, experiments={experiment.name: rows})))


def _statistics(stats: Any) -> Statistics:
    seconds = stats.min, stats.median, stats.max, stats.stddev
    return Statistics(stats.rounds, *(round(each * 1e6, 2) for each in seconds))


def _start(subjects: list[Subject], part: str) -> str:
    report(Started({subject.source.path: [part] for subject in subjects}))
    return part
