"""The `triton-measured` command.

A command imports MkDocs or torch only once it runs, so each works without what the others need.
"""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from triton_measured.check.cards import CARDS, USUAL
from triton_measured.check.findings import NOT_CHECKED
from triton_measured.check.text import LOCAL_SITE, describe
from triton_measured.records import drift, report
from triton_measured.records.bundles import import_bundle
from triton_measured.records.clocks import CLOCKS
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.release import GPU_RUNS, REFERENCE_CARD
from triton_measured.records.results import Results, own_folder
from triton_measured.records.source import read_source

Command = Callable[[Project, argparse.Namespace], int]

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # not every console can show µ or ×
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    command: Command = arguments.command
    try:
        exit_code = command(Project.locate(), arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ProjectError, OSError) as error:
        _warn(str(error))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return exit_code


def _parse(words: list[str]) -> argparse.Namespace:
    # What follows `--` belongs to the checked script. argparse loses it if an option comes between.
    end = words.index("--") if words[:1] == ["check"] and "--" in words else len(words)
    arguments = _parser().parse_args(words[:end])
    if words[end:]:
        arguments.arguments += words[end + 1 :]
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="triton-measured",
        description="Read, copy and check the kernels of Triton, Measured.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, command: Command, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=command)
        return subparser

    serve = add("serve", _serve, "serve the site, and reload it when a file changes")
    serve.add_argument("-a", "--address", help="HOST:PORT (default: 127.0.0.1:8000)")

    build = add("build", _build, "write the site to a folder")
    build.add_argument("--release", action="store_true", help="fail on stale or missing evidence")
    build.add_argument("-d", "--site-dir", type=Path, metavar="DIR", help="default: site")

    copy = add("copy", _copy, "write a snippet to a folder, with any that it imports")
    copy.add_argument("snippet", metavar="SNIPPET", help="its file name, or its path in snippets/")
    copy.add_argument("folder", nargs="?", type=Path, default=".", metavar="DIR", help="default: .")
    copy.add_argument("--force", action="store_true", help="replace files of the same names")

    verify = add("verify", _verify, "check the snippets on your GPU, or else on the CPU")
    verify.add_argument("topics", nargs="*", metavar="TOPIC", help="default: all")

    measure = add("measure", _measure, "time the kernels on your GPU, for a local build to show")
    measure.add_argument(
        "topics", nargs="*", metavar="TOPIC", help="default: those with a file to copy, if not done"
    )

    check = add("check", _check, "look for faults in the kernels of your own script, with no GPU")
    check.epilog = "Exit status: 0 on advice at most, 1 on a fault, 2 if the check is incomplete."
    check.add_argument("file", type=Path, metavar="FILE.py", help="a script that launches kernels")
    check.add_argument("arguments", nargs="*", metavar="ARGUMENT", help="the script's, after --")
    check.add_argument(
        "--target",
        action="append",
        choices=CARDS,
        help=f"a card to run on; may be repeated (default: any of {', '.join(USUAL)})",
    )
    check.add_argument("--timeout", type=_seconds, default=60, help="in seconds; default: 60")
    check.add_argument("--site", default=LOCAL_SITE, metavar="URL", help="where links should point")

    exercise = add("exercise", _exercise, "write an exercise to a file, or list them")
    exercise.add_argument("name", nargs="?", metavar="NAME")
    exercise.add_argument("folder", nargs="?", type=Path, default=".", metavar="DIR")
    exercise.add_argument("--force", action="store_true", help="replace a file of the same name")

    grade = add("grade", _grade, "check your answer to an exercise, and on a GPU time it")
    grade.add_argument("file", type=Path, metavar="FILE.py", help="as `exercise` wrote it")
    grade.add_argument("--exercise", metavar="NAME", help="if the file's name does not say")
    grade.add_argument("--site", default=LOCAL_SITE, metavar="URL", help="where links should point")

    table = add("report", _report, "show the measured cases as a table")
    table.add_argument("--json", action="store_true", help="print JSON, with every rival's time")
    table.add_argument("--mine", action="store_true", help="show what `measure` found instead")

    add("status", _status, "list missing, stale and failed evidence; exit 1 if there is any")

    record = add("record", _record, "regenerate the evidence that is recorded on the CPU")
    record.add_argument("topics", nargs="*", metavar="TOPIC", help="default: all")
    record.add_argument("--drivers", action="store_true", help="only the runs that pages offer")

    refresh = add("refresh", _refresh, "measure what is stale on this GPU, and import it")
    refresh.add_argument("topics", nargs="*", metavar="TOPIC", help="default: all")
    refresh.add_argument("--release", action="store_true", help="also time whole models again")

    bundle = add("import", _import, "bring the records of a GPU job into results/")
    bundle.add_argument("bundle", type=Path, metavar="BUNDLE", help="written by scripts/gpu-ci")

    rerun = add("drift", _drift, "measure how far unchanged code has moved since earlier records")
    rerun.add_argument("earlier", type=Path, metavar="EARLIER", help="a results folder or a bundle")

    add("readme", _readme, "rewrite the figures in README.md from the records")
    return parser


