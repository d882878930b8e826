"""What the check finds in kernels, and where it sends the reader."""

import re
import shutil
from pathlib import Path

import pytest

from triton_measured.check import links
from triton_measured.check.cards import CARDS
from triton_measured.records.project import Project
from triton_measured.records.release import TRITON_VERSIONS
from triton_measured.verify.checks import unmet_need
from triton_measured.verify.loading import load_subjects

PROJECT = Project.locate()
MARKED = Path(__file__).with_name("marked_kernels.py")
# Each of these links to the entry that shows the file. The rest compute something wrong in bounds.
VISIBLE_PITFALLS = {
    "missing_mask": ("fault", "out-of-bounds"),
    "no_program_id": ("advice", "no-program-id"),
    "floor_grid": ("advice", "floor-grid"),
    "expanded_gradient": ("fault", "expanded-gradient"),
    "int32_offsets": ("fault", "int32-offsets"),
    "no_other": ("fault", "no-other"),
    "unmasked_k": ("fault", "out-of-bounds"),
    "lost_update": ("fault", "race"),
    "autotune_atomics": ("fault", "autotune-atomics"),
    "narrow_loads": ("advice", "lost-vector-loads"),
    "illegal_access": ("fault", "out-of-bounds"),
}
ERRORS_OF_SETTING_UP = {"cpu_pointer", "interpret_set_late", "no_active_driver"}
ERRORS_TESTED_ELSEWHERE = {"grid_too_large", "illegal_access", "no_grid"}


def exists(link):
    page, anchor = link.split("/#")
    return f"{{#{anchor}}}" in (PROJECT.root / "docs" / f"{page}.md").read_text(encoding="utf-8")


@pytest.fixture
def running(tmp_path):
    """A script that runs these snippets one after another, which saves a start for each."""

    def write(snippets):
        snippets = list(snippets)
        lines = [f"runpy.run_path({str(s.file)!r}, run_name='__main__')" for s in snippets]
        text = "\n".join(["import runpy", *lines])
        (tmp_path / "all.py").write_text(text, encoding="utf-8")
        for file in {file for snippet in snippets for file in snippet.imports}:
            shutil.copy(file, tmp_path)
        return tmp_path / "all.py"

    return write


def by_snippet(outcome):
    assert all(exists(finding.page) for finding in outcome.findings)
    return {(Path(f.place.file).stem, f.level, f.page.split("#")[1]) for f in outcome.findings}


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
def test_findings_are_on_the_marked_lines_and_no_others(check, triton):
    marks = {
        (str(MARKED), number, *mark)
        for number, line in enumerate(MARKED.read_text(encoding="utf-8").splitlines(), 1)
        for mark in re.findall(r"# (fault|advice|not checked): ([\w-]+)", line)
    }
    outcome = check(MARKED, triton=triton)
    assert {(*f.place, f.level, f.kind) for f in outcome.findings} == marks
    assert [finding.kind for finding in outcome.allowed] == ["undefined"]
    assert all(exists(finding.page) for finding in outcome.findings)


def test_every_link_of_the_table_exists():
    named = [link for link in vars(links).values() if re.fullmatch(r"\S+/#\S+", str(link))]
    errors = [links.ERRORS + anchor for anchor in links.KNOWN_ERRORS.values()]
    assert links.SPILLS in named
    assert [link for link in named + errors if not exists(link)] == []


def test_the_page_names_every_card():
    page = (PROJECT.root / "docs/practice/check.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`((?:sm_|gfx)\d+)`", page)) == {card.name for card in CARDS.values()}


def test_no_fault_is_traced_in_a_correct_snippet(check, running):
    correct = [
        subject.source
        for topic in PROJECT.topics.values()
        for subject in load_subjects(topic)
        if subject.spec.role != "wrong" and not unmet_need(subject, "interpreted")
    ]
    correct.remove(PROJECT.find_snippet("interpreter_gaps"))  # It shows bf16 going wrong.
    outcome = check(running(correct), targets=[])
    assert [finding for finding in outcome.findings if finding.level != "advice"] == []
    assert outcome.traced == outcome.launches >= len(correct)


def test_the_compiler_takes_the_kernels_that_use_every_primitive(check, running):
    outcome = check(running(PROJECT.topics["primitives"].snippets), targets=["sm_90"])
    assert (outcome.exit_code, outcome.compiled) == (0, outcome.versions)


def test_a_load_through_a_descriptor_is_not_called_narrow(check, running):
    script = running(map(PROJECT.find_snippet, ["linear", "grouped_matmul"]))
    outcome = check(script, targets=["sm_90"])
    assert (outcome.findings, outcome.compiled) == ([], 7)


def test_the_pitfalls_that_a_trace_can_show_are_found(check, running):
    outcome = check(running(map(PROJECT.find_snippet, VISIBLE_PITFALLS)))
    assert by_snippet(outcome) >= {(name, *found) for name, found in VISIBLE_PITFALLS.items()}


@pytest.mark.parametrize("triton", TRITON_VERSIONS)
def test_each_error_of_the_index_is_found_and_linked_to_its_entry(check, running, triton):
    skipped = ERRORS_OF_SETTING_UP | ERRORS_TESTED_ELSEWHERE
    skipped |= {"block_pointer"} if triton == "3.6" else set()  # which still has them
    wrong = [s for s in PROJECT.topics["pitfalls-errors"].snippets if s.file.stem not in skipped]
    found = by_snippet(check(running(wrong), triton=triton))
    expected = {(s.file.stem, "fault", s.file.stem.replace("_", "-")) for s in wrong}
    assert {finding for finding in found if finding[1] != "advice"} == expected


def test_shared_memory_is_advice_unless_a_named_card_lacks_it(check, tmp_path):
    source = PROJECT.find_snippet("out_of_shared_memory").text
    file = tmp_path / "tiles.py"
    file.write_text(source.replace("BLOCK_K=256", "BLOCK_K=128"), encoding="utf-8")
    usual, named = check(file, targets=None), check(file, targets=["sm_86"])
    assert [(f.level, f.kind) for f in usual.findings] == [("advice", "shared-memory")]
    assert "RTX 3090 (sm_86), which allows 101,376. It works on A100" in usual.findings[0].message
    assert (usual.exit_code, named.exit_code) == (0, 1)
