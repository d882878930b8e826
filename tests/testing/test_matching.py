"""`assert_matches`, in processes that have the interpreter on."""

from pathlib import Path

import pytest

import forks
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.tritons import environment

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", TRITON_VERSIONS)
def test_in_a_readers_own_tests(version):
    words = [str(HERE / "reader_suite.py"), "-q", "--tb=short", "-p", "no:cacheprovider"]
    code = f"import pytest; assert pytest.main({words}) == 0"
    done = forks.python("-c", code, env=environment(version, interpret=True))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("late", ["", "os.environ['TRITON_INTERPRET'] = '1'"])
def test_cpu_tensors_need_the_interpreter(late):
    code = (
        f"import os, torch\nfrom triton_measured.testing import assert_matches\n{late}\n"
        "assert_matches(torch.exp, torch.exp, torch.ones(2))"
    )
    done = forks.python("-c", code, env=environment(None, interpret=False))
    assert done.stderr.splitlines()[-1] == (
        "ValueError: there is no GPU: set TRITON_INTERPRET=1 before Triton is imported"
    )


def test_with_a_gpu_an_example_on_the_cpu_is_tried_there():
    code = (
        "import torch; from unittest import mock; from triton_measured.testing import *\n"
        "torch.cuda.is_available = lambda: True\n"
        "def stop(x, device, *_, **__): raise SystemExit(print(device))\n"
        "mock.patch('triton_measured.testing.variants.laid_out', stop).start()\n"
        "assert_matches(torch.exp, torch.exp, torch.ones(3))"
    )
    assert forks.output("-c", code, env=environment(None, interpret=False)) == "cuda\n"


def test_importing_it_loads_no_mkdocs_and_no_pytest():
    code = "import sys, triton_measured.testing; print(*sys.modules)"
    loaded = forks.output("-c", code, env=environment(None, interpret=False)).split()
    assert "triton_measured.testing" in loaded
    assert not {"mkdocs", "markdown", "material", "pytest"} & set(loaded)
