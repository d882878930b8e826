"""What pages say of files that are wrong on purpose, and transcripts of other programs."""

from dataclasses import replace

import pytest
from rendering import elements, read, render

from toy_project import Toy
from toy_site import with_evidence
from triton_measured.records.errors import ProjectError
from triton_measured.records.release import CPU_ENVIRONMENTS, GPU_ENVIRONMENTS
from triton_measured.records.schema import CAUGHT, Check

TOPIC = "pitfalls-masks"


@pytest.fixture
def racy(toy: Toy) -> Toy:
    """A wrong file that only the GPU catches."""
    on_cpu = [Check("interpreted", "many, float32", "passed"), Check("compiled", "sm_90", "passed")]
    on_gpu = [
        Check("gpu", "one, float32", "passed"),
        Check("gpu", "1,000 programs, float32", "passed", f"{CAUGHT}<b> is off by 9"),
    ]
    for environments, checks in ((CPU_ENVIRONMENTS, on_cpu), (GPU_ENVIRONMENTS, on_gpu)):
        for environment in environments:
            toy.save(with_evidence(toy.measure(TOPIC, environment), checks=checks))
    return toy


def test_each_level_says_whether_it_catches_the_file(racy: Toy) -> None:
    assert elements(render(racy, "::: caught no_mask"), "dd") == [
        "Misses it",
        "Misses it",
        "Catches it, given 1,000 programs: <b> is off by 9",
    ]
    assert read(racy, '{= caught_by("no_mask") =}') == "GPU"


def test_a_level_that_tried_no_case_has_not_missed_anything(toy: Toy) -> None:
    checks = [Check("gpu", "self-check", "passed"), Check("gpu", "huge", "skipped", "no memory")]
    toy.save(with_evidence(toy.measure(TOPIC, GPU_ENVIRONMENTS[-1]), checks=checks))
    assert elements(render(toy, "::: caught no_mask"), "dd")[-1] == "not tested"
    assert read(toy, '{= caught_by("no_mask") =}') == "None"


@pytest.mark.parametrize("source", ["::: caught no_mask", '{= caught_by("no_mask") =}'])
def test_an_edit_withholds_the_verdict(racy: Toy, source: str) -> None:
    racy.edit("snippets/pitfalls/masks/no_mask.py", "past", "up to")
    shown = read(racy, source)
    assert "changed since it was measured" in shown
    assert "Catches it" not in shown


def test_only_a_wrong_file_can_be_caught(toy: Toy) -> None:
    with pytest.raises(ProjectError, match="not wrong on purpose"):
        render(toy, "::: caught double")


def test_evidence_does_not_count_a_caught_fault_as_a_pass(racy: Toy) -> None:
    markup = render(racy, "::: evidence no_mask")
    assert elements(markup, "summary")[0].endswith(
        "interpreted: fault not caught · compiled: fault not caught · run on a GPU: fault caught"
    )
    assert elements(markup, "tr")[3].split("|")[1].strip() == "1 caught the fault 1 passed"
    assert "1,000 programs, float32: <b> is off by 9" in elements(markup, "dd")


def test_a_transcript_shows_one_row_of_an_experiment(toy: Toy) -> None:
    rows = [{"Caching": "on", "Report": "fine"}, {"Caching": "off", "Report": "<b>\n  bad"}]
    toy.save(with_evidence(toy.measure(), experiments={"tool": rows}))
    markup = render(toy, '::: transcript double tool "A=1 tool x" row=off')
    assert elements(markup, "pre") == ["<b>\n  bad"]
    assert elements(markup, "figcaption")[0].startswith("$ A=1 tool xRecorded on NVIDIA H100")


def test_a_recording_is_shown_only_if_it_is_text_or_a_number(toy: Toy) -> None:
    record = toy.measure("scale", CPU_ENVIRONMENTS[-1])
    recordings = {"log": "two\nlines\n", "bytes": 2568, "trace": [1]}
    snippets = {path: replace(e, recordings=recordings) for path, e in record.snippets.items()}
    toy.save(replace(record, snippets=snippets))
    assert elements(render(toy, '::: transcript double log "run"'), "pre") == ["two\nlines"]
    assert read(toy, '{= fact("double", "bytes") =}') == "2,568"
    with pytest.raises(ProjectError, match="neither a number nor text"):
        render(toy, '{= fact("double", "trace") =}')
