"""The order of work on a GPU: check and compile in parallel, memcheck, then time a quiet card."""

import contextlib
import datetime
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain

from triton_measured import pool
from triton_measured.records import parts
from triton_measured.records.errors import ProjectError
from triton_measured.records.merging import joined
from triton_measured.records.project import Project
from triton_measured.records.release import MEMCHECK, Scope
from triton_measured.records.schema import Check, Environment, Record, SnippetEvidence
from triton_measured.run import memcheck
from triton_measured.run.messages import Ended, Found, Message, Remark, Started, Task, evidence_of
from triton_measured.run.work import Parts, Work, without
from triton_measured.tritons import environment

TIME_OUT_S = 480  # for a process that has stopped reporting
# Nothing here may start CUDA, which does not survive a fork.
PRELOADED = ["liger_kernel.transformers.functional", f"{__package__}.preload"]


class Machine:
    """The GPU, with one Triton. `None` takes whichever is installed."""

    def __init__(self, triton: str | None = None) -> None:
        inherited = environment(triton, interpret=False).items()
        # Settings meant for another pytest could select tests here, or switch the timing off.
        self.variables = {name: v for name, v in inherited if not name.startswith("PYTEST_")} | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # so that asking for a GPU does not start CUDA
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # the job already runs a process on each core
        }
        self.server = pool.server(self.variables, *PRELOADED)

    def describe(self) -> tuple[Environment, int]:
        with pool.Child(self.server, f"{__package__}.machine:describe") as child:
            try:
                described: tuple[Environment, int] = child.receive(TIME_OUT_S)
            except pool.Lost as fault:
                raise ProjectError(f"the GPU could not be started: {fault}") from fault
        return described


@dataclass(frozen=True)
class Run:
    machine: Machine
    environment: Environment
    scope: Scope
    work: Work


