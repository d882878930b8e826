"""Checking a topic at one level, in a process that has the chosen Triton."""

import signal
import tempfile

from triton_measured import pool
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project, Topic
from triton_measured.records.schema import Level, SnippetEvidence
from triton_measured.tritons import environment

TIME_OUT_S = 1200  # for one snippet


def run_level(
    project: Project, topic: Topic, level: Level, version: str | None = None, slow: bool = False
) -> tuple[str, dict[str, SnippetEvidence]]:
    """The exact Triton version that ran, and the evidence for each snippet of the topic.

    Without `slow`, a slow recording is None.
    """
    variables = environment(version, interpret=level == "interpreted")
    # Custom operators import torch._dynamo when first called.
    server = pool.server(variables, "torch._dynamo", f"{__package__}.gathering")
    call = f"{__package__}.gathering:check_topic", project.root, topic.name, level, slow
    file, what = "", f"{topic.name}: the {level} checks"
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        pool.Child(server, *call, output=(log.fileno(), log.fileno())) as child,
    ):
        try:
            while isinstance(answer := child.receive(TIME_OUT_S), str):
                file = f"snippets/{answer}"
        except (ProjectError, pool.Lost) as fault:
            where = f"at {file}" if file else "in spec.py"
            log.seek(0)
            printed = "\n".join([log.read()[-3000:], str(fault)]).strip()
            crashes = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS)
            if getattr(fault, "status", None) not in crashes:
                raise ProjectError(f"{what} stopped {where}:\n{printed}") from fault
            raise ProjectError(
                f"{what} crashed {where}:\n{printed}\n"
                "The usual cause is a load or a store out of bounds, for want of a mask. "
                f"`triton-measured check {file}` finds the line."
            ) from fault
    found: tuple[str, dict[str, SnippetEvidence]] = answer
    return found
