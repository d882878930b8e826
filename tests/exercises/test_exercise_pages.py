"""The pages and the exercises' folders agree."""

import re

from answers import FOLDER, NAMES

PRACTICE = FOLDER.parent
OVERVIEW = (PRACTICE / "exercises.md").read_text(encoding="utf-8")
LISTED = re.findall(r"(?m)^(\d+)\. \[.*\]\((exercises-\w+\.md)#(\w+)\)", OVERVIEW)


def test_the_overview_lists_every_exercise_once_and_counts_them():
    assert sorted(name for _, _, name in LISTED) == NAMES
    assert [int(number) for number, _, _ in LISTED] == list(range(1, len(NAMES) + 1))


def test_each_has_its_editor_its_hints_and_its_solution_under_its_own_anchor():
    for number, file, name in LISTED:
        sections = (PRACTICE / file).read_text(encoding="utf-8").split("\n## ")
        [section] = (s for s in sections if re.match(rf"{number}\. .* {{#{name}}}\n", s))
        hints = re.findall(r'\?\?\? hint "(.*)"', section)
        assert len(hints) in (2, 3), name  # exercises.css offers up to three in turn
        assert hints == [f"Hint {i + 1} of {len(hints)}" for i in range(len(hints))]
        assert re.findall(r"::: (.*)", section) == [f"exercise {name}", f"solution {name}"]
