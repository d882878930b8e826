"""A two-topic project with invented records, for testing the evidence and the command."""

from dataclasses import dataclass, replace
from pathlib import Path

from triton_measured.records import parts, storage
from triton_measured.records.project import Project
from triton_measured.records.release import (
    BRIEF_ENVIRONMENT,
    FULL,
    MEMCHECK,
    REQUIRED,
    TIMED_ENVIRONMENT,
)
from triton_measured.records.schema import (
    Bundle,
    Ceilings,
    Check,
    Environment,
    Record,
    Runs,
    SnippetEvidence,
    TimedCase,
    Timing,
)

DOUBLE = '''\
"""Twice x: 2 × x."""

BLOCK = 1024  # elements a program


def double(x):
    """Return 2 * x."""
    label = (
        "a # inside a string\\n"
        f"and {x}"
    )
    return 2 * x, label
'''

SCALE_SPEC = """\
from triton_measured.spec import Snippet

from .timed import DOUBLE, TRIPLE

SIZES = [1, 1000]
ODD_SIZES = [3, 999]


def cases():
    return [{"n": n} for n in SIZES]


twice = Snippet("double.py", role="copy", cases=cases(), timed=DOUBLE)
thrice = Snippet("triple.py", role="step", cases=ODD_SIZES, companions=["triple.cu"], timed=TRIPLE)
"""

IMPORTS = "from triton_measured.spec import Experiment, Recording, Snippet, Timed\n"
FILES = {
    "snippets/scale/spec.py": SCALE_SPEC,
    "snippets/scale/double.py": DOUBLE,
    "snippets/scale/triple.py": "def triple(x):\n    return 3 * x\n",
    "snippets/scale/triple.cu": "// The same in CUDA.\nfloat triple(float x) { return 3 * x; }\n",
    "snippets/pitfalls/masks/spec.py": IMPORTS + 'bug = Snippet("no_mask.py", role="wrong")\n',
    "snippets/pitfalls/masks/no_mask.py": "print('reads past the end')\n",
}


def timing(time_us: float, loop_us: float | None = None) -> Timing:
    loop_us = loop_us or time_us + 5
    return Timing(time_us, time_us - 1, time_us + 1, loop_us, peak_mib=4.0, error=1e-8)


# 8 MB in 10 µs is 800 GB/s, or 0.8 of the ceiling. The fastest rival takes 12 µs.
CEILINGS = Ceilings(copy_gb_s=1000.0, gemm_tflop_s=500.0)
CASE = TimedCase(
    name="double-1m",
    label="1,000,000 × fp32",
    dtype="float32",
    bound="memory",
    useful_bytes=8_000_000,
    flops=1_000_000,
    noise=0.02,
    snippets={"scale/double.py": timing(10.0)},
    rivals={"PyTorch": timing(20.0), "torch.compile": timing(12.0)},
)
# The same on the GPU. From eager Python the kernel loses, and to the other rival.
COSTLY_LAUNCH = replace(
    CASE,
    snippets={"scale/double.py": timing(10.0, 50.0)},
    rivals={"PyTorch": timing(20.0, 25.0), "torch.compile": timing(12.0, 60.0)},
)


def with_failure(record: Record) -> Record:
    failure = Check("gpu", "ragged", "failed", "off by 0.5")
    snippets = {path: replace(found, checks=[failure]) for path, found in record.snippets.items()}
    return replace(record, snippets=snippets)


def stamped(project: Project, record: Record) -> Record:
    """With a fingerprint for each part that it holds: its own, or else today's."""
    snippets = {}
    for path, found in record.snippets.items():
        held = [part for part in found.fingerprints if part in parts.CHECKS]
        held += [case.part for case in record.cases if path in case.snippets]
        held += [parts.case(check.case) for check in found.checks if check.case]
        held += map(parts.experiment, found.experiments)
        held += [parts.FIRST_CALL] * bool(found.first_call_ms)
        held += [parts.RECORDINGS] * bool(found.recordings)
        now = project.snippets[path].fingerprints
        own = {
            part: value for part, value in found.fingerprints.items() if part != parts.FIRST_CALL
        }
        fingerprints = {part: own.get(part) or now.get(part, "undeclared") for part in held}
        snippets[path] = replace(found, fingerprints=fingerprints)
    return replace(record, snippets=snippets)


