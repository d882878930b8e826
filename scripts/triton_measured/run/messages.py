"""What the job and its processes tell each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from triton_measured.records.project import SnippetFile
from triton_measured.records.release import Scope
from triton_measured.records.schema import Ceilings, SnippetEvidence, TimedCase
from triton_measured.run.work import Parts


@dataclass(frozen=True)
class Task:
    root: Path
    topic: str
    scope: Scope
    parts: Parts
    shard: slice = field(default_factory=lambda: slice(0, None, 1))  # its share of the checks


@dataclass(frozen=True)
class Started:
    """If the process ends before the next `Found`, these parts are what ended it."""

    parts: Parts


@dataclass(frozen=True)
class Found:
    evidence: dict[str, SnippetEvidence] = field(default_factory=dict)  # by snippet path
    case: TimedCase | None = None
    ceilings: Ceilings | None = None


@dataclass(frozen=True)
class Remark:
    """For whoever watches the job. No record keeps it."""

    text: str


@dataclass(frozen=True)
class Ended:
    """Every test has run, or else `failure` says why not."""

    failure: str = ""


Message = Started | Found | Remark | Ended


def evidence_of(snippet: SnippetFile, part: str, **fields: Any) -> dict[str, SnippetEvidence]:
    """What was found of one part, with the fingerprint of the code that ran."""
    return {snippet.path: SnippetEvidence({part: snippet.fingerprints[part]}, **fields)}
