"""The interpreter under `as_compiled`, against PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.tritons import environment


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
def test_kernels_compute_what_compiled_ones_do_until_the_block_ends(triton):
    command = [sys.executable, Path(__file__).with_name("compiled_meanings.py")]
    failures = json.loads(subprocess.check_output(command, env=environment(triton, True)))
    assert not "\n".join(filter(None, failures["inside"].values()))
    assert failures["afterwards"]
