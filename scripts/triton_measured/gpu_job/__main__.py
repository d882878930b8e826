"""The command line of scripts/gpu-ci."""

import argparse
import importlib.util
import math
import sys
import time
from pathlib import Path

from triton_measured.evidence import storage
from triton_measured.evidence.errors import ProjectError
from triton_measured.evidence.extras import EXTRAS, covered, environment_of
from triton_measured.evidence.project import Project, Topic
from triton_measured.evidence.results import Results
from triton_measured.evidence.schema import Bundle, Environment
from triton_measured.gpu_job.memcheck import find_sanitizer
from triton_measured.gpu_job.runs import start_server

NEEDED = ("torch", "triton", "numpy", "pytest", "pytest_benchmark")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-ci",
        description="Check and time snippets on this machine's GPU, and write one bundle.",
    )
    parser.add_argument("topics", nargs="*", metavar="topic", help="default: the stale ones")
    parser.add_argument("--all", action="store_true", help="run fresh topics too")
    parser.add_argument("--checks-only", action="store_true", help="time nothing")
    parser.add_argument(
        "--memcheck", action="store_true", help="only run the files to copy under compute-sanitizer"
    )
    parser.add_argument(
        "--brief", action="store_true", help="only time the files to copy, beside eager rivals"
    )
    parser.add_argument(
        "--deadline", type=int, metavar="SECONDS", help="with either of those two: stop by then"
    )
    parser.add_argument("--output", type=Path, default=Path("gpu-bundle.json"), metavar="FILE")
    arguments = parser.parse_args()
    arguments.extras = [extra for extra in EXTRAS if getattr(arguments, extra)]
    if arguments.extras and arguments.checks_only:
        parser.error("--checks-only is a run of its own, apart from --memcheck and --brief")
    if arguments.deadline is not None and not (arguments.extras and arguments.deadline > 0):
        parser.error("--deadline takes seconds above zero, and needs --memcheck or --brief")
    return arguments


def require_packages() -> None:
    if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        raise ProjectError(f"the GPU job needs a GPU and {', '.join(missing)}; nothing was written")


def require_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        raise ProjectError("no GPU found, so nothing was measured and nothing was written")


def run_in_full(project: Project, machine: Environment, arguments: argparse.Namespace) -> Bundle:
    from triton_measured.gpu_job.job import run_job, stale_topics

    topics, timing = project.select_topics(arguments.topics), not arguments.checks_only
    if not (arguments.topics or arguments.all):
        topics = stale_topics(project, machine, timing)
    announce(machine, topics)
    return run_job(project, topics, machine, timing, arguments.output)


def run_in_part(
    project: Project, machine: Environment, arguments: argparse.Namespace, start: float
) -> Bundle:
    from triton_measured.gpu_job.extras import run_extras

    results, work = Results(project), {}
    for extra in arguments.extras:
        environment = environment_of(extra, machine)
        work[extra] = [
            topic
            for topic in project.select_topics(arguments.topics)
            if any(
                arguments.topics or arguments.all or results.gap(snippet, environment.name, False)
                for snippet in covered(topic, extra)
            )
        ]
        announce(environment, work[extra])
    deadline = start + (arguments.deadline or math.inf)
    return run_extras(project, work, machine, arguments.output, deadline)


def announce(environment: Environment, topics: list[Topic]) -> None:
    names = ", ".join(topic.name for topic in topics) or "nothing to run"
    print(f"{environment.name}: {names}", flush=True)


def main() -> int:
    arguments, project, start = parse_arguments(), Project.locate(), time.monotonic()
    project.select_topics(arguments.topics)
    if arguments.output.is_dir():
        raise ProjectError(f"--output {arguments.output} is a folder; name a file")
    storage.require_replaceable(Bundle, arguments.output)
    require_packages()
    if arguments.memcheck:
        find_sanitizer()
    start_server()
    require_gpu()
    from triton_measured.gpu_job.machine import describe_environment

    if arguments.extras:
        bundle = run_in_part(project, describe_environment(), arguments, start)
    else:
        bundle = run_in_full(project, describe_environment(), arguments)
    failures = [failure for record in bundle.records for failure in record.failures()]
    failures += [f"{topic} has no record" for topic in bundle.crashed]
    for failure in failures:
        print(f"failed: {failure.splitlines()[0]}")
    print(f"Wrote {arguments.output} in {time.monotonic() - start:.0f} s.")
    print(f"Next: triton-measured import {arguments.output}")
    return int(bool(failures))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ProjectError as error:
        sys.exit(f"gpu-ci: {error}")
