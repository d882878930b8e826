"""Runs each file that is silently wrong. Its spec's first case is harmless, and its last reveals.

wrong_cases.py harmless|revealing: only call the launchers, for `check` to watch.
wrong_cases.py wrong|mended: print what `assert_matches` says of each file, or of its mended twin.
"""

import json
import re
import sys

from triton_measured.inputs import Inputs
from triton_measured.records.project import Project
from triton_measured.testing import assert_matches
from triton_measured.verify.loading import load_subjects
from triton_measured.verify.trial import Trial

# These short files assume contiguous tensors, and some assume one size. They would fail for that,
# and not for the fault that they are there to show.
ABOUT_LAYOUTS = ("ignored_strides", "expanded_gradient")
OF_ONE_SIZE = (
    "crossed_boundary",
    "padding_as_token",
    "repeated_sink",
    *("tf32_default", "hidden_tile", "partial_delta", "stale_slots", "tanh_overflow"),
    *("straddling_tile", "scale_across", "padding_wins", "dropped_tail", "leaking_halo"),
)


def trial_of(spec, number):
    case = spec.cases[number]
    new = Inputs(case.name, spec.dtypes[0], "cpu")
    return Trial(spec.operation, case, new, spec.differentiable)


def complaint(name, launcher):
    """The input on which `launcher` fails, given the harmless example of this wrong file."""
    trial = trial_of(subjects[name].spec, 0)
    vary = (
        ["values"] + ["sizes"] * (name not in OF_ONE_SIZE) + ["layouts"] * (name in ABOUT_LAYOUTS)
    )
    functions = launcher, trial.operation.reference
    try:
        assert_matches(*functions, *trial.arguments, **trial.case.options, vary=vary)
    except AssertionError as error:
        return re.match(r"\w+ fails (?:with|on) (.+)\.\n", str(error))[1]
    return None


project = Project.locate()
topics = sorted(n for n in project.topics if n.startswith("pitfalls") and n != "pitfalls-errors")
subjects = {s.source.file.stem: s for n in topics for s in load_subjects(project.topics[n])}
wrong = {
    name: subject
    for name, subject in subjects.items()
    if subject.spec.role == "wrong" and "right, but slow" not in subject.source.text
    if name != "same_noise"  # It rounds at random, so mended it would not match PyTorch either.
}
match sys.argv[1]:
    case "wrong":
        print(json.dumps({name: complaint(name, s.launcher) for name, s in wrong.items()}))
    case "mended":
        page = (project.root / "docs/pitfalls/wrong-results.md").read_text(encoding="utf-8")
        twins = re.findall(r"(?m)^::: diff (\w+) (\w+)", page)
        print(json.dumps({name: complaint(name, subjects[twin].launcher) for name, twin in twins}))
    case which:
        for subject in wrong.values():
            trial_of(subject.spec, {"harmless": 0, "revealing": -1}[which]).run(subject.launcher)
