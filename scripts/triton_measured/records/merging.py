"""Taking records apart, so that a new run replaces only the parts that it measured."""

from collections.abc import Callable, Collection
from dataclasses import replace

from triton_measured.records import parts
from triton_measured.records.project import Topic
from triton_measured.records.schema import Record, SnippetEvidence


def only(evidence: SnippetEvidence, kept: Collection[str]) -> SnippetEvidence:
    has_checks = any(part in kept for part in parts.CHECKS)
    return SnippetEvidence(
        {part: value for part, value in evidence.fingerprints.items() if part in kept},
        [c for c in evidence.checks if (parts.case(c.case) in kept if c.case else has_checks)],
        evidence.output if has_checks else None,
        evidence.first_call_ms if parts.FIRST_CALL in kept else None,
        {name: r for name, r in evidence.experiments.items() if parts.experiment(name) in kept},
        evidence.recordings if parts.RECORDINGS in kept else {},
    )


def joined(first: SnippetEvidence, second: SnippetEvidence) -> SnippetEvidence:
    return SnippetEvidence(
        first.fingerprints | second.fingerprints,
        first.checks + second.checks,
        first.output if second.output is None else second.output,
        second.first_call_ms or first.first_call_ms,
        first.experiments | second.experiments,
        first.recordings | second.recordings,
    )


def pruned(record: Record, keep: Callable[[str, str], bool]) -> Record:
    """With those parts for which `keep(snippet's path, part)` holds."""
    snippets = {
        path: only(evidence, kept)
        for path, evidence in record.snippets.items()
        if (kept := [part for part in evidence.fingerprints if keep(path, part)])
    }
    cases = [
        replace(case, snippets=timings)
        for case in record.cases
        if (timings := {p: t for p, t in case.snippets.items() if keep(p, case.part)})
    ]
    return replace(record, snippets=snippets, cases=cases)


def with_run(runs: list[Record], new: Record, topic: Topic) -> list[Record]:
    """The earlier runs lose what the new one replaces, and what the topic no longer declares."""
    declared = {(snippet.path, part) for snippet in topic.snippets for part in snippet.fingerprints}
    left = declared - {
        (path, p) for path, found in new.snippets.items() for p in found.fingerprints
    }
    earlier = [pruned(run, lambda *part: part in left) for run in runs]
    return [run for run in [*earlier, new] if run.snippets]
