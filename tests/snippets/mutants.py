"""Break a topic's kernels in small ways, and print as JSON whether the checks noticed each.

Run with the interpreter on: python mutants.py TOPIC
"""

import ast
import copy
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from triton_measured.records.project import Project
from triton_measured.trace.tracer import quick_launches
from triton_measured.verify import checks
from triton_measured.verify.loading import Subject, load_subjects


def calls(tree, *names):
    return [n for n in ast.walk(tree) if isinstance(n, ast.Call) and ast.unparse(n.func) in names]


def drop_mask(call):
    call.keywords = [keyword for keyword in call.keywords if keyword.arg not in ("mask", "other")]


def change_other(call):
    next(keyword for keyword in call.keywords if keyword.arg == "other").value = ast.Constant(1.0)


def shift_offsets(call):
    call.func = ast.parse("(lambda *bounds: tl.arange(*bounds) + 1)", mode="eval").body


def has(call, name):
    return any(keyword.arg == name for keyword in call.keywords)


def mutants(text):
    """Each mask is dropped and each range shifted alone. Paddings change together, because in a
    product one zero hides the other's value."""
    original = ast.parse(text)
    finders = {
        drop_mask: lambda tree: [c for c in calls(tree, "tl.load", "tl.store") if has(c, "mask")],
        shift_offsets: lambda tree: calls(tree, "tl.arange"),
    }
    for mutate, find in finders.items():
        for index, site in enumerate(find(original)):
            tree = copy.deepcopy(original)
            mutate(find(tree)[index])
            yield f"{mutate.__name__} at {site.lineno}:{site.col_offset}", ast.unparse(tree)

    tree = copy.deepcopy(original)
    if padded := [call for call in calls(tree, "tl.load") if has(call, "other")]:
        for call in padded:
            change_other(call)
        yield "change_other", ast.unparse(tree)


def first_complaint(subject, text, file):
    file.write_text(text, encoding="utf-8")
    mutant = Subject(replace(subject.source, file=file), subject.spec)
    outcomes = (planned.run() for planned in checks.plan(mutant, "cpu"))
    return next((check.detail for check in outcomes if check.outcome == "failed"), None)


if __name__ == "__main__":
    found = {}
    with tempfile.TemporaryDirectory() as folder, quick_launches():
        for subject in load_subjects(Project.locate().topics[sys.argv[1]]):
            is_interpreted = not checks.unmet_need(subject, "interpreted")
            if subject.source.role in ("copy", "step") and is_interpreted:
                for name, text in mutants(subject.source.text):
                    file = Path(folder, f"mutant_{len(found)}.py")
                    found[f"{subject.spec.file}: {name}"] = first_complaint(subject, text, file)
    print(json.dumps(found))
