"""What `triton-measured check` says of a snippet, for a page to show."""

import subprocess
import sys
from pathlib import Path
from types import ModuleType

from triton_measured.records.errors import ProjectError
from triton_measured.tritons import environment


def printed_by_check(snippet: ModuleType, *options: str) -> str:
    """What `triton-measured check` prints when it is run in the snippet's folder."""
    file = Path(str(snippet.__file__))
    command = [sys.executable, "-m", "triton_measured", "check", file.name, *options]
    variables = environment(None, interpret=False)
    child = subprocess.run(command, cwd=file.parent, env=variables, capture_output=True, text=True)
    if child.returncode not in (0, 1) or child.stderr:
        raise ProjectError(f"the check of {file.name} is incomplete:\n{child.stdout}{child.stderr}")
    return child.stdout
