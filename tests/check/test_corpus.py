"""The check on kernels that nobody here wrote. Run this file to rewrite results/corpus.json."""

import importlib.metadata
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from corpus import OPERATIONS

from triton_measured.check.command import check
from triton_measured.records import corpus
from triton_measured.records.project import Project
from triton_measured.tritons import environment

PROJECT = Project.locate()
SCRIPT = Path(__file__).with_name("corpus.py")
TRITON, CARD = "3.9", "sm_90"
PACKAGES = {"liger_kernel": "liger-kernel", "fla": "fla-core"}
# Each was read in its source. The weights are loaded with no other=, and enter a row's sum.
TRUE_FAULTS = {
    "fla/modules/norm/fused_norm_gate.py:237: fault: undefined",
    "fla/modules/norm/layernorm.py:227: fault: undefined",
}


def checked(operation):
    installed = Path(sys.prefix, "corpus")  # by scripts/setup
    paths = [*environment(TRITON, False)["PYTHONPATH"].split(os.pathsep), str(installed)]
    package = PACKAGES[operation.partition(".")[0]]
    library = next(importlib.metadata.distributions(name=package, path=paths))
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        outcome = check(SCRIPT, [operation], [CARD], seconds=3600)
    root = library.locate_file("")
    findings = [
        f"{os.path.relpath(f.place.file, root)}:{f.place.line}: {f.level}: {f.kind}"
        for f in outcome.findings
        if f.level != "advice"
    ]
    name = operation.partition(":")[2]
    return corpus.Operation(
        f"{package} {library.version}", name, outcome.launches, outcome.complete, findings
    )


def test_nine_launches_in_ten_are_fully_checked_with_no_false_fault():
    operations = corpus.load(PROJECT).operations
    assert [o.name for o in operations] == [name.partition(":")[2] for name in OPERATIONS]
    assert all(operation.launches for operation in operations)
    assert sum(o.complete for o in operations) >= 0.9 * sum(o.launches for o in operations)
    assert {f for o in operations for f in o.findings if ": fault: " in f} == TRUE_FAULTS


@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_record_is_what_the_check_says_today(request, operation):
    if not request.config.getoption("slow"):
        pytest.skip("only with --slow")
    assert checked(operation) in corpus.load(PROJECT).operations


if __name__ == "__main__":
    corpus.save(PROJECT, corpus.Corpus(TRITON, CARD, list(map(checked, OPERATIONS))))
