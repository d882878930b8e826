"""How far the ratio of two unchanged contenders moves from one run to another."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from triton_measured.records import ratios, storage
from triton_measured.records.clocks import GPU, LOOP, Clock, clocks_of
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import TIMED_ENVIRONMENT
from triton_measured.records.results import Results
from triton_measured.records.schema import Bundle, Record, Timing

FORMAT_VERSION = 1
FEWEST_RATIOS = 100  # with fewer, there is no 99th percentile
STEP_PERCENT = 5  # a margin is a multiple of this

Rerun = tuple[Timing, Timing]  # one contender in one case, earlier and later


@dataclass(frozen=True)
class Spread:
    """By one clock: how many ratios were compared, and percentiles of how far they moved."""

    ratios: int
    p50: float
    p90: float
    p99: float

    @classmethod
    def of(cls, moves: Iterable[float]) -> "Spread":
        ordered = sorted(moves)
        ranks = (math.ceil(percent * len(ordered) / 100) for percent in (50, 90, 99))
        return cls(len(ordered), *(round(ordered[rank - 1], 4) for rank in ranks))

    @property
    def margin(self) -> float:
        """The round figure that covers nine ratios in ten. `Clock.margin` must equal it."""
        steps = math.ceil(round(100 * self.p90, 2) / STEP_PERCENT)
        return max(1, steps) * STEP_PERCENT / 100


@dataclass(frozen=True)
class Drift:
    earlier: str  # the last date of each set of runs
    later: str
    gpu: Spread
    loop: Spread

    def by(self, clock: Clock) -> Spread:
        return self.gpu if clock is GPU else self.loop


def path(project: Project) -> Path:
    return project.results_folder / "drift.json"


def load(project: Project) -> Drift:
    return storage.load_single(Drift, path(project), FORMAT_VERSION, "triton-measured drift")


def save(project: Project, drift: Drift) -> None:
    storage.save_single(drift, path(project), FORMAT_VERSION)


def measure(project: Project, earlier: Path) -> Drift:
    """Compare the timed records in results/ with those of a results folder or a bundle."""
    now = _timed_records(project, project.results_folder)
    runs = [
        (old, new, cases)
        for old in _timed_records(project, earlier)
        for new in now
        if old.topic == new.topic and (cases := list(_reruns(old, new)))
    ]
    pairs = [pair for *_, cases in runs for case in cases for pair in combinations(case, 2)]
    if len(pairs) < FEWEST_RATIOS:
        raise ProjectError(
            f"{earlier} and results/ have {len(pairs)} ratios of unchanged code from different"
            f" runs on {TIMED_ENVIRONMENT}, and the drift needs {FEWEST_RATIOS}"
        )
    return Drift(
        max(old.date or "" for old, _, _ in runs),
        max(new.date or "" for _, new, _ in runs),
        *(Spread.of(_move(*pair, clock) for pair in pairs) for clock in (GPU, LOOP)),
    )


def _timed_records(project: Project, source: Path) -> list[Record]:
    if source.is_dir():
        results = Results(project, source)
        if results.damaged:
            raise ProjectError("\n".join(results.damaged))
        records = results.records
    else:
        records = storage.load(Bundle, source).records
    return [record for record in records if record.environment.name == TIMED_ENVIRONMENT]


def _reruns(old: Record, new: Record) -> Iterator[list[Rerun]]:
    """For each case that was timed again by both clocks, the contenders that did not change."""
    if not _same_setting(old, new):
        return
    earlier = {(c.name, c.dtype, c.useful_bytes, c.flops): c for c in old.cases}
    for case in new.cases:
        before = earlier.get((case.name, case.dtype, case.useful_bytes, case.flops))
        if before and GPU in clocks_of([case]):
            then = before.rivals | {
                path: timing
                for path, timing in before.snippets.items()
                if path in case.snippets
                and len({run.snippets[path].fingerprints.get(case.part) for run in (old, new)}) == 1
            }
            found = [(then[n], t) for n, t in (case.rivals | case.snippets).items() if n in then]
            if any(first != second for first, second in found):
                yield found


def _same_setting(old: Record, new: Record) -> bool:
    """A rival is other code under another version of its library."""
    first, second = old.environment, new.environment
    shared = first.libraries.keys() & second.libraries.keys()
    return all(first.libraries[name] == second.libraries[name] for name in shared)


def _move(one: Rerun, other: Rerun, clock: Clock) -> float:
    before, after = (ratios.speedup(a, b, clock) for a, b in zip(one, other, strict=True))
    return ratios.distance(after / before)
