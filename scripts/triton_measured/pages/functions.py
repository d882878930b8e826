"""The functions that expressions may call: the public methods of `Functions`."""

from dataclasses import asdict

from triton_measured.pages import readings
from triton_measured.pages.excerpts import find_source
from triton_measured.pages.measurements import Measured, Measurements, Withheld
from triton_measured.pages.readings import Reading
from triton_measured.pages.version_changes import reversal
from triton_measured.records import drift, ratios
from triton_measured.records.clocks import GPU, LOOP, Clock, clocks_of
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import TIMED_ENVIRONMENT
from triton_measured.records.schema import Ceilings, Timing
from triton_measured.records.source import code_lines


class Functions:
    """One instance serves one expression, and keeps its timings within one topic."""

    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._project = measurements.project
        self._topic: str | None = None
        self.reversals: list[str] = []  # of the speed-ups and verdicts that it gave

    def time(self, case: str, who: str) -> Reading:
        return Reading(float(self._timed(case, who)[1].time_us), self._clock(case))

    def loop(self, case: str, who: str) -> Reading:
        return Reading(float(self._timed(case, who, LOOP)[1].loop_us), LOOP)

    def gbs(self, case: str, who: str) -> Reading:
        measured, timing = self._timed(case, who)
        return self._rate(case, ratios.gb_per_s(measured.case, timing.time_us))

    def tflops(self, case: str, who: str) -> Reading:
        measured, timing = self._timed(case, who)
        return self._rate(case, ratios.tflop_per_s(measured.case, timing.time_us))

    def share(self, case: str, who: str) -> Reading:
        measured, timing = self._timed(case, who)
        return self._rate(case, measured.share(timing))

    def error(self, case: str, who: str) -> float:
        return float(self._measurements.timing(case, who)[1].error)

    def peak(self, case: str, who: str) -> float:
        return float(self._measurements.timing(case, who)[1].peak_mib)

    def config(self, case: str, who: str) -> str:
        return self._measurements.timing(case, who)[1].config

    def speedup(self, case: str, who: str, over: str = "best") -> Reading:
        return self._speedup(case, who, over, GPU)

    def wins(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, GPU) == "win"

    def ties(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, GPU) == "tie"

    def loses(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, GPU) == "loss"

    def fastest(self, case: str) -> str:
        return self._measurements.case(case).fastest_rival(GPU)

    def noise(self, case: str) -> float:
        measured = self._measurements.case(case)
        self._stay_in(measured.record.topic)
        return float(measured.case.noise)

    def loop_speedup(self, case: str, who: str, over: str = "best") -> Reading:
        return self._speedup(case, who, over, LOOP)

    def loop_wins(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, LOOP) == "win"

    def loop_ties(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, LOOP) == "tie"

    def loop_loses(self, case: str, who: str, over: str = "best") -> bool:
        return self._verdict(case, who, over, LOOP) == "loss"

    def loop_fastest(self, case: str) -> str:
        return self._measurements.case(case).fastest_rival(LOOP)

    def faster(self, first: Reading | float, second: Reading | float) -> bool:
        return readings.verdict(first, second) == "win"

    def slower(self, first: Reading | float, second: Reading | float) -> bool:
        return readings.verdict(first, second) == "loss"

    def level(self, first: Reading | float, second: Reading | float) -> bool:
        return readings.verdict(first, second) == "tie"

    def about(self, first: Reading | float, second: Reading | float) -> bool:
        return readings.verdict(first, second, margins=2) == "tie"

    def margin(self) -> float:
        return GPU.margin

    def loop_margin(self) -> float:
        return LOOP.margin

    def drift(self, figure: str) -> float:
        return self._drift(figure, GPU)

    def loop_drift(self, figure: str) -> float:
        return self._drift(figure, LOOP)

    def label(self, case: str) -> str:
        return self._measurements.case(case).case.label

    def useful_bytes(self, case: str) -> int:
        return self._measurements.case(case).case.useful_bytes

    def flops(self, case: str) -> int:
        return self._measurements.case(case).case.flops

    def copy_gbs(self, topic: str) -> Reading:
        return Reading(float(self._ceilings(topic).copy_gb_s), is_rate=True)

    def gemm_tflops(self, topic: str) -> Reading:
        return Reading(float(self._ceilings(topic).gemm_tflop_s), is_rate=True)

    def first_call(self, snippet: str) -> Reading:
        found = self._project.find_snippet(snippet)
        self._stay_in(found.topic)
        return Reading(self._measurements.first_call_ms(found), LOOP)

    def lines(self, snippet: str, name: str = "") -> int:
        source = find_source(self._project, snippet)
        numbers = source.select(name) if name else source.without_docstring()
        if source.path.endswith(".py"):
            return len({n + 1 for n in numbers} & code_lines(source.text, source.path))
        texts = (source.lines[n].strip() for n in numbers)
        return sum(bool(text) and not text.startswith("//") for text in texts)

    def checks(self, snippet: str) -> int:
        found = self._project.find_snippet(snippet)
        checks = self._measurements.evidence(found, TIMED_ENVIRONMENT).checks
        return sum(check.level == "gpu" and check.outcome == "passed" for check in checks)

    def gpu(self) -> str:
        for record in self._measurements.results.records:
            if record.environment.name == TIMED_ENVIRONMENT and record.environment.gpu:
                return record.environment.gpu
        raise Withheld("This project", stale=False)

    def min(self, first: float, *others: float) -> float:
        return min((first, *others))

    def max(self, first: float, *others: float) -> float:
        return max((first, *others))

    def abs(self, value: float) -> float:
        return abs(value)

    def _timed(self, case: str, who: str, clock: Clock = GPU) -> tuple[Measured, Timing]:
        measured, timing = self._measurements.timing(case, who, clock)
        self._stay_in(measured.record.topic)
        return measured, timing

    def _clock(self, case: str, asked: Clock = GPU) -> Clock:
        """A whole model has only the wall clock, whichever is asked for."""
        clocks = clocks_of([self._measurements.case(case).case])
        return asked if asked in clocks else clocks[0]

    def _rate(self, case: str, value: float, clock: Clock = GPU) -> Reading:
        return Reading(value, self._clock(case, clock), is_rate=True)

    def _speedup(self, case: str, who: str, over: str, clock: Clock) -> Reading:
        ours, other = (self._timed(case, name, clock)[1] for name in (who, over))
        if words := reversal(self._measurements.case(case), ours, clock, over):
            self.reversals.append(words)
        return self._rate(case, ratios.speedup(ours, other, clock), clock)

    def _verdict(self, case: str, who: str, over: str, clock: Clock) -> ratios.Verdict:
        return readings.verdict(self._speedup(case, who, over, clock), 1)

    def _drift(self, figure: str, clock: Clock) -> float:
        figures: dict[str, float] = asdict(drift.load(self._project).by(clock))
        if figure not in figures:
            raise ProjectError(f"the drift has no {figure!r}; it has: {', '.join(figures)}")
        return figures[figure]

    def _ceilings(self, topic: str) -> Ceilings:
        self._stay_in(topic)
        ceilings = self._measurements.run(topic).ceilings
        assert ceilings is not None  # `run` returns only runs that included timing
        return ceilings

    def _stay_in(self, topic: str) -> None:
        if self._topic not in (None, topic):
            raise ProjectError(f"mixes timings of two topics, {self._topic} and {topic}")
        self._topic = topic
