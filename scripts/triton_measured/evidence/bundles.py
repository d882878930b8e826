"""Bringing a GPU job's bundle into results/."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from triton_measured.evidence import storage
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.extras import covered, extra_of
from triton_measured.evidence.project import Project, Topic
from triton_measured.evidence.results import Results, is_fresh, record_path
from triton_measured.evidence.schema import Bundle, Record, SnippetEvidence, card_slug


@dataclass
class Imported:
    written: list[Path] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def import_bundle(project: Project, path: Path) -> Imported:
    """Validate the whole bundle first, so that a bad one changes nothing."""
    bundle = storage.load(Bundle, path)
    for record in bundle.records:
        if record.topic not in project.topics:
            raise ProjectError(f"{path}: holds a topic {record.topic!r} that is not in snippets/")
        if record.environment.gpu is None or record.environment.name.startswith("cpu-"):
            raise ProjectError(f"{path}: the record of {record.topic} is not from a GPU")

    stored = Results(project).records
    imported = Imported(left_out=[f"{topic}: {why}" for topic, why in bundle.crashed.items()])
    for record in bundle.records:
        key = record.environment.name, record.topic
        if objections := _objections(record, project.topics[record.topic], stored.get(key)):
            imported.left_out += [f"{record.topic}: {objection}" for objection in objections]
        else:
            target = record_path(project, *key)
            storage.save(record, target)
            stored[key] = record
            imported.written.append(target)
    return imported


def _objections(record: Record, topic: Topic, old: Record | None) -> list[str]:
    if faults := record.failures() or list(_faults(record, topic)):
        return faults
    name = record.environment.name
    return [f"results/{name} {loss}" for loss in _losses(old, record, topic)] if old else []


def _faults(record: Record, topic: Topic) -> Iterator[str]:
    """Why a record is no evidence for this checkout, whatever it would replace."""
    name, triton = record.environment.name, record.environment.libraries["triton"]
    if not name.endswith("-triton-" + ".".join(triton.split(".")[:2])):
        yield f"it is named {name}, but ran on Triton {triton}"
    if not record.snippets:
        yield "it has no checks"
    extra = extra_of(name)
    required = covered(topic, extra) if extra else topic.snippets
    for snippet in topic.snippets:
        evidence = record.snippets.get(snippet.path)
        if evidence is None and snippet not in required:
            continue
        if evidence is None or not is_fresh(snippet, evidence):
            yield f"{snippet.path} is not the version that the job ran"
        elif not any(check.level == "gpu" for check in evidence.checks):
            yield f"{snippet.path} has no checks on the GPU"


def _losses(old: Record, new: Record, topic: Topic) -> Iterator[str]:
    """What would be lost. A snippet that has changed, or whose spec has, has nothing to lose."""
    if (new.date or "") < (old.date or ""):
        yield f"has a run of {old.date}, and this one's date is {new.date or 'missing'}"
    if card_slug(old.environment.gpu or "") != card_slug(new.environment.gpu or ""):
        yield f"has a run on {old.environment.gpu}, and this one is on {new.environment.gpu}"
    lacking: set[str] = set()
    for snippet in topic.snippets:
        path = snippet.path
        if path in old.snippets and is_fresh(snippet, old.snippets[path]):
            if _has_passed(old.snippets[path]) and not _has_passed(new.snippets.get(path)):
                yield f"has checks that {path} passed, and this run has none"
            lacking |= _lacking_timings(old, new, path)
    if lacking:
        yield f"has fresh timings that this run lacks: {', '.join(sorted(lacking))}"


def _has_passed(evidence: SnippetEvidence | None) -> bool:
    return evidence is not None and any(check.outcome == "passed" for check in evidence.checks)


def _lacking_timings(old: Record, new: Record, path: str) -> set[str]:
    """The snippet's experiments, cases and rivals that only the old record has."""
    kept = new.snippets[path].experiments if path in new.snippets else {}
    lacking = {name for name in old.snippets[path].experiments if not kept.get(name)}
    cases = {case.name: case for case in new.cases if path in case.snippets}
    for case in old.cases:
        if path in case.snippets and case.name in cases:
            lacking |= {*cases[case.name].missing_rivals} - {*case.missing_rivals}
        elif path in case.snippets:
            lacking.add(case.name)
    return lacking
