"""Timing on the GPU. One process runs this file, with the card to itself."""

import pytest

from triton_measured.timing.ceilings import measure_ceilings
from triton_measured.timing.contest import CONTROL, Contest
from triton_measured.timing.first_call import first_call_ms
from triton_measured.timing.race import Race
from triton_measured.verify.checks import unmet_need


class GpuClock:
    """pytest-benchmark's own clock would time the launch. This one moves by CUDA event times."""

    seconds = 0.0

    @classmethod
    def read(cls):
        return cls.seconds


def test_ceilings(findings):
    ceilings = measure_ceilings()
    assert ceilings.copy_gb_s > 0
    findings.ceilings(ceilings)


@pytest.mark.benchmark(timer=GpuClock.read)
def test_case(timed, subjects, benchmark, findings):
    contest = Contest(timed, subjects)
    outcomes = contest.check()
    for path, check in outcomes.items():
        findings.check(path, check)
    if any(check.outcome == "skipped" for check in outcomes.values()):
        pytest.skip("too large for this GPU")
    assert {check.outcome for check in outcomes.values()} == {"passed"}, outcomes

    race = Race(contest.calls)

    def advance_clock():
        GpuClock.seconds += race.samples_us[CONTROL][-1] / 1e6

    benchmark.pedantic(advance_clock, setup=race.run_round, rounds=race.rounds)
    findings.case(contest.result(race))


def test_own_benchmark(subject, own_benchmark, findings):
    case = own_benchmark(subject.module)
    assert subject.source.path in case.snippets
    findings.case(case)


def test_first_call(subject, findings):
    if subject.spec.role != "copy" or not subject.spec.timed:
        pytest.skip("recorded for the ones to copy")
    if reason := unmet_need(subject, "gpu"):
        pytest.skip(reason)
    milliseconds = first_call_ms(subject)
    assert milliseconds > 0
    findings.first_call(subject.source.path, milliseconds)


def test_experiment(subject, experiment, findings):
    rows = subject.spec.experiments[experiment](subject.module)
    assert rows, "the experiment returned an empty table"
    findings.experiment(subject.source.path, experiment, rows)
