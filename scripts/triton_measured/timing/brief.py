"""A brief timing of one topic: the files to copy and those in Gluon, beside their eager rivals.

It leaves out sweeps, experiments and every rival that compiles, and runs half the rounds.
"""

import contextlib
from collections import defaultdict
from dataclasses import replace

import torch

from triton_measured.evidence.schema import Check, TimedCase
from triton_measured.spec import Timed
from triton_measured.timing.contest import Contest, timed_cases
from triton_measured.timing.race import ROUNDS, Race
from triton_measured.verify.checks import unmet_need
from triton_measured.verify.loading import Subject

BRIEF_ROUNDS = ROUNDS // 2
# These rivals are Triton kernels too, and so would change with the version under test.
BUILT_ON_TRITON = ("torch.compile", "FlexAttention", "Liger")


def takes_part(subject: Subject) -> bool:
    is_gluon = subject.spec.needs is not None and not subject.spec.needs.interpreter
    return bool(subject.spec.timed) and (subject.spec.role == "copy" or is_gluon)


def brief_cases(subjects: list[Subject]) -> list[tuple[Timed, list[Subject]]]:
    chosen = [s for s in subjects if takes_part(s) and not unmet_need(s, "gpu")]
    return [
        (_with_eager_rivals(timed, entrants[-1]), entrants)
        for timed, entrants in timed_cases(chosen)
        if timed.sweep is None
    ]


def _with_eager_rivals(timed: Timed, subject: Subject) -> Timed:
    operation = timed.operation or subject.spec.operation
    rivals = {n: r for n, r in operation.rivals.items() if not n.startswith(BUILT_ON_TRITON)}
    return replace(timed, operation=replace(operation, rivals=rivals))


def compile_case(timed: Timed, entrants: list[Subject]) -> None:
    with contextlib.suppress(torch.OutOfMemoryError):  # then it compiles later, alone
        contest = Contest(timed, entrants)
        for launcher in contest.snippets.values():
            contest.trial.run(launcher)


def time_briefly(subjects: list[Subject]) -> tuple[dict[str, list[Check]], list[TimedCase]]:
    """Each snippet's checks, by its path, and the cases. A case is timed only once it passes."""
    checks: dict[str, list[Check]] = defaultdict(list)
    for subject in filter(takes_part, subjects):
        if reason := unmet_need(subject, "gpu"):
            checks[subject.source.path].append(Check("gpu", "timed cases", "skipped", reason))
    cases = []
    for timed, entrants in brief_cases(subjects):
        outcomes, case = _check_and_time(Contest(timed, entrants))
        for path, check in outcomes.items():
            checks[path].append(check)
        cases += [case] if case else []
    return dict(checks), cases


def _check_and_time(contest: Contest) -> tuple[dict[str, Check], TimedCase | None]:
    outcomes = contest.check()
    if any(check.outcome != "passed" for check in outcomes.values()):
        return outcomes, None
    race = Race(contest.calls)
    for _ in range(min(race.rounds, BRIEF_ROUNDS)):
        race.run_round()
    return outcomes, contest.result(race)
