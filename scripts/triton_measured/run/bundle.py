"""The project's own GPU job: the evidence that a release needs, written to a bundle."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triton_measured.records import storage
from triton_measured.records.bundles import sound_parts
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project, Topic
from triton_measured.records.release import MEMCHECK, Scope
from triton_measured.records.results import Results
from triton_measured.records.schema import Bundle, Record
from triton_measured.run import memcheck, work
from triton_measured.run.job import Job, Machine, Run


@dataclass(frozen=True)
class Request:
    scopes: Mapping[str | None, Sequence[Scope]]  # by Triton version; None is the installed one
    topics: Sequence[str] = ()  # or all
    fresh_too: bool = False
    models: bool = False  # also those that changed only in the kernels that they import
    resume: bool = False  # keep what the bundle holds, and do not repeat it
    seconds: float = math.inf
    card: str | None = None  # refuse any other


def write_bundle(project: Project, request: Request, output: Path) -> Bundle:
    """It is rewritten after each record, and lists what has none yet."""
    deadline = time.monotonic() + request.seconds
    topics = project.select_topics(request.topics)
    storage.require_replaceable(Bundle, output)
    is_resumed = request.resume and output.is_file() and output.stat().st_size > 0
    records = storage.load(Bundle, output).records if is_resumed else []
    runs, workers, records = _plan(project, request, topics, records)
    left = {(run.environment.name, topic): run.work[topic] for run in runs for topic in run.work}
    reasons = dict.fromkeys(left, "the job stopped before this")

    def bundle() -> Bundle:
        return Bundle(records, {f"{key[1]} on {key[0]}": reasons[key] for key in left if left[key]})

    def keep(record: Record) -> None:
        if record.snippets:
            key = record.environment.name, record.topic
            made = {path: [*evidence.fingerprints] for path, evidence in record.snippets.items()}
            left[key] = work.without(left[key], made)
            records.append(record)
        for case in record.cases:
            if case.missing_rivals:
                print(f"{case.name} ran without {' and '.join(case.missing_rivals)}", flush=True)
        storage.save(bundle(), output)

    def lose(run: Run, topic: str, why: str) -> None:
        reasons[run.environment.name, topic] = why
        print(f"{topic} on {run.environment.name}: {why}", flush=True)

    storage.save(bundle(), output)
    Job(project, workers, keep, lose, deadline).run(runs)
    storage.save(bundle(), output)
    return bundle()


def _plan(
    project: Project, request: Request, topics: list[Topic], earlier: list[Record]
) -> tuple[list[Run], int, list[Record]]:
    """The runs, how many processes they may use, and what is still good of the earlier records."""
    known = Results(project)
    if request.fresh_too:
        known.runs.clear()
    known_topics = [record for record in earlier if record.topic in project.topics]
    earlier = [kept for r in known_topics if (kept := sound_parts(known, r)[0]).snippets]
    for record in earlier:
        known.add(record)

    sanitizer = {}
    if any(MEMCHECK in scopes for scopes in request.scopes.values()):
        sanitizer["compute-sanitizer"] = memcheck.sanitizer_version()
    # All start before any is asked, so that they import side by side.
    machines = {version: Machine(version) for version in request.scopes}
    runs = []
    for version, machine in machines.items():
        described, workers = machine.describe()
        if request.card not in (None, described.card):
            raise ProjectError(
                f"the pages show only {request.card}, and this is {described.gpu}; "
                "`triton-measured measure` times it beside that"
            )
        for scope in request.scopes[version]:
            libraries = described.libraries | (sanitizer if scope == MEMCHECK else {})
            environment = replace(described, kind=scope.kind, libraries=libraries)
            due = work.outstanding(known, environment.name, topics, scope, request.models)
            print(f"{environment.name}: {', '.join(due) or 'nothing to run'}", flush=True)
            runs.append(Run(machine, environment, scope, due))
    return runs, workers, earlier
