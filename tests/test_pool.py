"""The one way to call a function in another process."""

import os
import signal

import pytest

from triton_measured import pool
from triton_measured.records.errors import ProjectError
from triton_measured.tritons import environment


def start(function, *arguments, **options):
    return pool.Child(
        pool.server(environment(None, False), "absent"), function, *arguments, **options
    )


def answer(function, *arguments, seconds=600, **options):
    with start(function, *arguments, **options) as child:
        return child.receive(seconds)


def test_each_call_has_a_process_a_folder_and_variables_of_its_own(tmp_path):
    assert len({answer("os:getpid"), answer("os:getpid"), os.getpid()}) == 3
    assert answer("os:getcwd", folder=tmp_path) == str(tmp_path.resolve())
    assert answer("os:getenv", "COLOUR", variables={"COLOUR": "red"}) == "red"
    assert answer("os:getenv", "COLOUR") is None


def test_reports_come_before_the_result_and_output_goes_where_it_is_sent(tmp_path):
    code = "from triton_measured.pool import report; print('µ', end=''); report(1); report([2])"
    with (tmp_path / "log").open("w") as log:
        with start("builtins:exec", code, {}, output=(log.fileno(), 2)) as child:
            assert [child.receive(600) for _ in range(3)] == [1, [2], None]
        assert (tmp_path / "log").read_text() == "µ"


@pytest.mark.parametrize(
    ("call", "words", "status"),
    [
        (("builtins:int", "x"), "ValueError: invalid literal", None),
        (("os:_exit", 3), r"ended abruptly \(exit code 3\)", 3),
        (("sys:exit", 4), "exit code 4", 4),
        (("signal:raise_signal", signal.SIGKILL), "Killed", -signal.SIGKILL),
    ],
)
def test_a_call_that_is_lost_says_how(call, words, status):
    with pytest.raises(pool.Lost, match=words) as lost:
        answer(*call)
    assert lost.value.status == status


def test_a_message_for_the_user_arrives_as_it_is():
    with pytest.raises(ProjectError, match=r"^a\.py: is not valid Python"):
        answer("triton_measured.records.source:parse", "def", "a.py")


def test_a_call_that_hangs_is_killed():
    reading, writing = os.pipe()
    with pytest.raises(pool.Lost, match="ran out of time"):
        answer("time:sleep", 3600, seconds=0.1, output=(writing, 2))
    os.close(writing)
    with open(reading) as output:
        assert output.read() == ""  # which returns only when no process holds the other end


def test_a_readers_own_modules_do_not_shadow_ours(tmp_path, monkeypatch):
    (tmp_path / "socket.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANOTHER_SERVER", "1")
    assert answer("os:getcwd") == str(tmp_path.resolve())
