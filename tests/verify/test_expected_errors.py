"""A file that should end in an error fails its check when it does anything else."""

from pathlib import Path

import pytest
import triton

from triton_measured.records.schema import CAUGHT
from triton_measured.spec import Operation, Raises, Snippet
from triton_measured.verify import errors
from triton_measured.verify.accuracy import Mismatch


def run(folder: Path, code: str, raises: Raises) -> str:
    file = folder / "script.py"
    file.write_text(code, encoding="utf-8")
    return errors.require_from_script(raises, file, "interpreted")


def test_the_message_is_kept_with_its_cause_and_without_frames(tmp_path):
    code = "try:\n    1 / 0\nexcept Exception as e:\n    raise KeyError('k') from e\n"
    assert run(tmp_path, code, Raises("by zero")) == (
        f"{CAUGHT}ZeroDivisionError: division by zero\n\n"
        "The above exception was the direct cause of the following exception:\n\n"
        "KeyError: 'k'"
    )


@pytest.mark.parametrize(
    ("code", "complaint"), [("pass", "raised nothing"), ("[][0]", "but: IndexError")]
)
def test_no_error_or_another_error_fails(tmp_path, code, complaint):
    with pytest.raises(Mismatch, match=complaint):
        run(tmp_path, code, Raises("by zero"))


def test_a_script_alone_hands_its_message_back(tmp_path):
    code = "import os\nraise ValueError(os.environ['TRITON_INTERPRET'])"
    assert run(tmp_path, code, Raises("ValueError", alone=True)) == f"{CAUGHT}ValueError: 1"


def test_folders_and_addresses_are_removed_but_links_stay():
    error = ValueError("<a at 0x7f3a> in '/some/folder/k.py', a / b; see https://a.example/b/c")
    assert errors.describe(error) == (
        "ValueError: <a at 0x…> in 'k.py', a / b; see https://a.example/b/c"
    )


def test_an_error_is_expected_only_at_its_levels_and_versions():
    here = Raises("here", ["gpu"], triton=[triton.__version__])
    elsewhere = Raises("elsewhere", triton=["2.1"])
    spec = Snippet("a.py", "wrong", "fixed", Operation(abs), [], raises=[elsewhere, here])
    assert errors.expected_error(spec, "gpu") == here
    assert errors.expected_error(spec, "compiled") is None
