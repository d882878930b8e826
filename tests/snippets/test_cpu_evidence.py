"""Interpret and compile every snippet on each Triton, and hold the outcome against its record."""

import pytest

from triton_measured.records.project import Project
from triton_measured.records.release import CPU, TRITON_VERSIONS
from triton_measured.records.results import Results
from triton_measured.run.record import cpu_record

PROJECT = Project.locate()
RESULTS = Results(PROJECT)


def test_no_record_from_the_cpu_is_stale():
    assert [str(problem) for problem in RESULTS.problems() if CPU.cure in problem.message] == []


@pytest.mark.parametrize(
    ("topic", "version", "folder", "record"),
    [
        pytest.param(
            name,
            version,
            topic.folder.relative_to(PROJECT.root).as_posix(),
            f"results/cpu-triton-{version}/{name}.json",
            id=f"{name}-{version}",
        )
        for name, topic in PROJECT.topics.items()
        for version in TRITON_VERSIONS
    ],
)
def test_checks_pass_and_match_the_record(topic, version, folder, record, request):
    """`folder` and `record` tell selection.py what this covers."""
    made = cpu_record(PROJECT, PROJECT.topics[topic], version, request.config.getoption("slow"))
    assert made.failures() == []
    *_, committed = [None, *RESULTS.runs.get((f"cpu-triton-{version}", topic), [])]
    assert committed, f"run: triton-measured record {topic}"
    for path in made.snippets.keys() & committed.snippets.keys():
        recordings = made.snippets[path].recordings
        for name in [name for name, value in recordings.items() if value is None]:  # slow ones
            recordings[name] = committed.snippets[path].recordings[name]
    assert made == committed, f"run: triton-measured record {topic}"
