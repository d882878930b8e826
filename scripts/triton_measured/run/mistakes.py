"""Mistakes in a spec or a snippet that stop the checks, in words for their author."""

import traceback
from pathlib import Path

import torch

from triton_measured.inputs import Inputs
from triton_measured.records.errors import ProjectError
from triton_measured.verify.loading import Subject


def require_timeable(subject: Subject) -> None:
    """Find now what would otherwise stop the GPU job or the gallery, after the pull request."""
    spec = subject.spec
    operations = [timed.operation or spec.operation for timed in spec.timed]
    if spec.role == "copy" and not (spec.benchmarks or any(one.rivals for one in operations)):
        raise ProjectError(
            f"{spec.file} is a file to copy, so the gallery needs timed=[Timed(…)] in its Snippet, "
            "and rivals= in its Operation"
        )
    # An operation that counts in its own way may take other arguments than the cases do.
    if any(one.useful_bytes is spec.operation.useful_bytes for one in operations):
        first = spec.cases[0]
        arguments = first.arguments(Inputs(first.name, torch.float32, "cpu"))
        spec.operation.useful_bytes(*arguments)
        spec.operation.flops(*arguments)


def explained(error: Exception, snippets: Path) -> str:
    """The error under the author's own lines. With none of those, the whole traceback."""
    if isinstance(error, ProjectError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(snippets)]
    lines = traceback.format_list(own or frames) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()
