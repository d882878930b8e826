"""Bringing a GPU job's bundle into results/, which it never makes worse."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from triton_measured.records import parts, storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.merging import only, pruned
from triton_measured.records.project import Project
from triton_measured.records.release import REFERENCE_CARD, TRITON_VERSIONS
from triton_measured.records.results import Results, is_fresh, lacking
from triton_measured.records.schema import Bundle, Record


@dataclass
class Imported:
    written: list[Path] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def import_bundle(project: Project, path: Path) -> Imported:
    """Validate the whole bundle first, so that a bad one changes nothing."""
    bundle = storage.load(Bundle, path)
    for record in bundle.records:
        _require_wanted(project, record, path)

    results = Results(project)
    imported = Imported(left_out=[f"{what}: {why}" for what, why in bundle.crashed.items()])
    for record in bundle.records:
        sound, objections = sound_parts(results, record)
        imported.left_out += objections
        if sound.snippets and (file := results.save(sound)) not in imported.written:
            imported.written.append(file)
    return imported


def sound_parts(results: Results, record: Record) -> tuple[Record, list[str]]:
    """What of the record may join the results, and why the rest may not."""
    refused: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, evidence in record.snippets.items():
        for part in evidence.fingerprints:
            if objection := _objection(results, record, path, part):
                refused[path, objection].append(part)
    gone = {(path, part) for (path, _), names in refused.items() for part in names}
    objections = [f"{path} ({', '.join(names)}): {why}" for (path, why), names in refused.items()]
    if not any(evidence.fingerprints for evidence in record.snippets.values()):
        objections.append(f"{record.topic}: it has no checks")
    return pruned(record, lambda *part: part not in gone), objections


def _require_wanted(project: Project, record: Record, path: Path) -> None:
    machine = record.environment
    if record.topic not in project.topics:
        raise ProjectError(f"{path}: holds a topic {record.topic!r} that is not in snippets/")
    if machine.gpu is None:
        raise ProjectError(f"{path}: the record of {record.topic} is not from a GPU")
    if machine.card != REFERENCE_CARD or machine.triton not in TRITON_VERSIONS:
        raise ProjectError(
            f"{path}: ran on {machine.gpu} ({machine.card}) with Triton {machine.triton}, but the "
            f"pages show only {REFERENCE_CARD} with Triton {' or '.join(TRITON_VERSIONS)}. "
            "`triton-measured measure` shows any other beside them"
        )


def _objection(results: Results, record: Record, path: str, part: str) -> str | None:
    snippet = results.project.snippets.get(path)
    if snippet is None or not is_fresh(snippet, record, part):
        return "it is not the version that the job ran"
    checks = only(record.snippets[path], [part]).checks
    if failed := [check for check in checks if check.outcome == "failed"]:
        return "; ".join(f"{check.name}: {check.detail}" for check in failed)
    if part in parts.CHECKS and not any(check.level == "gpu" for check in checks):
        return "it has no checks on the GPU"

    old = results.run(snippet, record.environment.name, part)
    if old is None or not is_fresh(snippet, old, part):
        return None
    if (record.date or "") < (old.date or ""):
        return f"there is a run of {old.date}, and this one's date is {record.date or 'missing'}"
    before = only(old.snippets[path], [part]).checks
    if "passed" in {c.outcome for c in before} - {c.outcome for c in checks}:
        return "it has passed checks, and in this run it passed none"
    lost = {*lacking(snippet, record, part)} - {*lacking(snippet, old, part)}
    if lost and "a timing" not in lacking(snippet, old, part):
        return f"this run lacks {' and '.join(sorted(lost))}, which is recorded"
    return None
