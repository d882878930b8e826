"""Makes results/own-kernels.json. Run it as a script, with PYTHONPATH=tests, to rewrite that."""

import json
import re
import shlex
from pathlib import Path

import forks
from triton_measured.records import own_kernels
from triton_measured.records.project import Project
from triton_measured.tritons import environment

PROJECT, TRITON = Project.locate(), "3.9"
LESSON = PROJECT.root / "docs/model/own-kernel.md"
FILES = PROJECT.root / "docs/model/entropy"
CASES = Path(__file__).with_name("wrong_cases.py")


def run(*words, interpret=False, version=TRITON, cwd=None):
    variables = environment(version, interpret) | {"CUDA_VISIBLE_DEVICES": ""}
    return forks.python(*words, env=variables, cwd=cwd)


def check(*words, cwd=None):
    code = "from triton_measured.cli import main; main()"
    return run("-c", code, "check", *words, cwd=cwd)


def printed(command, version=TRITON):
    """Of a traceback it keeps only the error, since the rest holds this machine's paths."""
    match shlex.split(command):
        case ["triton-measured", "check", *words]:
            done = check(*words, cwd=FILES)
        case ["TRITON_INTERPRET=1", "python", file]:
            done = run(file, interpret=True, version=version, cwd=FILES)
    return done.stdout + re.sub(r"Traceback.*\n(?: .*\n)+", "", done.stderr)


def commands():
    return re.findall(r'(?m)^::: printed "(.+)"$', LESSON.read_text(encoding="utf-8"))


def found_by_check(case):
    """The kinds of fault in each file, from one script that calls them all."""
    done = check(CASES, "--target", "sm_90", "--timeout", "900", "--", case)
    assert "Traced" in done.stdout, done.stdout + done.stderr
    assert ": not checked:" not in done.stdout, done.stdout
    found = {}
    for name, kind in dict.fromkeys(re.findall(r"(\w+)\.py:\d+: fault: (\S+)", done.stdout)):
        found[name] = f"{found[name]}, {kind}" if name in found else kind
    return found


def found_by_assert_matches(files):
    done = run(CASES, files, interpret=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def catches():
    columns = {
        "check, harmless": found_by_check("harmless"),
        "check, revealing": found_by_check("revealing"),
        "assert_matches": found_by_assert_matches("wrong"),
    }
    names = columns["assert_matches"]
    assert all(found.keys() <= names.keys() for found in columns.values())
    return {
        n: {column: found[n] for column, found in columns.items() if found.get(n)} for n in names
    }


if __name__ == "__main__":
    transcripts = {command: printed(command) for command in commands()}
    own_kernels.save(PROJECT, own_kernels.OwnKernels(TRITON, transcripts, catches()))
    print(f"wrote {own_kernels.path(PROJECT).relative_to(PROJECT.root)}")
