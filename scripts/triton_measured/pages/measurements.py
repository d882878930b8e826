"""The one way from a page to the records. Whatever it returns is fresh."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from triton_measured.evidence import ratios
from triton_measured.evidence.clocks import GPU, Clock
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.project import Project, SnippetFile
from triton_measured.evidence.results import (
    TIMED_ENVIRONMENT,
    TRITON_VERSIONS,
    Results,
    is_fresh,
    own_folder,
)
from triton_measured.evidence.schema import (
    Ceilings,
    Record,
    Row,
    SnippetEvidence,
    TimedCase,
    Timing,
)


class Withheld(Exception):
    """The evidence is stale or missing. The message tells the reader so, in one sentence."""

    def __init__(self, subject: str, *, stale: bool) -> None:
        self.is_stale = stale
        self.state = "changed since it was measured" if stale else "not measured yet"
        predicate = self.state if stale else "has not been measured yet"
        super().__init__(f"{subject} {predicate}.")


@dataclass(frozen=True)
class Measured:
    """A timed case, with the run that it belongs to."""

    case: TimedCase
    record: Record

    @property
    def ceilings(self) -> Ceilings:
        assert self.record.ceilings is not None  # a record with cases always has them
        return self.record.ceilings

    @property
    def ceiling(self) -> float:
        memory_bound = self.case.bound == "memory"
        return self.ceilings.copy_gb_s if memory_bound else self.ceilings.gemm_tflop_s

    @property
    def ceiling_name(self) -> str:
        return "a device copy" if self.case.bound == "memory" else "a large bf16 product"

    @property
    def unit(self) -> str:
        return "GB/s" if self.case.bound == "memory" else "TFLOP/s"

    def rate(self, timing: Timing) -> float:
        convert = ratios.gb_per_s if self.case.bound == "memory" else ratios.tflop_per_s
        return convert(self.case, timing.time_us)

    def share(self, timing: Timing) -> float:
        return ratios.share_of_ceiling(self.case, timing, self.ceilings)

    def fastest_rival(self, clock: Clock = GPU) -> str:
        if not self.case.rivals:
            raise ProjectError(f"{self.case.name} has no rivals")
        return ratios.fastest_rival(self.case, clock)


class Measurements:
    """Shared by all pages of one build. Make a new one to see later edits."""

    environment = TIMED_ENVIRONMENT  # the only one whose timings it returns

    def __init__(self, project: Project, release: bool = False) -> None:
        self.project = project
        self.results = Results(project)
        # A reader's own measurements are for local builds only.
        self.own_cards = [] if release else _own_cards(project)

    def require_sound_records(self) -> None:
        if fatal := [str(p) for p in self.results.problems() if p.stops_every_build]:
            raise ProjectError("\n".join(fatal))

    def evidence(self, snippet: SnippetFile, environment: str) -> SnippetEvidence:
        evidence = self.results.evidence(snippet, environment)
        if evidence is None or not is_fresh(snippet, evidence):
            raise Withheld(snippet.path, stale=evidence is not None)
        return evidence

    def recording(self, snippet: SnippetFile, name: str, triton: str = TRITON_VERSIONS[-1]) -> Any:
        """What a `Recording` in the snippet's spec made, on the CPU."""
        evidence = self.evidence(snippet, f"cpu-triton-{triton}")
        if snippet.declaration.recordings and evidence.text_digest is None:
            raise Withheld(snippet.path, stale=False)
        if name not in evidence.recordings:
            known = ", ".join(evidence.recordings) or "none"
            raise ProjectError(f"{snippet.path} has no recording {name!r}; it has: {known}")
        return evidence.recordings[name]

    def experiment(self, snippet: SnippetFile, name: str) -> list[Row]:
        """The table that one of the snippet's `experiments` measured, on the GPU."""
        experiments = self.timed_evidence(snippet).experiments
        if name not in experiments:
            known = ", ".join(experiments) or "none"
            raise ProjectError(f"{snippet.path} has no experiment {name!r}; it has: {known}")
        return experiments[name]

    def timed_evidence(self, snippet: SnippetFile) -> SnippetEvidence:
        evidence = self.evidence(snippet, self.environment)
        if snippet.declaration.is_timed and self._timed_records[snippet.topic].ceilings is None:
            raise Withheld(snippet.path, stale=False)  # checked there, but not timed
        return evidence

    def run(self, topic: str) -> Record:
        """The topic's timed run. It holds for as long as any of the topic's snippets does."""
        snippets = self.project.select_topics([topic])[0].snippets
        self._require_any([snippet for snippet in snippets if snippet.declaration.is_timed], topic)
        return self._timed_records[topic]

    def cases(self, topic: str) -> list[Measured]:
        """Every recorded case of a topic. Ask `case` or `timing` before showing a number."""
        record = self.run(topic)
        return [Measured(case, record) for case in record.cases]

    def case(self, name: str) -> Measured:
        """A case is part of its snippets' fingerprints, so one fresh snippet vouches for it."""
        if name not in self._cases:
            if self.gaps(list(self.project.snippets.values())):
                raise Withheld(f"The case {name}", stale=False)
            known = ", ".join(self._cases)
            raise self.missing(f"The case {name}", f"no timed case {name!r}; there are: {known}")
        measured = self._cases[name]
        self._require_any(self.contenders(measured), f"The case {name}")
        return measured

    def named_cases(self, names: Sequence[str]) -> dict[str, Measured]:
        return {name: self.case(name) for name in names}

    def missing(self, subject: str, mistake: str) -> Exception:
        """What to raise for something that a fresh record lacks."""
        return ProjectError(mistake)

    def contenders(self, measured: Measured) -> list[SnippetFile]:
        """The snippets timed in a case that still exist, in the order of their spec."""
        return [s for path, s in self.project.snippets.items() if path in measured.case.snippets]

    def snippet_timing(self, measured: Measured, snippet: SnippetFile) -> Timing:
        self.timed_evidence(snippet)
        if snippet.path not in measured.case.snippets:
            raise self.missing(snippet.path, f"{snippet.path} is not timed in {measured.case.name}")
        return measured.case.snippets[snippet.path]

    def timing(self, case: str, who: str, clock: Clock = GPU) -> tuple[Measured, Timing]:
        """`who` is a snippet, a rival, or "best" for the fastest rival by that clock."""
        try:
            snippet = self.project.find_snippet(who)
        except ProjectError as no_snippet:
            measured = self.case(case)
            rivals = measured.case.rivals
            rival = measured.fastest_rival(clock) if who == "best" else who
            if rival in measured.case.missing_rivals:
                raise Withheld(rival, stale=False) from None
            if rival not in rivals:
                raise ProjectError(f"{no_snippet}; the rivals are {list(rivals)}") from None
            return measured, rivals[rival]
        self.timed_evidence(snippet)
        measured = self.case(case)
        return measured, self.snippet_timing(measured, snippet)

    def gaps(self, snippets: list[SnippetFile]) -> list[Withheld]:
        """One entry for each of these snippets that is to be timed and has no fresh timing."""
        found = []
        for snippet in snippets:
            try:
                if snippet.declaration.is_timed:
                    self.timed_evidence(snippet)
            except Withheld as withheld:
                found.append(withheld)
        return found

    def _require_any(self, snippets: list[SnippetFile], subject: str) -> None:
        timed = [snippet for snippet in snippets if snippet.declaration.is_timed]
        if not timed:
            raise ProjectError(f"{subject} has no timed snippet")
        gaps = self.gaps(timed)
        if len(gaps) == len(timed):
            raise gaps[-1]

    @cached_property
    def _timed_records(self) -> dict[str, Record]:
        records = self.results.records.items()
        return {topic: record for (name, topic), record in records if name == self.environment}

    @cached_property
    def _cases(self) -> dict[str, Measured]:
        records = self._timed_records.values()
        return {case.name: Measured(case, record) for record in records for case in record.cases}


class OwnCard(Measurements):
    """What a reader measured on one card with one Triton. Any case or file may be missing."""

    def __init__(self, results: Results, environment: str) -> None:
        self.project, self.results, self.environment = results.project, results, environment
        self.own_cards = []

    @property
    def name(self) -> str:
        machine = next(iter(self._timed_records.values())).environment
        return f"{machine.gpu}, Triton {machine.libraries['triton']}"

    def timed_evidence(self, snippet: SnippetFile) -> SnippetEvidence:
        evidence = super().timed_evidence(snippet)
        if not any(snippet.path in c.snippets for c in self._timed_records[snippet.topic].cases):
            raise Withheld(snippet.path, stale=False)
        return evidence

    def named_cases(self, names: Sequence[str]) -> dict[str, Measured]:
        return super().named_cases([name for name in names if name in self._cases])

    def missing(self, subject: str, mistake: str) -> Exception:
        return Withheld(subject, stale=False)


def _own_cards(project: Project) -> list[OwnCard]:
    results = Results(project, own_folder(project))
    if results.damaged:
        raise ProjectError("\n".join([*results.damaged, "Delete it, or measure its topic again."]))
    return [OwnCard(results, name) for name in sorted({name for name, _ in results.records})]
