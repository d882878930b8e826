"""Choosing which parts of the evidence a run has to measure."""

from collections.abc import Iterable, Mapping, Sequence

from triton_measured.records import parts
from triton_measured.records.fingerprints import differs_only_in_imports
from triton_measured.records.project import SnippetFile, Topic
from triton_measured.records.release import OWN_CARD, Scope
from triton_measured.records.results import Results, is_fresh, lacking, recorded_fingerprint

Parts = dict[str, list[str]]  # by snippet path
Work = dict[str, Parts]  # by topic


def everything(topics: Iterable[Topic], scope: Scope) -> Work:
    work = {t.name: {s.path: p for s in t.snippets if (p := scope.parts_of(s))} for t in topics}
    return {topic: wanted for topic, wanted in work.items() if wanted}


def outstanding(
    results: Results, environment: str, topics: Iterable[Topic], scope: Scope, models: bool = True
) -> Work:
    """What is missing or stale. Without `models`, a change to an imported kernel does not count."""

    def is_due(snippet: SnippetFile, part: str) -> bool:
        run = results.run(snippet, environment, part)
        if run is None:
            return True
        if is_fresh(snippet, run, part):  # a reader's card may well lack a rival, or the memory
            return scope != OWN_CARD and bool(lacking(snippet, run, part))
        recorded = recorded_fingerprint(snippet, run, part) or ""
        return models or not differs_only_in_imports(recorded, snippet.fingerprints[part])

    work = {}
    for topic in topics:
        due = {s.path: [p for p in scope.parts_of(s) if is_due(s, p)] for s in topic.snippets}
        # Whoever takes part in a case is timed in the same run, or they could not be compared.
        cases = {part for found in due.values() for part in found} & {*map(parts.case, topic.cases)}
        wanted = {
            s.path: [part for part in scope.parts_of(s) if part in cases or part in due[s.path]]
            for s in topic.snippets
        }
        if any(wanted.values()):
            work[topic.name] = {path: found for path, found in wanted.items() if found}
    return work


def without(wanted: Parts, gone: Mapping[str, Sequence[str]]) -> Parts:
    left = {
        path: [p for p in found if p not in gone.get(path, ())] for path, found in wanted.items()
    }
    return {path: found for path, found in left.items() if found}
