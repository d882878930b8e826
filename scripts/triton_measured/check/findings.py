"""What the processes of a check tell each other, and what comes of it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Level = Literal["fault", "advice", "not checked"]

# Exit codes. A fault outranks a gap, and a gap is never a pass.
PASSED, FAULT, NOT_CHECKED = 0, 1, 2


class Place(NamedTuple):
    file: str
    line: int  # 0 for the file as a whole


@dataclass(frozen=True)
class Finding:
    level: Level
    kind: str
    place: Place
    message: str
    page: str  # relative to the root of the site


@dataclass(frozen=True)
class Load:
    """A load that the trace showed to run over neighbouring elements."""

    place: Place
    outer_line: int  # in the kernel itself, if `place` is in a function that it calls
    tensor: str
    itemsize: int
    run: int  # neighbours in a row, up to 16 bytes of them
    elements: int
    is_unmasked: bool

    @property
    def lines(self) -> set[int]:
        """Where its instructions may be credited: to its own line by Triton 3.6, or to the call."""
        return {self.place.line, self.outer_line}


@dataclass(frozen=True)
class Job:
    """A launch to compile. It stands for all that Triton would compile to the same code."""

    number: int
    kernel: str
    place: Place  # of the launch
    settings: str  # such as "BLOCK=128, num_warps=4"
    choice: str  # shared by the configurations that one autotuner chooses between
    pickled: bytes
    obstacles: tuple[str, ...]  # to vector loads, in words
    has_allocator: bool


class Question(NamedTuple):
    """The script wants the `Details` of a compiled kernel, and waits for them."""

    job: Job


class Details(NamedTuple):
    """By the names that Triton's compiled kernel gives them."""

    name: str
    n_regs: int
    n_spills: int
    metadata: dict[str, Any]
    asm: dict[str, Any]


@dataclass(frozen=True)
class Seen:
    """What the script has had of the pretend card so far."""

    tensors: bool = False  # it put some there
    model: bool = False  # it asked which card it is, so on another its launches might differ
    benchmark: bool = False


@dataclass(frozen=True)
class Ran:
    """How a launch went in the interpreter."""

    job: int | None  # None if it could not be packed up
    traced: Literal["in full", "in part", "no"]
    loads: tuple[Load, ...] = ()
    failure: Finding | None = None  # to report, unless the compiler gives a better reason


@dataclass(frozen=True)
class Built:
    """How a job went in the compiler, for one card."""

    refusal: Finding | None = None
    is_skippable: bool = False  # whether an autotuner would pass over that refusal
    warps: int = 0
    shared_bytes: int = 0
    spilled_bytes: int = 0
    needs_allocator: bool = False
    load_widths: dict[int | None, int] = field(default_factory=dict)  # the widest, by line


@dataclass
class Summary:
    findings: list[Finding] = field(default_factory=list)
    allowed: list[Finding] = field(default_factory=list)  # by a comment on their line
    launches: int = 0
    traced: int = 0
    sampled: int = 0  # too large, so that only some of their programs were traced
    complete: int = 0  # traced in full, and compiled
    versions: int = 0  # distinct kernels and settings
    compiled: int = 0
    targets: list[str] = field(default_factory=list)
    pretended: list[str] = field(default_factory=list)  # the cards that the script saw
    has_benchmark: bool = False

    @property
    def exit_code(self) -> int:
        levels = {finding.level for finding in self.findings}
        return FAULT if "fault" in levels else NOT_CHECKED if "not checked" in levels else PASSED