@dataclass(frozen=True)
class Job:
    """It hands over each record as it is made, so an interruption loses only what was left."""

    project: Project
    workers: int
    keep: Callable[[Record], None]
    lose: Callable[[Run, str, str], None]  # is told the topic, and why some of it has no record
    deadline: float = math.inf  # on the clock of `time.monotonic`

    def run(self, runs: list[Run]) -> None:
        topics = [(run, topic) for run in runs for topic in run.work]
        with _phase("Checking and compiling"), ThreadPoolExecutor(self.workers) as threads:
            shards = [threads.map(self._check_shard, self._shards(*t, len(topics))) for t in topics]
            sound = [t for t, s in zip(topics, shards, strict=True) if self._keep_checks(*t, [*s])]
        if watched := [(run, topic) for run, topic in sound if run.scope == MEMCHECK]:
            with _phase("Memcheck"), ThreadPoolExecutor(self.workers) as threads:
                for record in filter(None, threads.map(lambda t: self._memcheck(*t), watched)):
                    self.keep(record)
        for run, topic in sound:
            if wanted := without(run.work[topic], dict.fromkeys(run.work[topic], parts.CHECKS)):
                with _phase(f"Timing {topic} on {run.environment.name}"):
                    while wanted:
                        wanted = self._time(run, topic, wanted)

    def _shards(self, run: Run, topic: str, n_topics: int) -> list[tuple[Run, Task]]:
        """Compiling takes most of the time, so a topic is dealt out to several processes."""
        is_large = any(s.declaration.is_timed for s in self.project.topics[topic].snippets)
        count = max(self.workers // n_topics, min(self.workers, 4) if is_large else 1)
        task = Task(self.project.root, topic, run.scope, run.work[topic])
        return [(run, replace(task, shard=slice(i, None, count))) for i in range(count)]

    def _check_shard(self, shard: tuple[Run, Task]) -> list[Message]:
        return list(self._messages(shard[0], "check_and_compile", shard[1]))

    def _keep_checks(self, run: Run, topic: str, shards: list[list[Message]]) -> bool:
        """Whether the topic can go on. Checks count only if every shard finished, or one failed."""
        if run.scope.checks != parts.GPU_CHECKS:
            return True
        record = _record(run, topic, [m for m in chain(*shards) if isinstance(m, Found)])
        ends = [next(m for m in shard if isinstance(m, Ended)) for shard in shards]
        if not (failure := next(filter(None, (end.failure for end in ends)), None)):
            self.keep(record)
            return True
        failed = {
            path: evidence
            for path, evidence in record.snippets.items()
            if any(check.outcome == "failed" for check in evidence.checks)
        }
        self.keep(replace(record, snippets=failed))
        self.lose(run, topic, failure)
        return False

    def _memcheck(self, run: Run, topic: str) -> Record | None:
        deadline = min(self.deadline, time.monotonic() + TIME_OUT_S)
        try:
            checks = memcheck.memcheck(self.project.root, topic, deadline, run.machine.variables)
        except pool.Lost as fault:
            self.lose(run, topic, str(fault))
            return None
        found = [
            Found(evidence_of(self.project.snippets[path], parts.MEMCHECK, checks=made))
            for path, made in checks.items()
        ]
        return _record(run, topic, found)

    def _time(self, run: Run, topic: str, wanted: Parts) -> Parts:
        """In one process, as far as it gets. Returns what is left for the next."""
        found, running, left = list[Found](), Parts(), wanted
        task = Task(self.project.root, topic, run.scope, wanted)
        for message in self._messages(run, "time", task):
            if isinstance(message, Started):
                running, left = message.parts, without(left, message.parts)
            elif isinstance(message, Found):
                found, running = [*found, message], {}
            elif isinstance(message, Remark):
                print(message.text, flush=True)
            elif message.failure:
                self.lose(run, topic, message.failure)
                found += self._crashed(topic, running, message.failure)
        self.keep(_record(run, topic, found))
        return left if left != wanted else {}

    def _crashed(self, topic: str, running: Parts, failure: str) -> Iterator[Found]:
        """A case that takes its process down has failed, unless the job's time was up."""
        reason = failure.splitlines()[-1].removeprefix("E ").strip()
        names = {parts.case(name): name for name in self.project.topics[topic].cases}
        for path, (part,) in running.items():
            if part in names and time.monotonic() < self.deadline:
                check = Check("gpu", part, "failed", reason, case=names[part])
                yield Found(evidence_of(self.project.snippets[path], part, checks=[check]))

    def _messages(self, run: Run, function: str, task: Task) -> Iterator[Message]:
        """What one process reports. There is always an `Ended`."""
        if time.monotonic() >= self.deadline:
            yield Ended("the job ran out of time before this")
            return
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
            pool.Child(
                run.machine.server,
                f"{__package__}.session:{function}",
                task,
                folder=task.root,
                output=(log.fileno(), log.fileno()),
            ) as child,
        ):
            try:
                while message := child.receive(min(self.deadline - time.monotonic(), TIME_OUT_S)):
                    yield message
            except pool.Lost as fault:
                log.seek(0)
                yield Ended(f"{log.read()[-1500:]}\nits process {fault}".strip())


def _record(run: Run, topic: str, found: list[Found]) -> Record:
    snippets: dict[str, SnippetEvidence] = {}
    for path, evidence in chain(*(one.evidence.items() for one in found)):
        snippets[path] = joined(snippets[path], evidence) if path in snippets else evidence
    for evidence in snippets.values():
        evidence.checks.sort(key=lambda check: check.name)
    return Record(
        topic,
        run.environment,
        dict(sorted(snippets.items())),
        datetime.datetime.now(datetime.timezone.utc).date().isoformat(),
        next(filter(None, (one.ceilings for one in found)), None),
        [one.case for one in found if one.case],
    )


@contextlib.contextmanager
def _phase(name: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    print(f"{time.monotonic() - start:4.0f} s  {name}", flush=True)
