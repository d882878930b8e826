"""Records of format 1, as the release that wrote them did, still open whole."""

import json
import shutil
from pathlib import Path

import pytest

from triton_measured.records import report, storage
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.results import Results
from triton_measured.records.schema import Bundle, Runs

FOLDER = Path(__file__).with_name("format-1")
SAMPLES = sorted(FOLDER.glob("*/*.json"))
PROJECT = Project.locate()


def holds(new, old):
    """Whether `new` has every value of `old`, in the same place."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_nothing_is_lost_from_a_record_or_a_bundle(path, tmp_path):
    (record,) = storage.load(Runs, path).runs
    old = json.loads(path.read_bytes())
    del old["format"]
    (tmp_path / "bundle.json").write_text(json.dumps({"format": 1, "records": [old]}))
    assert storage.load(Bundle, tmp_path / "bundle.json") == Bundle([record])

    assert record.environment.name == old["environment"].pop("name")
    for name, evidence in old["snippets"].items():
        evidence.pop("text_digest", None)
        assert set(record.snippets[name].fingerprints.values()) == {evidence.pop("fingerprint")}
    assert holds(storage.to_json(record), old)
    storage.save(Runs([record]), tmp_path / "again.json")
    assert storage.load(Runs, tmp_path / "again.json").runs == [record]


def test_what_was_in_names_becomes_fields():
    (record,) = storage.load(Runs, FOLDER / "h100-triton-3.6/swiglu.json").runs
    checks = {check.name: check for check in record.snippets["swiglu/swiglu.py"].checks}
    assert checks["rows of 100, bfloat16"].dtype == "bfloat16"
    assert checks["timed case swiglu-train"].case == "swiglu-train"
    kinds = {record.environment.kind for record in Results(PROJECT, FOLDER).records}
    assert kinds == {"cpu", "gpu", "brief", "memcheck"}


def test_a_readers_results_are_reported_and_outlive_a_new_run(tmp_path):
    mine = Results(PROJECT, shutil.copytree(FOLDER, tmp_path / "my-results"))
    assert mine.damaged == []
    rows = {(row["environment"], row["case"]): row for row in report.rows(mine)}
    old = json.loads((FOLDER / "h100-triton-3.6/swiglu.json").read_bytes())["cases"][0]
    row = rows["h100-triton-3.6", old["name"]]
    assert (row["time_us"], row["fresh"]) == (old["snippets"]["swiglu/swiglu.py"]["time_us"], False)

    today = Results(PROJECT).runs["h100-triton-3.6", "swiglu"][-1]
    mine.save(today)
    assert Results(PROJECT, mine.folder).runs["h100-triton-3.6", "swiglu"][-1] == today


def test_a_damaged_one_is_named(tmp_path):
    (tmp_path / "a.json").write_text('{"format": 1, "topic": "a", "environment": []}')
    with pytest.raises(ProjectError, match=r"a\.json: damaged record: it does not fit format 1"):
        storage.load(Runs, tmp_path / "a.json")
