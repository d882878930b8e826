"""The check from start to end: read the file, run it, compile its launches, and judge."""

import contextlib
import linecache
import os
import re
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from triton_measured import pool
from triton_measured.check import links, verdicts
from triton_measured.check.cards import SEEN_BY_DEFAULT, USUAL
from triton_measured.check.findings import Built, Finding, Job, Place, Question, Ran, Seen, Summary
from triton_measured.records.errors import ProjectError
from triton_measured.tritons import environment

GRACE_S = 15  # for the script's process to start, and to wind up after its own time limit
COMPILE_LIMIT_S = 180  # for one job
MANY_COMPILATIONS = 40

Event = TypeVar("Event")


def check(
    file: Path,
    arguments: Sequence[str] = (),
    targets: Sequence[str] | None = None,
    seconds: int = 60,
    say: Callable[[str], object] = len,
) -> Summary:
    """Every card in `targets` must take every launch. With None, one of the usual cards must."""
    _require_script(file)
    outcome = Summary(targets=list(dict.fromkeys(USUAL if targets is None else targets)))
    findings: list[Finding] = []
    waiting = outcome.targets
    while True:
        card = waiting[0] if targets else SEEN_BY_DEFAULT
        events = _interpret(str(file.absolute()), list(arguments), seconds, card)
        jobs, runs, seen = (
            _only(Job, events),
            _only(Ran, events),
            [Seen(), *_only(Seen, events)][-1],
        )
        # A script that suits its launches to the card runs again for each one that was named.
        count = 1 if targets and seen.model else len(waiting)
        if len(jobs) * count > MANY_COMPILATIONS:
            hint = " One --target would be quicker." * (count > 1)
            say(f"{len(jobs) * count} compilations are to come, which may take minutes.{hint}")
        built, waiting = _compile(jobs, waiting[:count]), waiting[count:]
        findings += _only(Finding, events)
        findings += verdicts.judge(jobs, runs, built, needs_all=targets is not None)
        _add_up(outcome, runs, built)
        outcome.pretended += [card] * (seen.tensors or seen.model)
        outcome.has_benchmark |= seen.benchmark
        if not waiting:
            break

    firsts: dict[tuple[Place, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.level != "fault"):
        firsts.setdefault((finding.place, finding.kind), finding)
    for _, finding in sorted(firsts.items()):
        (outcome.allowed if is_allowed(finding) else outcome.findings).append(finding)
    return outcome


def _only(kind: type[Event], events: list[object]) -> list[Event]:
    return [event for event in events if isinstance(event, kind)]


def _add_up(outcome: Summary, runs: list[Ran], built: dict[int, dict[str, Built]]) -> None:
    compiled = {job for job, cards in built.items() if any(not b.refusal for b in cards.values())}
    outcome.launches += len(runs)
    outcome.traced += sum(run.traced == "in full" for run in runs)
    outcome.sampled += sum(run.traced == "in part" for run in runs)
    outcome.complete += sum(run.traced == "in full" and run.job in compiled for run in runs)
    outcome.versions += len(built)
    outcome.compiled += len(compiled)


def _require_script(file: Path) -> None:
    if file.is_dir():
        raise ProjectError(f"{file} is a folder; name the script that launches the kernels")
    if not file.is_file():
        raise ProjectError(f"{file}: no such file")
    if file.suffix == ".ipynb":
        raise ProjectError(
            f"{file} is a notebook; `jupyter nbconvert --to script` makes a script of it"
        )
    source = file.read_bytes()
    if b"\0" in source:
        raise ProjectError(f"{file} is not Python source in UTF-8; is it binary, or UTF-16?")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The run itself will show them.
            compile(source, file, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise ProjectError(f"{file}:{error.lineno or 1}: syntax error: {error.msg}") from error


def _start(function: str, interpret: bool, *arguments: object) -> pool.Child:
    """With no GPU. The server leaves Triton alone, so one serves for all."""
    variables = {
        "TRITON_DEFAULT_FP_FUSION": "1",  # 3.9 warns unless it is stated
        **os.environ,
        "TRITON_INTERPRET": str(int(interpret)),
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "",
    }
    server = pool.server(environment(None, interpret=False), "torch")
    return pool.Child(server, f"{__package__}.{function}", *arguments, variables=variables)


def _interpret(file: str, arguments: list[str], seconds: int, card: str) -> list[object]:
    events: list[object] = []
    with _start("script:main", True, file, arguments, seconds, card) as child:
        deadline = time.monotonic() + seconds + GRACE_S
        try:
            while event := child.receive(deadline - time.monotonic()):
                events.append(event)
                if isinstance(event, Question):
                    with _start("compiling:details", False, card, event.job) as compiler:
                        child.answer(compiler.receive(deadline - time.monotonic()))
        except pool.Lost as how:
            message = f"The script {how}, so what it had yet to launch was not checked."
            events.append(Finding("not checked", "script", Place(file, 0), message, links.SCRIPT))
    return events


def _compile(jobs: list[Job], targets: list[str]) -> dict[int, dict[str, Built]]:
    """By job and target. Each target has a process, and a new one if the compiler crashes."""
    built: dict[int, dict[str, Built]] = {job.number: {} for job in jobs}
    with contextlib.ExitStack() as stack:

        def start(target: str, remaining: list[Job]) -> pool.Child:
            return stack.enter_context(_start("compiling:main", False, target, remaining))

        children = {target: start(target, jobs) for target in targets if jobs}
        for target, child in children.items():
            for position, job in enumerate(jobs):
                try:
                    built[job.number][target] = child.receive(COMPILE_LIMIT_S)
                except pool.Lost as how:
                    message = f"The compiler {how} on {job.kernel}."
                    gap = Finding("not checked", "compiler", job.place, message, links.COMPILER)
                    built[job.number][target] = Built(gap)
                    child.close()
                    child = start(target, jobs[position + 1 :])
    return built


def is_allowed(finding: Finding) -> bool:
    """Whether a comment such as `# check: allow race, undefined` covers its line."""
    kinds = []
    for number, text in enumerate(linecache.getlines(finding.place.file), 1):
        comment = re.search(r"#\s*check: allow ([\w, -]+)", text)
        if comment and (number == finding.place.line or "in this file" in comment[1]):
            kinds += re.split(r"[, ]+", comment[1])
    return finding.level != "not checked" and finding.kind in kinds
