"""Whole builds of the toy site: what stops them, and where they write."""

import logging
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from rendering import text

from toy_project import Toy, with_failure
from toy_site import KERNEL, lesson_html
from triton_measured.pages import lesson, site
from triton_measured.records.errors import ProjectError

PAGE = "docs/lessons/double.md"
RECORD = "results/h100-triton-3.6/scale.json"

FAULTS: dict[str, tuple[Callable[[Toy], object], str]] = {
    "false claim": (lambda toy: toy.edit(PAGE, "wins(", "loses("), PAGE),
    "missing region": (lambda toy: toy.edit(PAGE, "cu body", "cu head"), PAGE),
    "unknown page": (lambda toy: toy.edit(PAGE, "[index.md]", "[none.md]"), PAGE),
    "broken link": (lambda toy: toy.write("docs/last.md", "[a](index.md#none)"), "last.md"),
    "truncated record": (lambda toy: toy.write(RECORD, '{"format": 1, "topic": "sc'), RECORD),
    "unknown version": (lambda toy: toy.edit(RECORD, '"format": 2', '"format": 99'), RECORD),
    "failed check": (lambda toy: toy.save(with_failure(toy.measure())), RECORD),
}


@pytest.fixture
def out(tmp_path: Path) -> Path:
    return tmp_path / "out"


def test_a_release_has_the_lesson_its_header_and_its_downloads(toy: Toy, out: Path) -> None:
    assert site.build(toy.project, out, release=True) == out
    html = lesson_html(out)
    assert "It takes 10.0 µs and is ahead" in text(html)
    assert "1 min read · Checked on Triton 3.6 and 3.9" in text(html)
    assert 'Next: <a href="../../last/">The end</a>' in html
    assert 'Read first: <a href="../../">Home</a>' in html
    assert 'href="../../snippets/scale/double.py"' in html
    for path in (KERNEL, "snippets/scale/triple.cu"):
        assert (out / path).read_bytes() == (toy.root / path).read_bytes()
    assert not list(out.rglob("hooks*"))


def test_the_address_to_clone_comes_from_the_environment(toy: Toy, out: Path, monkeypatch) -> None:
    def built() -> str:
        return text((site.build(toy.project, out) / "last/index.html").read_text("utf-8"))

    toy.write("docs/last.md", "# The end\n\n::: clone\n")
    monkeypatch.delenv("REPO_URL", raising=False)
    assert "in the project’s folder" in built()
    monkeypatch.setenv("REPO_URL", "https://example.org/a/b")
    assert "git clone https://example.org/a/b triton-measured" in built()
    monkeypatch.setenv("REPO_URL", "https://me:secret@example.org/a/b")
    with pytest.raises(ProjectError, match="no user or token"):
        built()


def test_a_changed_kernel_builds_but_is_no_release(toy: Toy, out: Path) -> None:
    toy.edit(KERNEL, "1024", "2048")
    shown = text(lesson_html(site.build(toy.project, out, release=False)))
    assert "Some numbers are withheld. scale/double.py changed since it was measured." in shown
    assert "Checked on Triton" not in shown
    with pytest.raises(ProjectError, match=f"stale: {KERNEL}"):
        site.build(toy.project, out, release=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_stops_the_build_and_names_the_file(toy: Toy, out: Path, fault: str) -> None:
    cause, culprit = FAULTS[fault]
    cause(toy)
    with pytest.raises(ProjectError, match=re.escape(culprit)):
        site.build(toy.project, out, release=False)
    assert not out.exists()


def test_one_build_lists_every_false_claim(toy: Toy, out: Path) -> None:
    toy.write(
        "docs/index.md", "# Home\n\n{? 1 > 2 :: one ?} {? 1 < 2 :: true ?} {? 2 > 3 :: two ?}"
    )
    toy.write("docs/last.md", "# The end\n\n{? 3 > 4 :: three ?}")
    with pytest.raises(ProjectError) as failure:
        site.build(toy.project, out, release=False)
    listed = re.findall(r"docs/(\w+).md: .* :: (\w+) .*is false", str(failure.value))
    assert listed == [("index", "one"), ("index", "two"), ("last", "three")]


def test_a_claim_inside_the_drift_is_named_but_stops_no_release(toy: Toy, out: Path, capsys):
    claim = '{? speedup("double-1m", "double") > 1.19 :: well ahead ?}'
    toy.write("docs/last.md", f"# The end\n\n{claim}")
    assert site.build(toy.project, out, release=True) == out
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "drift" in line]
    assert warning.startswith(f"WARNING -  docs/last.md: {claim}: holds by less than the drift")


