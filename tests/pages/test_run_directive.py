"""`::: run` on a toy project, and the build with and without the packages that run code."""

import json
import re
from functools import cache

import pytest
from rendering import elements, read, render, text

from toy_site import lesson_html
from triton_measured.pages import drivers, runner_files, site
from triton_measured.records.errors import ProjectError
from triton_measured.runtime import bundle
from triton_measured.runtime.archives import unpack
from triton_measured.runtime.downloads import Unavailable

FILE, EXERCISE = "docs/practice/drivers/double.py", "docs/practice/exercises/copy/task.py"
DIRECTIVE = '::: run double "Change `<b>` to `2`."'
DRIVER = '''"""Doubling."""

import math

from snippets.scale.double import BLOCK

print("<i>", math.isqrt(BLOCK))
BLOCK.oops
'''
WITH_A_MAIN_BLOCK = """\
import torch
import triton

INTERPRETED = triton.knobs.runtime.interpret

def broken(x):
    # region: broken
    return x + 2
    # endregion

def fixed(x):
    return x * 2

if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found.")
    # A comment stays.
    x = torch.ones(1, device="cpu" if INTERPRETED else "cuda")
    print(fixed(x))
    print(broken(x))
"""


@pytest.fixture
def toy(toy):
    toy.write(FILE, DRIVER)
    toy.write("docs/lessons/double.md", f"# Doubling\n\n{DIRECTIVE}\n")
    return toy


@pytest.fixture
def offline(monkeypatch):
    def served():
        raise Unavailable("cannot fetch pyodide")

    monkeypatch.setattr(runner_files, "served", served)
    monkeypatch.setattr(runner_files, "_packages", cache(runner_files._packages.__wrapped__))


def test_the_program_is_the_snippets_text_and_its_run_is_recorded(toy):
    assert "drivers/double.py has not been measured yet" in read(toy, DIRECTIVE)
    drivers.record(toy.project)
    html = render(toy, DIRECTIVE)
    old, new, code, output = elements(html, "code")
    assert (old, new) == ("<b>", "2")
    assert code.startswith("import math\n\n\nBLOCK = 1024")
    assert code.endswith('a program\n\n\nprint("<i>", math.isqrt(BLOCK))\nBLOCK.oops\n')
    assert output.startswith(f"<i> 32\nLine {len(code.splitlines())}: AttributeError")
    assert not re.search("<[bi]>", html)

    toy.edit("snippets/scale/double.py", "1024", "4096")
    assert "drivers/double.py changed since it was measured" in read(toy, DIRECTIVE)
    assert "<i> 32" not in read(toy, DIRECTIVE)
    with pytest.raises(ProjectError, match=f"stale: {FILE}"):
        site.build(toy.project, toy.root / "out", release=True)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (FILE, "print(1)", "must import from one snippet"),
        (FILE, "from snippets.scale.double import none", "has no function"),
        (FILE, "print(", FILE),
        (drivers.RECORD, '{"format": 1, "ru', "damaged record"),
        (drivers.RECORD, '{"format": 1, "runs": {"double": {}}}', "damaged record"),
        (drivers.RECORD, '{"format": 2}', "unknown format version 2"),
    ],
)
def test_a_mistake_is_named(toy, file, content, message):
    toy.write(file, content)
    with pytest.raises(ProjectError, match=message):
        render(toy, DIRECTIVE)


def test_with_no_driver_the_program_is_the_snippets_main_block(toy):
    (toy.root / FILE).unlink()
    toy.write("snippets/scale/double.py", WITH_A_MAIN_BLOCK)
    drivers.record(toy.project)
    *_, code, output = elements(render(toy, DIRECTIVE), "code")
    assert code == (
        "import torch\n\n\ndef broken(x):\n    return x + 2\n\n\n"
        '# A comment stays.\nx = torch.ones(1, device="cuda")\nprint(broken(x))\n'
    )
    assert output == "tensor([3.], device='cuda:0')"

    toy.write("snippets/scale/double.py", "import torch\n")
    with pytest.raises(ProjectError, match="ends in no main block, and has no driver"):
        render(toy, DIRECTIVE)


def test_without_the_packages_the_site_builds_but_is_no_release(toy, offline, capsys):
    drivers.record(toy.project)
    for _ in range(2):
        out = site.build(toy.project, toy.root / "out", release=False)
    assert capsys.readouterr().err.count("cannot fetch pyodide") == 1
    assert "<i> 32" in text(lesson_html(out))
    assert "Run it here" not in lesson_html(out)
    assert "= null" in (out / runner_files.MANIFEST).read_text()
    with pytest.raises(ProjectError, match=r"a release needs .* cannot fetch pyodide"):
        site.build(toy.project, out, release=True)


def test_drivers_and_exercises_are_not_published_by_themselves(toy, offline):
    toy.write(EXERCISE, "")
    toy.write("docs/practice/exercises/copy/notes.md", "# Notes")
    assert not (site.build(toy.project, toy.root / "out") / "practice").exists()


def test_a_project_with_nothing_to_run_fetches_nothing(toy, offline, capsys):
    toy.write("docs/lessons/double.md", "# Doubling\n")
    (toy.root / FILE).unlink()
    assert list(runner_files.files(toy.project)) == [runner_files.MANIFEST]
    assert capsys.readouterr().err == ""


def test_the_site_serves_the_current_files_and_every_licence(toy):
    before = runner_files.files(toy.project)
    toy.write(EXERCISE, "from triton_measured.trace.faults import faults")
    files = runner_files.files(toy.project)
    assert files[runner_files.MANIFEST] != before[runner_files.MANIFEST]
    assert unpack(files["runner/site.zip"]) == bundle.ours(toy.project)
    assert "exercises/copy/task.py" in unpack(files["runner/site.zip"])

    manifest = json.loads(files[runner_files.MANIFEST].partition(b"=")[2].rstrip(b";\n"))
    for entry in manifest["files"].values():
        assert len(files[entry["path"].partition("?")[0]]) == entry["bytes"]
    licences = files["runner/LICENCES.txt"].decode()
    for pin in runner_files.pins.ALL:
        assert f"\n{pin.name} {pin.version}" in licences
