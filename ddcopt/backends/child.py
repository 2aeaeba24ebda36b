"""Work in a child process, which can be ended at any moment.

HiGHS overruns its time limit in presolve, swallows Ctrl-C, deadlocks when two threads solve, and hangs in a
fork. None of that reaches a caller who only listens to a child. A child that finishes is kept for the next
task, since starting one takes a second.
"""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from typing import IO, Any

from ddcopt.errors import InputError, UnsoundResult

Send = Callable[[Any], None]
_POLL_SECONDS = 0.02
_DRAIN_SECONDS = 0.05


class ChildDied(Exception):
    """The child ended by itself in the middle of a task: it crashed, or ran out of memory."""


class _Child:
    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="ddcopt-", ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": self.scratch.name},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C, and one group with its solver
        )
        self.inbox: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as pipe:
            for message in _read_all(pipe):
                self.inbox.put(message)
        self.inbox.put(("died", None))

    def assign(self, task: bytes) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # its death is reported by `_listen`
            self.process.stdin.write(task)
            self.process.stdin.flush()

    def interrupt(self) -> None:
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGINT)

    def end(self) -> None:
        assert self.process.stdin is not None
        if hasattr(os, "killpg") and self.process.returncode is None:
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()
        self.scratch.cleanup()


_idle: dict[int, _Child] = {}  # by the id of the owning process, so that a fork starts its own


def _idle_or_new_child() -> _Child:
    child = _idle.pop(os.getpid(), None)
    if child is not None and child.process.poll() is not None:
        child.end()
        child = None
    return child or _Child()


@atexit.register
def _end_idle_child() -> None:
    if (child := _idle.pop(os.getpid(), None)) is not None:
        child.end()


def run_in_child(
    function: str,
    task: object,
    *,
    on_message: Callable[[Any], None],
    should_stop: Callable[[], bool],
    grace: Callable[[], float] = lambda: 0.0,
) -> None:
    """Call "module:name" with (task, send), until it returns or `should_stop` holds.

    What it sends goes to `on_message`. On a stop, programs that it has started get a Ctrl-C and `grace()`
    seconds to hand in what they have.
    """
    child, finished = _idle_or_new_child(), False
    try:
        # A large task fills the pipe, and the clock must be watched meanwhile.
        threading.Thread(target=child.assign, args=[pickle.dumps((function, task))], daemon=True).start()
        finished = _relay(child, on_message, should_stop)
        if not finished and (seconds := grace()):
            child.interrupt()
            last_call = time.monotonic() + seconds
            with suppress(ChildDied, InputError):  # not every program survives a Ctrl-C
                finished = _relay(child, on_message, lambda: time.monotonic() > last_call)
    except InputError:
        finished = True
        raise
    finally:
        if not finished or _idle.setdefault(os.getpid(), child) is not child:
            child.end()


def _relay(child: _Child, on_message: Callable[[Any], None], should_stop: Callable[[], bool]) -> bool:
    """Whether the task came to its end."""
    last_call = math.inf  # what has already been sent is still heard, but not for ever
    while time.monotonic() < last_call:
        if should_stop():
            last_call = min(last_call, time.monotonic() + _DRAIN_SECONDS)
        try:
            kind, content = child.inbox.get(timeout=_POLL_SECONDS)
        except Empty:
            continue
        if kind == "message":
            try:
                on_message(content)
            except InputError:
                child.end()  # it is still at work, so it must not be given another task
                raise
        elif kind == "error":
            raise content
        elif kind == "died":
            raise ChildDied(f"the solver's process ended with the code {child.process.wait()}")
        else:
            return True
    return False


def _read_all(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _serve() -> None:
    outbox, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what a solver prints must not get among the messages
    signal.signal(signal.SIGINT, lambda *_: None)
    tasks: SimpleQueue[tuple[str, object]] = SimpleQueue()

    def post(kind: str, content: object = None) -> None:
        with lock:
            outbox.write(pickle.dumps((kind, content)))
            outbox.flush()

    def take_tasks() -> None:
        try:
            for task in _read_all(sys.stdin.buffer):
                tasks.put(task)
        finally:  # the parent is gone, and no solver may outlive it
            if hasattr(os, "killpg"):
                os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(1)

    threading.Thread(target=take_tasks, daemon=True).start()
    while True:
        function, task = tasks.get()
        try:
            resolve_name(function)(task, lambda content: post("message", content))
        except InputError as error:
            post("error", error)
        except MemoryError:
            os._exit(1)
        except Exception:
            post("error", UnsoundResult(f"in the solver's process:\n{traceback.format_exc()}"))
        else:
            post("done")


if __name__ == "__main__":
    _serve()
