"""`triton-measured measure`: the timed cases on a reader's GPU, kept apart from results/."""

import contextlib
import time
import warnings
from dataclasses import replace
from functools import partial

import torch

from triton_measured.evidence import storage
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import Project, Topic
from triton_measured.evidence.results import Results, own_folder
from triton_measured.evidence.schema import Check, Environment, Record
from triton_measured.gpu_job.findings import record_of
from triton_measured.gpu_job.machine import describe_environment
from triton_measured.gpu_job.runs import TIME_OUT_S, start_server
from triton_measured.gpu_job.workers import Lost, Worker
from triton_measured.spec import Timed
from triton_measured.timing.any_card import Outcome, check_and_time
from triton_measured.timing.ceilings import measure_ceilings
from triton_measured.timing.contest import timed_cases
from triton_measured.verify.checks import unmet_need
from triton_measured.verify.loading import Subject, subjects_of
from triton_measured.verify.local import OLDEST_NVIDIA_MAJOR


def measure(project: Project, names: list[str]) -> int:
    """The named topics, or else each that has a file to copy and no fresh record on this card."""
    _require_gpu()
    start_server()
    machine, folder = describe_environment(), own_folder(project)
    topics = _choose(project, names, machine)
    paths = {topic.name: folder / machine.name / f"{topic.name}.json" for topic in topics}
    for path in paths.values():
        storage.require_replaceable(Record, path)
    listed = ", ".join(topic.name for topic in topics) or "nothing new; name a topic to repeat it"
    print(f"Measuring on {machine.gpu}: {listed}", flush=True)
    folder.mkdir(exist_ok=True)

    has_failed = False
    for topic in topics:
        with contextlib.closing(Worker()) as worker:
            record = _measure_topic(worker, topic, machine)
        storage.save(record, paths[topic.name])
        has_failed |= bool(record.failures())
    print(f"The records are in {folder / machine.name}.")
    print("Next: `triton-measured serve` shows them in the lessons, and `report --mine` here.")
    return int(has_failed)


def _require_gpu() -> None:
    if not torch.cuda.is_available():
        is_cpu_build = not (torch.version.cuda or torch.version.hip)
        cause = "this PyTorch is built for the CPU only" if is_cpu_build else "PyTorch finds none"
        raise ProjectError(
            f"`measure` needs a GPU, and {cause}; nothing was written. "
            "`triton-measured verify` checks the kernels without one"
        )
    major, minor = torch.cuda.get_device_capability()
    if major < OLDEST_NVIDIA_MAJOR:
        raise ProjectError(
            f"`measure` needs compute capability {OLDEST_NVIDIA_MAJOR}.0 or later, as Triton does, "
            f"and {torch.cuda.get_device_name()} has {major}.{minor}; nothing was written"
        )


def _choose(project: Project, names: list[str], machine: Environment) -> list[Topic]:
    topics = project.select_topics(names)
    if names:
        for topic in topics:
            if not any(subject.spec.timed for subject in subjects_of(topic)):
                raise ProjectError(f"{topic.name} has no timed case to measure")
        return topics
    mine = Results(project, own_folder(project))
    return [
        topic
        for topic in topics
        if any(s.role == "copy" and mine.gap(s, machine.name, False) for s in topic.snippets)
    ]


def _measure_topic(worker: Worker, topic: Topic, machine: Environment) -> Record:
    """A call for each case, so that one which takes its process down costs no other."""
    try:
        ceilings = worker.call(measure_ceilings, time.monotonic() + TIME_OUT_S)
    except Lost as fault:
        raise ProjectError(f"the card's ceilings could not be measured: {fault}") from fault
    checks = {
        s.source.path: [Check("gpu", "timed cases", "skipped", reason)] if reason else []
        for s in subjects_of(topic)
        for reason in [unmet_need(s, "gpu")]
        if s.spec.timed
    }
    cases = []
    for number, (timed, entrants) in enumerate(_cases(topic)):
        try:
            found, case = worker.call(partial(_run, topic, number), time.monotonic() + TIME_OUT_S)
        except Lost as fault:
            lost = Check("gpu", f"timed case {timed.name}", "failed", str(fault).splitlines()[-1])
            found, case = {subject.source.path: lost for subject in entrants}, None
        for path, check in found.items():
            checks[path].append(check)
        if any(check.outcome == "failed" for check in found.values()):
            worker.close()  # the failure may have ruined its CUDA context
        cases += [case] if case else []
        print(_progress(timed, (found, case)), flush=True)
    return replace(record_of(topic, machine, checks), ceilings=ceilings, cases=cases)


def _cases(topic: Topic) -> list[tuple[Timed, list[Subject]]]:
    return timed_cases([s for s in subjects_of(topic) if not unmet_need(s, "gpu")])


def _run(topic: Topic, number: int) -> Outcome:
    # What torch.compile says of its own choices is nothing that a reader could act on.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"torch\._inductor")
    torch.cuda.empty_cache()
    return check_and_time(*_cases(topic)[number])


def _progress(timed: Timed, outcome: Outcome) -> str:
    checks, case = outcome
    lines = [f"{timed.name}: {'timed' if case else 'not timed'}"]
    if case and case.missing_rivals:
        lines[0] += f", without {' and '.join(case.missing_rivals)}"
    lines += [f"  {p} {c.outcome}: {c.detail}" for p, c in checks.items() if c.outcome != "passed"]
    return "\n".join(lines)