def _measure(project: Project, topic: str, folder: str) -> Record:
    scope = REQUIRED.get(folder, MEMCHECK if "memcheck" in folder else FULL)
    gpu = None if scope.kind == "cpu" else "NVIDIA H100"
    environment = Environment(scope.kind, {"triton": folder.split("-")[-1] + ".0"}, gpu)
    is_timed = topic == "scale" and scope.timing != "none"
    check = Check("gpu" if gpu else "interpreted", "ragged", "passed")
    if scope.checks is None:
        check = replace(check, case=CASE.name)
    snippets = {
        snippet.path: SnippetEvidence(
            {part: snippet.fingerprints[part] for part in wanted},
            [check],
            first_call_ms=100.0 if parts.FIRST_CALL in wanted else None,
        )
        for snippet in project.topics[topic].snippets
        if (wanted := scope.parts_of(snippet))
    }
    record = Record(topic, environment, snippets)
    return replace(record, ceilings=CEILINGS, cases=[CASE]) if is_timed else record


@dataclass(frozen=True)
class Toy:
    root: Path

    @classmethod
    def create(cls, root: Path) -> "Toy":
        """With fresh evidence for every snippet in every environment."""
        toy = cls(root)
        for name, text in FILES.items():
            toy.write(name, text)
        toy.declare_cases([CASE])
        project = toy.project
        for environment in REQUIRED:
            for topic in project.topics:
                if (record := _measure(project, topic, environment)).snippets:
                    toy._store(record)
        return toy

    @property
    def project(self) -> Project:
        return Project(self.root)

    def write(self, name: str, text: str) -> None:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def measure(self, topic: str = "scale", environment: str = TIMED_ENVIRONMENT) -> Record:
        """What a passing run of the files as they are now would record."""
        return _measure(self.project, topic, environment)

    def save(self, record: Record, folder: str = "results") -> Path:
        """As if the topic had declared all that the record holds, and it were the only run."""
        if (
            record.topic == "scale"
            and record.cases
            and record.environment.name == TIMED_ENVIRONMENT
        ):
            self.declare_cases(record.cases)
        project = self.project
        for path, evidence in record.snippets.items():
            self._declare(project, path, "Experiment", evidence.experiments, "experiments.py")
            self._declare(project, path, "Recording", evidence.recordings, "figures.py")
        return self._store(stamped(self.project, record), folder)

    def time(self, *cases) -> None:
        """With no timing on the newest Triton, which would now give other verdicts."""
        self.save(replace(self.measure(), cases=list(cases)))
        (self.root / "results" / BRIEF_ENVIRONMENT / "scale.json").unlink(missing_ok=True)

    def declare_cases(self, cases) -> None:
        def listed(path):
            ours = [c for c in cases if path in c.snippets and not c.benchmark]
            calls = (
                f"Timed({c.name!r}, {c.label!r}, sweep={c.sweep!r}, size={c.size})" for c in ours
            )
            return f"[{', '.join(calls)}]"

        lists = f"DOUBLE = {listed('scale/double.py')}\nTRIPLE = {listed('scale/triple.py')}\n"
        self.write("snippets/scale/timed.py", IMPORTS + lists)

    def _declare(self, project, path, kind, names, file) -> None:
        snippet = project.snippets[path]
        target = snippet.file.with_name(file)
        for name in names:
            text = target.read_text(encoding="utf-8") if target.exists() else IMPORTS
            line = f"_ = {kind}({snippet.file.name!r}, {name!r}, None)\n"
            target.write_text(text if line in text else text + line, encoding="utf-8")

    def _store(self, record: Record, folder: str = "results") -> Path:
        path = self.root / folder / record.environment.name / f"{record.topic}.json"
        storage.save(Runs([record]), path)
        return path

    def bundle(self, *records: Record, crashed: dict[str, str] | None = None) -> Path:
        path = self.root / "gpu-bundle.json"
        storage.save(Bundle(list(records), crashed or {}), path)
        return path

    def stored_results(self) -> dict[Path, bytes]:
        files = (self.root / "results").rglob("*")
        return {file: file.read_bytes() for file in files if file.is_file()}
