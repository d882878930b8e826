"""Calling a function in a process of its own, without paying each time for the import of torch.

A server imports what is slow, once, and forks for each call. Triton settles its version, and
whether it interprets, when it is imported. So each such setting has its own server, unless the
server leaves Triton to its children.
"""

import contextlib
import gc
import importlib
import multiprocessing
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Mapping
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from triton_measured.records.errors import ProjectError

Server = socket.socket

# The current folder may hold a reader's own torch.py or random.py, so it leaves the path first.
_SERVE = "import sys; del sys.path[0]; from triton_measured.pool import serve; serve(sys.argv[1:])"
_starting = threading.Lock()
_parent: list[Connection] = []  # in a child, the way back


class Lost(Exception):
    """A call raised an error, took its process down or ran out of time."""

    def __init__(self, how: str, status: int | None = None) -> None:
        super().__init__(how)
        self.status = status  # if its process ended; below zero, by that signal


def server(variables: Mapping[str, str], *modules: str) -> Server:
    """One that has imported those of the modules that it can. It ends when we do."""
    kept = tuple(item for item in variables.items() if item[0] != "PYTEST_CURRENT_TEST")
    with _starting:
        return _server(kept, modules)


@cache
def _server(variables: tuple[tuple[str, str], ...], modules: tuple[str, ...]) -> Server:
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-c", _SERVE, *modules]
        subprocess.Popen(
            command, env=dict(variables), stdin=theirs.fileno(), stdout=subprocess.DEVNULL
        )
    return ours


class Child:
    """One call of "module:function". Leaving the `with` block kills it, if it still runs."""

    def __init__(
        self,
        parent: Server,
        function: str,
        *arguments: object,
        variables: Mapping[str, str] | None = None,
        folder: Path | None = None,
        output: tuple[int, int] = (1, 2),
    ) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        try:
            with theirs:
                socket.send_fds(parent, [b"."], [theirs.fileno(), 0, *output])
            self._pid: int | None = self._pipe.recv()
        except (EOFError, OSError) as error:
            _server.cache_clear()
            raise ProjectError("a process could not start; its reason is above") from error
        self._pipe.send((variables and dict(variables), folder or Path.cwd()))
        self._pipe.send((function, arguments))

    def receive(self, seconds: float) -> Any:
        """The next thing that the function passes to `report`, or at last what it returns."""
        if not self._pipe.poll(max(seconds, 0)):
            raise Lost("ran out of time")
        try:
            kind, value = self._pipe.recv()
        except (EOFError, OSError):
            kind, value = "ended", -signal.SIGKILL
        if kind == "ended":
            self._pid = None
            how = signal.strsignal(-value) if value < 0 else f"exit code {value}"
            raise Lost(f"ended abruptly ({how})", value)
        if kind == "raised":
            raise value
        return value

    def answer(self, value: object) -> None:
        """What the function's `ask` returns."""
        with contextlib.suppress(OSError):  # The next `receive` says how it ended.
            self._pipe.send(value)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pid:
            _kill_family(self._pid)
        self._pid = None
        self._pipe.close()


def report(value: object) -> None:
    """In a child: hand this to whoever calls `receive`."""
    _parent[0].send(("value", value))


def ask(question: object) -> Any:
    """In a child: report this, and wait for the `answer`."""
    report(question)
    return _parent[0].recv()


def _kill_family(pid: int) -> None:
    """A process, and those that it has started."""
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # It has ended meanwhile.
            parents[int(status.parent.name)] = int(status.read_bytes().rsplit(b")")[-1].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
        with contextlib.suppress(OSError):
            os.kill(member, signal.SIGKILL)


def serve(modules: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for module in modules:
        with contextlib.suppress(Exception):  # whichever child needs it will meet the error
            importlib.import_module(module)
    gc.freeze()  # or each fork's collector would walk, and so copy, all that has been imported
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # which leaves no zombies
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            _watch(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _watch(pipe_descriptor: int, *streams: int) -> None:
    """Fork once more, so that something outlives the call and can say how it ended.

    It also ends the call if the caller goes, even by a signal that leaves no time to clear up.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    pipe = Connection(pipe_descriptor)
    process = multiprocessing.get_context("fork").Process(target=_call, args=(pipe,))
    process.start()
    endings = select.poll()
    endings.register(pipe, select.POLLHUP)
    endings.register(process.sentinel, select.POLLHUP)
    while process.is_alive():
        if pipe.fileno() in dict(endings.poll(1000)) and process.is_alive():
            _kill_family(cast(int, process.pid))
        process.join(0.01)
    with contextlib.suppress(OSError):
        pipe.send(("ended", process.exitcode))
    os._exit(0)


def _call(pipe: Connection) -> None:
    _parent.append(pipe)
    sys.stdout = open(1, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    pipe.send(os.getpid())
    variables, folder = pipe.recv()
    os.chdir(folder)
    if variables:
        os.environ.clear()
        os.environ.update(variables)
        sys.path[:0] = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    try:
        function, arguments = pipe.recv()
        answer = "value", pkgutil.resolve_name(function)(*arguments)
    except ProjectError as error:
        answer = "raised", error
    except Exception:
        answer = "raised", Lost(traceback.format_exc()[-3000:])
    with contextlib.suppress(OSError, ValueError):  # the function may have closed it
        sys.stdout.flush()
    pipe.send(answer)
    with contextlib.suppress(EOFError, OSError):
        pipe.recv()  # until it is killed, so that its process id cannot pass to another first