def _serve(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.pages import site

    site.serve(project, arguments.address)
    return 0


def _build(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.pages import site

    print(f"built the site in {site.build(project, arguments.site_dir, arguments.release)}")
    return 0


def _copy(project: Project, arguments: argparse.Namespace) -> int:
    snippet = project.find_snippet(arguments.snippet)
    folder: Path = arguments.folder.expanduser()
    if folder.is_file() or (folder.suffix == ".py" and not folder.is_dir()):
        raise ProjectError(f"{folder}: give a folder; the copy is named {snippet.file.name}")
    copies = {folder / file.name: read_source(file).encode() for file in snippet.imports}
    # A file that it imports may be there already, from an earlier copy.
    copies = {
        to: text for to, text in copies.items() if not to.is_file() or to.read_bytes() != text
    }
    copies[folder / snippet.file.name] = snippet.text.encode()
    _write(copies, arguments.force)
    if snippet.role == "wrong":
        _warn(f"{snippet.file.name} is wrong on purpose: it shows a pitfall")
    return 0


def _exercise(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.exercises.command import file_name, starter_file
    from triton_measured.pages.exercises import tasks

    if arguments.name:
        target = arguments.folder.expanduser() / file_name(arguments.name)
        _write({target: starter_file(project, arguments.name).encode()}, arguments.force)
    else:
        for name, task in tasks(project).items():
            print(f"{name:<16}{task.splitlines()[0]}")
    return 0


def _grade(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.exercises.command import grade

    return int(not grade(project, arguments.file.expanduser(), arguments.exercise, arguments.site))


def _write(files: dict[Path, bytes], force: bool) -> None:
    _refuse_clashes([target for target in files if os.path.lexists(target)], force)
    for target, content in files.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # or a link would pass the writing on to another file
        target.write_bytes(content)
        print(f"wrote {target}")


def _refuse_clashes(clashes: list[Path], force: bool) -> None:
    folders = [path for path in clashes if path.is_dir() and not path.is_symlink()]
    if folders or (clashes and not force):
        cure = "--force replaces no folder" if folders else "pass --force to replace what follows"
        lines = (
            f"{path} is a folder" if path in folders else f"{path} already exists"
            for path in clashes
        )
        raise ProjectError("\n  ".join([f"nothing was written; {cure}:", *lines]))


def _verify(project: Project, arguments: argparse.Namespace) -> int:
    topics = project.select_topics(arguments.topics)
    _require_kernel_libraries("verify")
    from triton_measured.run.verify import verify

    return verify(project, topics)


def _measure(project: Project, arguments: argparse.Namespace) -> int:
    project.select_topics(arguments.topics)
    _require_kernel_libraries("measure")
    from triton_measured.run.measure import measure

    return measure(project, arguments.topics)


def _check(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.check.command import check

    try:
        _require_kernel_libraries("check")
        file = arguments.file.expanduser()
        outcome = check(file, arguments.arguments, arguments.target, arguments.timeout, _warn)
    except (ProjectError, OSError) as error:
        _warn(str(error))
        return NOT_CHECKED
    print(describe(outcome, arguments.site))
    return outcome.exit_code


def _seconds(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 86_400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 86400")
    return int(text)


def _report(project: Project, arguments: argparse.Namespace) -> int:
    results = Results(project, own_folder(project) if arguments.mine else None)
    rows = report.rows(results)
    if arguments.json:
        print(json.dumps(rows, indent=2))
    else:
        cure = "triton-measured measure" if arguments.mine else "scripts/gpu-ci"
        print(report.table(rows) if rows else f"no timed cases; {cure} measures them")
    for message in results.damaged:
        _warn(message)
    return 1 if results.damaged else 0


def _status(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.pages import drivers

    problems = [*Results(project).problems(), *drivers.problems(project)]
    for problem in problems:
        print(problem)
    if not problems:
        print(f"all evidence is fresh; snippets: {len(project.snippets)}")
    return 1 if problems else 0


def _record(project: Project, arguments: argparse.Namespace) -> int:
    _require_checkout(project, "record")
    topics = [] if arguments.drivers else project.select_topics(arguments.topics)
    _require_kernel_libraries("record")
    from triton_measured.pages import drivers
    from triton_measured.run.record import record

    exit_code = record(project, topics)
    wants_drivers = arguments.drivers or not arguments.topics or drivers.problems(project)
    if wants_drivers and drivers.names(project):
        print(f"wrote {drivers.record(project).relative_to(project.root).as_posix()}")
    return exit_code


def _refresh(project: Project, arguments: argparse.Namespace) -> int:
    _require_checkout(project, "refresh")
    _require_kernel_libraries("refresh")
    from triton_measured.run.bundle import Request, write_bundle

    arguments.bundle = project.root / "gpu-bundle.json"
    request = Request(
        GPU_RUNS, arguments.topics, models=arguments.release, resume=True, card=REFERENCE_CARD
    )
    write_bundle(project, request, arguments.bundle)
    exit_code = _import(project, arguments)
    if not Results(project).problems():
        _readme(project, arguments)
    return exit_code


def _import(project: Project, arguments: argparse.Namespace) -> int:
    _require_checkout(project, "import")
    imported = import_bundle(project, arguments.bundle)
    for path in imported.written:
        print(f"wrote {path.relative_to(project.root).as_posix()}")
    for reason in imported.left_out:
        _warn(f"left out {reason}")
    if not imported.written and not imported.left_out:
        print(f"{arguments.bundle} holds no records; nothing changed")
    return 1 if imported.left_out else 0


def _drift(project: Project, arguments: argparse.Namespace) -> int:
    _require_checkout(project, "drift")
    found = drift.measure(project, arguments.earlier)
    drift.save(project, found)
    print(f"wrote {drift.path(project).relative_to(project.root).as_posix()}")
    for clock in CLOCKS:
        spread = found.by(clock)
        print(f"{clock.name}, nine in ten of {spread.ratios} ratios stayed within {spread.p90:.1%}")
        if spread.margin != clock.margin:
            _warn(f"set the margin {clock.name} to {spread.margin} in records/clocks.py")
    return 0


def _readme(project: Project, arguments: argparse.Namespace) -> int:
    from triton_measured.pages import readme

    print(readme.update(project))
    return 0


def _require_checkout(project: Project, command: str) -> None:
    if project.is_bundled:
        raise ProjectError(
            f"`{command}` writes to results/, and this is an installed copy of the project; "
            "run it in a clone, after `pip install -e .` there"
        )


def _require_kernel_libraries(command: str) -> None:
    if missing := [name for name in ("torch", "triton", "numpy") if find_spec(name) is None]:
        cure = (
            "`pip install torch triton 'numpy<2.4'` brings them"
            if sys.platform == "linux"
            else "Triton is released for Linux only"
        )
        raise ProjectError(
            f"`{command}` runs kernels, but cannot find {', '.join(missing)}; {cure}"
        )


def _warn(message: str) -> None:
    print(f"triton-measured: {message}", file=sys.stderr)
