"""Locks on a file system without `flock`."""

import errno
import fcntl
import os
import signal
import threading
from pathlib import Path

import pytest
from filelock import Timeout

from ddcopt.backends import locking
from tests.support.studies import running, wait_until

HOLDER = """if True:
    import errno, fcntl, pathlib, sys, time
    from ddcopt.backends.locking import locked

    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    fcntl.flock = flock
    with locked(pathlib.Path(sys.argv[1]), wait=False):
        print("held", flush=True)
        time.sleep(600)
"""


@pytest.fixture(autouse=True)
def no_flock(request, monkeypatch):
    code = getattr(request, "param", errno.ENOSYS)

    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locking, "_HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(locking, "_SILENCE_SECONDS", 180)


def kill(holder, monkeypatch):
    holder.send_signal(signal.SIGKILL)
    holder.wait()
    monkeypatch.setattr(locking, "_SILENCE_SECONDS", 0.1)


def test_a_running_bench_keeps_others_out_and_a_killed_one_does_not(library, cli, monkeypatch):
    command = "bench", "five", "--methods", "ff", "--out", "study"
    with running("-c", HOLDER, "study/.lock") as holder:
        assert holder.stdout.readline() == "held\n"
        assert "another bench command is running" in cli(*command).err
        kill(holder, monkeypatch)
    assert "1 runs made" in cli(*command).out
    assert not list(Path("study").glob("*.lease"))


def test_a_killed_compiler_does_not_hang_the_next(tmp_path, monkeypatch):
    from ddcopt.search import readiness

    compiled = []
    monkeypatch.setattr(readiness, "_CACHE", tmp_path)
    monkeypatch.setattr(readiness, "_load_or_compile", compiled.append)
    with running("-c", HOLDER, tmp_path / "compiling.lock") as holder:
        assert holder.stdout.readline() == "held\n"
        kill(holder, monkeypatch)
    readiness._compile_once("makespan", print)
    assert compiled == ["makespan"]


@pytest.mark.parametrize("no_flock", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True)
def test_one_who_waits_gets_the_lock_when_it_is_released(tmp_path):
    (lock := tmp_path / "a.lock").write_text("4711\nanother-node\n")  # as filelock leaves it after a kill
    events = []

    def wait():
        with locking.locked(lock, wait=True):
            events.append("acquired")

    with locking.locked(lock, wait=False):
        threading.Thread(target=wait, daemon=True).start()
        with pytest.raises(Timeout), locking.locked(lock, wait=False):
            pass
        events.append("released")
    wait_until(lambda: len(events) == 2)
    assert events == ["released", "acquired"]
