"""`triton-measured record`: the evidence that needs no GPU, on each supported Triton."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from triton_measured.records.merging import joined
from triton_measured.records.project import Project, Topic
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.records.results import Results
from triton_measured.records.schema import Environment, Record
from triton_measured.run.levels import run_level


def cpu_record(project: Project, topic: Topic, version: str | None, slow: bool = True) -> Record:
    exact, interpreted = run_level(project, topic, "interpreted", version, slow)
    _, compiled = run_level(project, topic, "compiled", version, slow)
    snippets = {path: joined(evidence, compiled[path]) for path, evidence in interpreted.items()}
    return Record(topic.name, Environment("cpu", {"triton": exact}), snippets)


def _distinct_failures(made: Record) -> list[str]:
    """One slip in a kernel fails every check alike, so each complaint is given once."""
    alike = defaultdict(list)
    for path, evidence in made.snippets.items():
        for check in evidence.checks:
            if check.outcome == "failed":
                alike[path, check.detail].append(check)
    lines = []
    for (path, detail), (first, *others) in alike.items():
        more = f" and {len(others)} more check{'s' * (len(others) > 1)}" if others else ""
        lines.append(f"{path}: {first.name} ({first.level}){more}: {detail}")
    return lines


def record(project: Project, topics: list[Topic]) -> int:
    """Rewrite the topics' CPU records. A record with a failed check is reported, not written."""
    failed, results = False, Results(project)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = product(topics, TRITON_VERSIONS)
        for made in pool.map(lambda job: cpu_record(project, *job), jobs):
            if failures := _distinct_failures(made):
                failed = True
                print(f"{made.topic} failed on {made.environment.name}:", *failures, sep="\n  ")
            else:
                print(f"wrote {results.save(made).relative_to(project.root)}")
    return int(failed)
