"""Makes results/own-kernels.json. Run it as a script, with PYTHONPATH=tests, to rewrite that."""

import json
import re
import shlex
import tempfile
from pathlib import Path

import forks
from triton_measured.pages.directives.own_kernels import RECORD
from triton_measured.records.project import Project
from triton_measured.records.storage import write_whole
from triton_measured.tritons import environment

PROJECT, TRITON = Project.locate(), "3.9"
LESSON = PROJECT.root / "docs/model/own-kernel.md"
FILES = PROJECT.root / "docs/model/entropy"

# These short files assume contiguous tensors, and some assume one size. They would fail for that,
# and not for the fault that they are there to show.
ABOUT_LAYOUTS = ("ignored_strides", "expanded_gradient")
OF_ONE_SIZE = (
    *("tf32_default", "hidden_tile", "partial_delta", "stale_slots", "tanh_overflow"),
    *("straddling_tile", "scale_across", "padding_wins"),
)

# Runs one case of a spec: the first is the harmless one, and the last shows the fault.
SCRIPT = """\
import torch
from triton_measured.inputs import Inputs
from triton_measured.records.project import Project
from triton_measured.testing import assert_matches
from triton_measured.verify.loading import load_subjects
from triton_measured.verify.trial import Trial

subjects = load_subjects(Project.locate().topics[{topic!r}])
(subject,) = [s for s in subjects if s.source.path == {path!r}]
spec, case = subject.spec, subject.spec.cases[{case}]
trial = Trial(spec.operation, case, Inputs(case.name, spec.dtypes[0], "cpu"), spec.differentiable)
"""
CALL = "trial.run(subject.launcher)"
MATCH = """\
functions = subject.launcher, spec.operation.reference
assert_matches(*functions, *trial.arguments, **case.options, vary={vary})
"""


def run(*words, interpret=False, version=TRITON, cwd=None):
    variables = environment(version, interpret) | {"CUDA_VISIBLE_DEVICES": ""}
    return forks.python(*words, env=variables, cwd=cwd)


def check(*words, cwd=None):
    code = "from triton_measured.cli import main; main()"
    return run("-c", code, "check", *words, cwd=cwd)


def printed(command, version=TRITON):
    """Of a traceback it keeps only the error, since the rest holds this machine's paths."""
    match shlex.split(command):
        case ["triton-measured", "check", *words]:
            done = check(*words, cwd=FILES)
        case ["TRITON_INTERPRET=1", "python", file]:
            done = run(file, interpret=True, version=version, cwd=FILES)
    return done.stdout + re.sub(r"Traceback.*\n(?: .*\n)+", "", done.stderr)


def commands():
    return re.findall(r'(?m)^::: printed "(.+)"$', LESSON.read_text(encoding="utf-8"))


def silently_wrong():
    return [
        snippet
        for snippet in PROJECT.snippets.values()
        if snippet.role == "wrong"
        and snippet.topic != "pitfalls-errors"
        and "right, but slow" not in snippet.text
    ]


def found_by_check(snippet, case):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "case.py")
        script.write_text(SCRIPT.format(topic=snippet.topic, path=snippet.path, case=case) + CALL)
        done = check(script, "--target", "sm_90", "--timeout", "600")
    assert "Traced" in done.stdout, done.stdout + done.stderr
    assert ": not checked:" not in done.stdout, done.stdout
    return ", ".join(dict.fromkeys(re.findall(r": fault: (\S+)", done.stdout))) or None


def found_by_assert_matches(snippet, like=None):
    """`like` is the wrong file whose settings to use, for a file that mends it."""
    name = (like or snippet).file.stem
    vary = (
        ["values"] + ["sizes"] * (name not in OF_ONE_SIZE) + ["layouts"] * (name in ABOUT_LAYOUTS)
    )
    code = SCRIPT.format(topic=snippet.topic, path=snippet.path, case=0) + MATCH.format(vary=vary)
    done = run("-c", code, interpret=True)
    if done.returncode == 0:
        return None
    complaint = re.search(r"AssertionError: \w+ fails (?:with |on )(.+)\.", done.stderr)
    assert complaint, done.stderr
    return complaint[1]


def catches(snippet):
    return {
        "check, harmless": found_by_check(snippet, 0),
        "check, revealing": found_by_check(snippet, -1),
        "assert_matches": found_by_assert_matches(snippet),
    }


def recorded():
    return json.loads((PROJECT.root / RECORD).read_bytes())


if __name__ == "__main__":
    record = {
        "triton": TRITON,
        "printed": {command: printed(command) for command in commands()},
        "catches": {snippet.file.stem: catches(snippet) for snippet in silently_wrong()},
    }
    write_whole(PROJECT.root / RECORD, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
    print(f"wrote {RECORD}")
