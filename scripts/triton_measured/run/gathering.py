"""In a process of its own: one level of checks on one topic, one after the other."""

import json
from pathlib import Path

import triton

from triton_measured.pool import report
from triton_measured.records import parts
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.records.schema import Level, SnippetEvidence
from triton_measured.run.mistakes import explained, require_timeable
from triton_measured.trace.tracer import quick_launches
from triton_measured.verify import checks, compile_checks
from triton_measured.verify.loading import Subject, load_module, load_subjects


def check_topic(
    root: Path, topic: str, level: Level, slow: bool
) -> tuple[str, dict[str, SnippetEvidence]]:
    """It reports the path of each snippet as it starts on it."""
    project, snippets = Project(root), {}
    try:
        for subject in load_subjects(project.topics[topic]):
            report(subject.source.path)
            if level == "interpreted":
                require_timeable(subject)
            snippets[subject.source.path] = _gather(subject, level, slow)
    except Exception as error:
        raise ProjectError(explained(error, project.snippets_folder)) from error
    return triton.__version__, snippets


def _gather(subject: Subject, level: Level, slow: bool) -> SnippetEvidence:
    if level == "compiled":
        thorough = not triton.__version__.startswith(TRITON_VERSIONS[0])
        found, output = [check.run() for check in compile_checks.plan(subject, thorough)], None
    else:
        first, output = checks.self_check(subject, level)
        planned = checks.plan(subject, "cuda" if level == "gpu" else "cpu")
        with quick_launches():  # the self-check has met the interpreter as a reader will
            found = [first, *(check.run() for check in planned)]
    recordings = {
        recording.name: recording.make(load_module(subject.source.file))
        if slow or not recording.slow
        else None
        for recording in subject.recordings
        if recording.level == level and triton.__version__.startswith(tuple(recording.triton))
    }
    made = (parts.CPU_CHECKS, parts.RECORDINGS)
    fingerprints = {k: v for k, v in subject.source.fingerprints.items() if k in made}
    # As they will be read back, with lists for tuples.
    return SnippetEvidence(
        fingerprints, found, output, recordings=json.loads(json.dumps(recordings))
    )
