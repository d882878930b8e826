"""The records under results/, and which parts of them still describe the snippets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Literal

from triton_measured.records import parts, storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.merging import joined, only, with_run
from triton_measured.records.project import Project, SnippetFile
from triton_measured.records.release import CPU, REQUIRED, Scope
from triton_measured.records.schema import Record, Runs, SnippetEvidence


@dataclass(frozen=True)
class Problem:
    """Damaged and failed evidence stops every build; the other kinds stop only a release."""

    kind: Literal["damaged", "failed", "missing", "stale"]
    message: str

    @property
    def stops_every_build(self) -> bool:
        return self.kind in ("damaged", "failed")

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def own_folder(project: Project) -> Path:
    """Where a reader's measurements go. An installed copy of the project may not be written to."""
    return (Path.cwd() if project.is_bundled else project.root) / "my-results"


def recorded_fingerprint(snippet: SnippetFile, record: Record, part: str) -> str | None:
    evidence = record.snippets.get(snippet.path)
    return evidence.fingerprints.get(part) if evidence else None


def is_fresh(snippet: SnippetFile, record: Record, part: str) -> bool:
    return recorded_fingerprint(snippet, record, part) == snippet.fingerprints.get(part, "")


def lacking(snippet: SnippetFile, record: Record, part: str) -> list[str]:
    """What keeps a recorded part from counting as a measurement: its timing, or some rivals."""
    if part not in map(parts.case, snippet.declaration.cases):
        return []
    cases = [case for case in record.cases if case.part == part and snippet.path in case.snippets]
    return cases[0].missing_rivals if cases else ["a timing"]


class Results:
    def __init__(self, project: Project, folder: Path | None = None) -> None:
        self.project, self.folder = project, folder or project.results_folder
        self.runs: dict[tuple[str, str], list[Record]] = {}  # by (environment, topic)
        self.damaged: list[str] = []  # a message for each file that could not be used
        for path in sorted(self.folder.glob("*/*.json")):
            try:
                runs = storage.load(Runs, path).runs
            except ProjectError as error:
                self.damaged.append(str(error))
                continue
            key = path.parent.name, path.stem
            if strays := {(run.environment.name, run.topic) for run in runs} - {key}:
                environment, topic = min(strays)
                self.damaged.append(f"{path}: holds the record of {topic} on {environment}")
            else:
                self.runs[key] = runs

    @property
    def records(self) -> list[Record]:
        return [run for runs in self.runs.values() for run in runs]

    def path(self, environment: str, topic: str) -> Path:
        return self.folder / environment / f"{topic}.json"

    def add(self, record: Record) -> None:
        key = record.environment.name, record.topic
        self.runs[key] = with_run(self.runs.get(key, []), record, self.project.topics[record.topic])

    def save(self, record: Record) -> Path:
        self.add(record)
        key = record.environment.name, record.topic
        storage.save(Runs(self.runs[key]), self.path(*key))
        return self.path(*key)

    def run(self, snippet: SnippetFile, environment: str, part: str) -> Record | None:
        """The run that holds this part, fresh or not."""
        runs = reversed(self.runs.get((environment, snippet.topic), []))
        return next((run for run in runs if recorded_fingerprint(snippet, run, part)), None)

    def evidence(self, snippet: SnippetFile, environment: str) -> SnippetEvidence | None:
        """The parts that are fresh, from whichever run. None if the snippet never ran there."""
        fresh = [
            only(found, [part for part in found.fingerprints if is_fresh(snippet, run, part)])
            for run in self.runs.get((environment, snippet.topic), [])
            if (found := run.snippets.get(snippet.path))
        ]
        return reduce(joined, fresh) if fresh else None

    def shortfalls(self, environment: str) -> list[str]:
        """Why some of an environment's files have no timings, or lack some."""
        found = []
        for path, snippet in self.project.snippets.items():
            if evidence := self.evidence(snippet, environment):
                missed = [check for check in evidence.checks if check.outcome != "passed"]
                found += [f"{path}, {c.name}: {c.outcome}: {c.detail}" for c in missed]
                found += [] if evidence.fingerprints else [f"{path} changed since it was measured"]
        return found

    def problems(self) -> list[Problem]:
        """All that stands between the project and a release."""
        found = [Problem("damaged", message) for message in self.damaged]
        for record in self.records:
            name = f"results/{record.environment.name}/{record.topic}.json"
            found += [Problem("failed", f"{name}: {failure}") for failure in record.failures()]
        for path in self.project.undeclared_files():
            found.append(Problem("missing", f"snippets/{path}: no spec.py declares it"))
        for snippet in self.project.snippets.values():
            for environment, scope in REQUIRED.items():
                found += self._gaps(snippet, environment, scope)
        return found

    def _gaps(self, snippet: SnippetFile, environment: str, scope: Scope) -> Iterator[Problem]:
        name, wanted = f"snippets/{snippet.path}", scope.parts_of(snippet)
        runs = {part: self.run(snippet, environment, part) for part in wanted}
        missing = [part for part, run in runs.items() if run is None]
        stale = [part for part, run in runs.items() if run and not is_fresh(snippet, run, part)]
        for part, run in runs.items():
            if run and part not in stale and (absent := lacking(snippet, run, part)):
                missing.append(f"{part} without {' and '.join(absent)}")

        # Only a release measures a model again for the sake of its kernels.
        cure = "scripts/gpu-ci --release" if snippet.imports and scope != CPU else scope.cure

        def problem(kind: Literal["missing", "stale"], words: str, listed: list[str]) -> Problem:
            which = "" if listed == wanted else f" ({', '.join(listed)})"
            return Problem(kind, f"{name} {words} on {environment}{which}; run {cure}")

        if missing:
            yield problem("missing", "has no evidence", missing)
        if stale:
            yield problem("stale", "changed since its run", stale)
