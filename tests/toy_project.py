"""A two-topic project with invented records, for testing the evidence and the command."""

from dataclasses import dataclass, replace
from pathlib import Path

from triton_measured.evidence import storage
from triton_measured.evidence.project import Project
from triton_measured.evidence.release import (
    BRIEF_ENVIRONMENT,
    CPU_ENVIRONMENTS,
    GPU_ENVIRONMENTS,
    TIMED_ENVIRONMENT,
)
from triton_measured.evidence.results import REQUIRED_EXTRAS, record_path
from triton_measured.evidence.schema import (
    Bundle,
    Ceilings,
    Check,
    Environment,
    Record,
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

SIZES = [1, 1000]
ODD_SIZES = [3, 999]


def cases():
    return [{"n": n} for n in SIZES]


twice = Snippet("double.py", role="copy", cases=cases(), timed=["double-1m"])
thrice = Snippet("triple.py", role="step", cases=ODD_SIZES, companions=["triple.cu"])
"""

FILES = {
    "snippets/scale/spec.py": SCALE_SPEC,
    "snippets/scale/double.py": DOUBLE,
    "snippets/scale/triple.py": "def triple(x):\n    return 3 * x\n",
    "snippets/scale/triple.cu": "// The same in CUDA.\nfloat triple(float x) { return 3 * x; }\n",
    "snippets/pitfalls/masks/spec.py": 'bug = Snippet("no_mask.py", role="wrong")\n',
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


@dataclass(frozen=True)
class Toy:
    root: Path

    @classmethod
    def create(cls, root: Path) -> "Toy":
        """With fresh evidence for every snippet in every environment."""
        toy = cls(root)
        for name, text in FILES.items():
            toy.write(name, text)
        for environment in (*CPU_ENVIRONMENTS, *GPU_ENVIRONMENTS):
            for topic in toy.project.topics:
                toy.save(toy.measure(topic, environment))
        for environment in REQUIRED_EXTRAS.values():
            toy.save(toy.measure("scale", environment))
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
        gpu = "NVIDIA H100" if environment.startswith("h100-") else None
        check = Check("gpu" if gpu else "interpreted", "ragged", "passed")
        snippets = self.project.topics[topic].snippets
        if environment in REQUIRED_EXTRAS.values():
            snippets = tuple(snippet for snippet in snippets if snippet.role == "copy")
        record = Record(
            topic,
            Environment(environment, {"triton": environment.split("-")[-1] + ".0"}, gpu),
            {snippet.path: SnippetEvidence(snippet.fingerprint, [check]) for snippet in snippets},
        )
        is_timed = topic == "scale" and environment in (TIMED_ENVIRONMENT, BRIEF_ENVIRONMENT)
        return replace(record, ceilings=CEILINGS, cases=[CASE]) if is_timed else record

    def save(self, record: Record) -> Path:
        path = record_path(self.project, record.environment.name, record.topic)
        storage.save(record, path)
        return path

    def bundle(self, *records: Record, crashed: dict[str, str] | None = None) -> Path:
        path = self.root / "gpu-bundle.json"
        storage.save(Bundle(list(records), crashed or {}), path)
        return path

    def stored_results(self) -> dict[Path, bytes]:
        files = (self.root / "results").rglob("*")
        return {file: file.read_bytes() for file in files if file.is_file()}