def test_a_page_left_out_of_the_nav_is_named_though_logging_is_set_up_again(
    toy: Toy, out: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Converting a notebook does that, and so flushes every handler in the middle of a build."""

    def flush_handlers(*_: object) -> str:
        for handler in logging.getLogger("mkdocs").handlers:
            handler.flush()
        return ""

    monkeypatch.setattr(lesson, "header", flush_handlers)
    toy.write("docs/forgotten.md", "# Forgotten")
    with pytest.raises(ProjectError, match=r"(?s)nav.*forgotten\.md"):
        site.build(toy.project, out, release=False)


@pytest.mark.parametrize("fault", ["false claim", "failed check"])
def test_plain_mkdocs_stops_too(toy: Toy, fault: str) -> None:
    cause, culprit = FAULTS[fault]
    cause(toy)
    command = [sys.executable, "-m", "mkdocs", "build"]
    run = subprocess.run(command, cwd=toy.root, capture_output=True, text=True)
    assert run.returncode == 1
    assert culprit in run.stdout + run.stderr
    assert "Traceback" not in run.stderr


def test_only_an_earlier_build_is_replaced(toy: Toy, out: Path) -> None:
    out.mkdir()
    notes = out / "notes.txt"
    notes.write_text("mine")
    for target in (out, notes, toy.root / "docs/new"):
        with pytest.raises(ProjectError, match=re.escape(str(target))):
            site.build(toy.project, target, release=False)
    assert notes.read_text() == "mine"


def test_a_rebuild_drops_a_removed_page_and_keeps_what_was_added(toy: Toy, out: Path) -> None:
    (out / ".git").mkdir(parents=True)  # plain MkDocs leaves what is hidden
    (out / ".git/HEAD").write_text("mine")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", out], cwd=toy.root, check=True)
    (out / "CNAME").write_text("mine")
    (toy.root / "docs/last.md").unlink()
    toy.edit("mkdocs.yml", ", last.md", "")
    for _ in range(2):
        site.build(toy.project, out, release=False)
        assert not (out / "last").exists()
        assert (out / "CNAME").read_text() == (out / ".git/HEAD").read_text() == "mine"


def test_the_real_site_builds_without_torch_or_triton(tmp_path: Path) -> None:
    script = (
        "import sys; sys.modules.update(torch=None, triton=None, numpy=None)\n"
        "from triton_measured.records.project import Project\n"
        "from triton_measured.pages import site\n"
        "site.build(Project.locate(), None, release=False)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "site/index.html").is_file()


def test_serving_on_a_taken_port_is_reported(toy: Toy) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ProjectError, match=f"cannot serve at {address}"):
            site.serve(toy.project, address)


def test_live_reload_sees_snippets_and_results(toy: Toy) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    opener = build_opener(ProxyHandler({}))

    def comes_to_show(words: str) -> bool:
        for _ in range(600):
            try:
                with opener.open(f"http://{address}/lessons/double/", timeout=60) as response:
                    if words in text(response.read().decode()):
                        return True
            except OSError:
                assert server.poll() is None
            time.sleep(0.1)
        return False

    command = [sys.executable, "-m", "mkdocs", "serve", "-a", address]
    with subprocess.Popen(command, cwd=toy.root) as server:
        try:
            assert comes_to_show("It takes 10.0 µs")
            toy.edit(RECORD, '"time_us": 10.0', '"time_us": 9.5')
            assert comes_to_show("It takes 9.50 µs")
            toy.edit(KERNEL, "1024", "2048")
            assert comes_to_show("It takes withheld µs")
        finally:
            server.terminate()


def test_a_file_that_only_compiled_is_not_called_checked(toy: Toy, out: Path) -> None:
    for record in toy.root.glob("results/*-3.9/scale.json"):
        compiled = re.sub(r'"level": "\w+"', '"level": "compiled"', record.read_text("utf-8"))
        record.write_text(compiled, encoding="utf-8")
    shown = text(lesson_html(site.build(toy.project, out, release=False)))
    assert "Checked on Triton 3.6" in shown
    assert "3.6 and 3.9" not in shown
