"""Correctness on the GPU, as tests. `session.Session` gives them their parameters."""

import time

import torch

from triton_measured.records import parts
from triton_measured.run.messages import Found, evidence_of
from triton_measured.run.session import Session
from triton_measured.verify import checks
from triton_measured.verify.loading import Subject

RETRIES = 10


def test_check(session: Session, subject: Subject, planned: checks.Planned) -> None:
    check = planned.run()
    for _ in range(RETRIES):  # the other processes may have held the memory
        if check.detail != checks.NO_MEMORY:
            break
        torch.cuda.empty_cache()
        time.sleep(1)
        check = planned.run()
    session.found(Found(evidence_of(subject.source, parts.GPU_CHECKS, checks=[check])))
    assert check.outcome != "failed", check.detail


def test_self_check(session: Session, subject: Subject) -> None:
    check, output = checks.self_check(subject, "gpu")
    session.found(
        Found(evidence_of(subject.source, parts.GPU_CHECKS, checks=[check], output=output))
    )
    assert check.outcome != "failed", check.detail
