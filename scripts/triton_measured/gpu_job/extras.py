"""The job with --memcheck or --brief: compile in parallel, then memcheck, then time."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from triton_measured.evidence import storage
from triton_measured.evidence.extras import Extra, environment_of
from triton_measured.evidence.project import Project, Topic
from triton_measured.evidence.schema import Bundle, Environment, Record
from triton_measured.gpu_job.findings import record_of
from triton_measured.gpu_job.job import worker_count
from triton_measured.gpu_job.memcheck import memcheck, sanitizer_version
from triton_measured.gpu_job.runs import TIME_OUT_S
from triton_measured.gpu_job.workers import Lost, Worker, attempt_all
from triton_measured.timing import brief
from triton_measured.timing.ceilings import measure_ceilings
from triton_measured.verify import watched
from triton_measured.verify.loading import subjects_of

Work = Mapping[Extra, list[Topic]]


def run_extras(
    project: Project, work: Work, machine: Environment, output: Path, deadline: float
) -> Bundle:
    """The bundle is rewritten after each topic. No stage may use up the time of those after it."""
    start = time.monotonic()
    names = [f"{topic.name} ({extra})" for extra, topics in work.items() for topic in topics]
    bundle = Bundle([], dict.fromkeys(names, "the job stopped before this topic"))
    storage.save(bundle, output)

    def report(text: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {text}", flush=True)

    def keep(extra: Extra, topic: Topic, get_record: Callable[[], Record]) -> None:
        name = f"{topic.name} ({extra})"
        try:
            record = get_record()
        except Lost as fault:
            bundle.crashed[name] = str(fault)
            report(f"{name}: {fault}")
        else:
            del bundle.crashed[name]
            bundle.records.append(record)
            report(f"{name}: {'failed' if record.failures() else 'passed'}")
        storage.save(bundle, output)

    def after(share: float) -> float:
        """When a stage ends that may take this share of the time that is left."""
        return time.monotonic() + min(share * (deadline - time.monotonic()), TIME_OUT_S)

    to_watch, to_time = work.get("memcheck", []), work.get("brief", [])
    calls = _compiling_calls(to_watch, to_time)
    lost = attempt_all(calls, worker_count(), after(1 / 3))
    report(f"compiled {len(calls) - len(lost)} of {len(calls)} cases ahead")

    stage_end = after(0.4 if to_time else 1)
    with ThreadPoolExecutor(worker_count()) as pool:
        runs = [pool.submit(_watch, project.root, t, machine, stage_end) for t in to_watch]
        for topic, run in zip(to_watch, runs, strict=True):
            keep("memcheck", topic, run.result)

    for topic in to_time:
        timing = partial(_time, topic, machine)
        share = 1 if topic in to_time[-3:] else 1 / 2  # a topic that hangs must leave some
        with contextlib.closing(Worker()) as worker:
            keep("brief", topic, partial(worker.call, timing, after(share)))
    return bundle


def _watch(root: Path, topic: Topic, machine: Environment, deadline: float) -> Record:
    libraries = machine.libraries | {"compute-sanitizer": sanitizer_version()}
    environment = environment_of("memcheck", replace(machine, libraries=libraries))
    return record_of(topic, environment, memcheck(root, topic.name, deadline))


def _time(topic: Topic, machine: Environment) -> Record:
    ceilings = measure_ceilings()
    checks, cases = brief.time_briefly(subjects_of(topic))
    record = record_of(topic, environment_of("brief", machine), checks)
    return replace(record, ceilings=ceilings, cases=cases)


def _compiling_calls(to_watch: list[Topic], to_time: list[Topic]) -> list[Callable[[], None]]:
    """The topics take turns, as neighbouring cases of one would compile the same kernel twice."""

    def calls(extra: Extra, topic: Topic) -> Iterator[Callable[[], None]]:
        for number in range(len(_compilers(topic, extra))):
            yield partial(_compile, topic, extra, number)

    queues = [calls("brief", topic) for topic in to_time]
    queues += [calls("memcheck", topic) for topic in to_watch]
    return [call for turn in itertools.zip_longest(*queues) for call in turn if call]


def _compile(topic: Topic, extra: Extra, number: int) -> None:
    _compilers(topic, extra)[number]()
    torch.cuda.synchronize()
    if torch.cuda.memory_reserved() > 2**28:
        torch.cuda.empty_cache()


def _compilers(topic: Topic, extra: Extra) -> list[Callable[[], object]]:
    subjects = subjects_of(topic)
    if extra == "memcheck":
        return [partial(case.run, "cuda") for case in watched.plan(subjects)]
    return [partial(brief.compile_case, *case) for case in brief.brief_cases(subjects)]
