"""What the pages show of these snippets and that needs no GPU."""

from pathlib import Path

from triton_measured.spec import Recording, run_as_script

printed = Recording(
    "compile_offline.py", "output", "compiled", lambda m: run_as_script(Path(str(m.__file__)))
)
