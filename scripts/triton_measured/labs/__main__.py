"""`python -m triton_measured.labs run|record [LAB...]`."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from triton_measured.labs import plain
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project


def run(labs: list[Path]) -> int:
    """Each lab gets a process of its own, as it gets a Jupyter kernel of its own."""
    if len(labs) == 1:
        faults = plain.run(labs[0])
        print(*faults, f"{labs[0].stem}: {'FAILED' if faults else 'passed'}", sep="\n")
        return int(bool(faults))

    def in_a_process(lab: Path) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "triton_measured.labs", "run", lab.stem]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    failed = False
    with ThreadPoolExecutor(len(labs)) as pool:
        for child in pool.map(in_a_process, labs):
            print(child.stdout, flush=True)
            failed |= child.returncode != 0
    return int(failed)


def main() -> int:
    project = Project.locate()
    found = sorted((project.root / "docs/practice/labs").glob("*.ipynb"))
    if not found:
        raise ProjectError(f"there is no notebook in {project.root}/docs/practice/labs")
    by_name = {lab.stem: lab for lab in found}
    parser = argparse.ArgumentParser(prog="python -m triton_measured.labs")
    parser.add_argument(
        "action",
        choices=["run", "record"],
        help="run: on the GPU if there is one, with no Jupyter, against the stored outputs."
        " record: in Jupyter and the interpreter, to store the outputs",
    )
    parser.add_argument("names", nargs="*", metavar="LAB", help=f"of {', '.join(by_name)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in by_name]:
        parser.error(f"no lab {unknown[0]!r}; there are {', '.join(by_name)}")
    labs = [by_name[name] for name in arguments.names] or found
    if arguments.action == "run":
        return run(labs)
    if project.is_bundled:
        raise ProjectError("`record` rewrites the labs, and this is an installed copy")

    from triton_measured.labs import jupyter  # here, so that `run` needs no Jupyter

    for lab in labs:
        jupyter.record(lab)
        print(f"recorded {lab.name}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ProjectError as error:
        sys.exit(str(error))
