"""Marking answers as the page would, with no browser."""

from triton_measured.exercises.command import ENTRY
from triton_measured.records.project import Project
from triton_measured.runtime.local import run_requests


def mark(answers: list[tuple[str, str]]) -> list[dict]:
    """Takes pairs of an exercise's name and code."""
    requests = [(code, {"entry": ENTRY, "exercise": name}) for name, code in answers]
    return run_requests(Project.locate(), requests)
