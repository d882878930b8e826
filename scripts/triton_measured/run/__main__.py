"""The command line of scripts/gpu-ci."""

import argparse
import importlib.util
import math
import sys
import time
from pathlib import Path

from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import BRIEF, CHECKS_ONLY, FULL, GPU_RUNS, MEMCHECK
from triton_measured.run.bundle import Request, write_bundle

NEEDED = ("torch", "triton", "numpy", "pytest", "pytest_benchmark")
FLAGS = {
    "--all": "run what is fresh too",
    "--complete": "make all four runs that a release needs, on both Tritons",
    "--release": "as --complete, and time whole models whose kernels have changed",
    "--checks-only": "time nothing",
    "--memcheck": "only run the files to copy under compute-sanitizer",
    "--brief": "only time the files to copy, beside eager rivals",
    "--resume": "keep what the output holds, and go on from there",
}


def parse_arguments() -> tuple[Request, Path]:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-ci",
        description="Check and time snippets on this machine's GPU, and write one bundle.",
    )
    parser.add_argument("topics", nargs="*", metavar="topic", help="default: only what is stale")
    for flag, words in FLAGS.items():
        parser.add_argument(flag, action="store_true", help=words)
    parser.add_argument("--deadline", type=int, metavar="SECONDS", help="stop by then")
    parser.add_argument("--output", type=Path, default=Path("gpu-bundle.json"), metavar="FILE")
    given = parser.parse_args()

    is_complete = given.complete or given.release
    chosen = [MEMCHECK] * given.memcheck + [BRIEF] * given.brief
    if is_complete + given.checks_only + bool(chosen) > 1:
        parser.error("choose one of --complete, --checks-only, and --memcheck or --brief")
    if given.deadline is not None and given.deadline <= 0:
        parser.error("--deadline takes seconds above zero")
    installed = chosen or [CHECKS_ONLY if given.checks_only else FULL]
    fresh_too = bool(given.all or given.topics)
    return Request(
        GPU_RUNS if is_complete else {None: installed},
        given.topics,
        fresh_too,
        models=fresh_too or given.release,
        resume=given.resume,
        seconds=given.deadline or math.inf,
    ), given.output


def main() -> int:
    (request, output), start = parse_arguments(), time.monotonic()
    if output.is_dir():
        raise ProjectError(f"--output {output} is a folder; name a file")
    if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        raise ProjectError(f"the GPU job needs a GPU and {', '.join(missing)}; nothing was written")
    bundle = write_bundle(Project.locate(), request, output)
    failures = [failure for record in bundle.records for failure in record.failures()]
    failures += [f"{what} lacks some or all of its record" for what in bundle.crashed]
    for failure in failures:
        print(f"failed: {failure.splitlines()[0]}")
    print(f"Wrote {output} in {time.monotonic() - start:.0f} s.")
    print(f"Next: triton-measured import {output}")
    return int(bool(failures))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ProjectError as error:
        sys.exit(f"gpu-ci: {error}")
