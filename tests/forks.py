"""Running a Python program as the shell would, without paying each time for the import of torch."""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from triton_measured import pool
from triton_measured.tritons import environment

TIME_OUT_S = 1800


def python(*arguments, env, cwd=None):
    """As `python FILE …` or `python -c CODE …`, with what it prints captured."""
    words = [str(argument) for argument in arguments]
    variables = environment(None, interpret=False)
    variables["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent}"
    server = pool.server(variables, "torch", __name__)  # not Triton, which each child chooses
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as stdout,
        tempfile.TemporaryFile("w+", encoding="utf-8") as stderr,
    ):
        files = stdout.fileno(), stderr.fileno()
        with pool.Child(
            server, "forks:run", words, variables=env, folder=cwd, output=files
        ) as child:
            try:
                status = child.receive(TIME_OUT_S)
            except pool.Lost as fault:
                status = 1 if fault.status is None else fault.status
                os.write(files[1], str(fault).encode() * (fault.status is None))
        stdout.seek(0)
        stderr.seek(0)
        return CompletedProcess(words, status, stdout.read(), stderr.read())


def output(*arguments, env):
    """What it printed, provided that it succeeded."""
    done = python(*arguments, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run(words):
    if words[0] == "-c":
        sys.path.insert(0, os.getcwd())
        sys.argv = ["-c", *words[2:]]
        exec(words[1], {"__name__": "__main__"})
    else:
        sys.path.insert(0, str(Path(words[0]).absolute().parent))
        sys.argv = words
        runpy.run_path(str(Path(words[0]).absolute()), run_name="__main__")
    return 0
