import pytest

from triton_measured.check import command
from triton_measured.tritons import environment


@pytest.fixture(scope="package")
def check():
    """`command.check`, on a chosen Triton."""

    def run(file, *arguments, triton="3.9", targets=("sm_86",), seconds=600):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", environment(triton, False)["PYTHONPATH"])
            return command.check(file, arguments, targets, seconds)

    return run
