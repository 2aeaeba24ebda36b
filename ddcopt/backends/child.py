"""Running a function in a child process, which can be ended at any moment and never outlives its parent.

MILP solvers, the runs of a study and the compilation of the search all use this. HiGHS, for one, overruns its
time limit in presolve, swallows Ctrl-C, deadlocks when two threads solve, and hangs in a fork. None of that
reaches a parent that only listens to a child. `multiprocessing` and the pools built on it are no substitute:
Dask's workers cannot use them, and they leave a solver's own processes behind.
"""

import faulthandler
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
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from typing import Any, Self

from ddcopt.backends import child_guard
from ddcopt.errors import InputError, UnsoundResult

Send = Callable[[Any], None]  # takes one message of a child

_POLL_SECONDS = 0.02
_DRAIN_SECONDS = 0.05  # for the messages that are under way at a stop or a death
_EXIT_SECONDS = 2.0  # for a child that has closed its pipe to exit by itself
_ERROR_OUTPUT_BYTES = 20_000
# The kept child, by the id of the process that owns it, so that a fork starts its own.
_idle: dict[int, "ChildProcess"] = {}


class ChildDied(Exception):
    """A child process ended in the middle of a call: it exited, crashed or ran out of memory.

    `status` is its exit status, or minus the signal that killed it. `error_output` is the end of its stderr.
    """

    def __init__(self, status: int, error_output: str = "") -> None:
        self.status = status
        self.error_output = error_output
        if status < 0:
            super().__init__(f"was killed by signal {-status} ({signal.strsignal(-status)})")
        else:
            last_line = error_output.strip().rpartition("\n")[2][:500]
            super().__init__(f"ended with status {status}" + (f": {last_line}" if last_line else ""))


class ChildProcess:
    """A Python process that runs functions for this one. As a context manager, it ends with the block.

    `environment` is added to this process's variables. `scratch` is the child's temporary folder.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="ddcopt-"))
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "TMPDIR": str(self.scratch),
            **(environment or {}),
        }
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=variables,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C, and one group with its solver
        )
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", child_guard.__file__, str(self._process.pid), self.scratch],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        # Calling `end` ends the child. So does the exit of this interpreter.
        self.end = weakref.finalize(self, _end, os.getpid(), self._process, guard, self._errors)
        self._inbox: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=_receive, args=[self._process.stdout, self._inbox], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    @property
    def is_alive(self) -> bool:
        """Whether the process still exists."""
        return self._process.poll() is None

    def call(
        self,
        function: str,
        task: object = None,
        *,
        on_message: Send = lambda message: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Call the function "module:name" in the child with (task, send), and `listen` to it."""
        # A large task fills the pipe, and the clock must be watched meanwhile.
        request = pickle.dumps((function, task))
        threading.Thread(target=_write, args=[self._process.stdin, request], daemon=True).start()
        return self.listen(on_message, should_stop)

    def listen(self, on_message: Send, should_stop: Callable[[], bool]) -> bool:
        """Hand what the function sends to `on_message`, until it returns (True) or `should_stop` holds.

        An InputError of the function is raised here as it is, and any other exception as an UnsoundResult.
        """
        last_call = math.inf  # what has already been sent is still heard, but not for ever
        while time.monotonic() < last_call:
            if should_stop():
                last_call = min(last_call, time.monotonic() + _DRAIN_SECONDS)
            died = not self.is_alive
            try:
                kind, content = self._inbox.get(timeout=_DRAIN_SECONDS if died else _POLL_SECONDS)
            except Empty:
                # After a death the pipe may stay open in a process that the child forked.
                kind = "died" if died else "nothing"
                content = None
            if kind == "message":
                on_message(content)
            elif kind == "returned":
                return True
            elif kind == "raised":
                raise content
            elif kind == "died":
                raise self._death()
        return False

    def interrupt(self) -> None:
        """Send Ctrl-C to the child's programs, on which most solvers hand in what they have."""
        self._signal("SIGINT")

    def pause(self) -> None:
        """Keep the child off the processors until `resume`."""
        self._signal("SIGSTOP")

    def resume(self) -> None:
        """Let a paused child go on."""
        self._signal("SIGCONT")

    def _signal(self, name: str) -> None:
        with suppress(OSError, AttributeError):  # Windows has no process groups
            os.killpg(self._process.pid, getattr(signal, name))

    def _death(self) -> ChildDied:
        if not self.end.alive:  # the interpreter is exiting, and has ended the child
            return ChildDied(self._process.wait())
        with suppress(subprocess.TimeoutExpired):  # one that closed its pipe is of no more use
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - _ERROR_OUTPUT_BYTES))
        return ChildDied(self._process.wait(), self._errors.read().decode(errors="replace"))


def run_in_child(
    function: str,
    task: object,
    *,
    on_message: Send,
    should_stop: Callable[[], bool],
    grace: Callable[[], float] = lambda: 0.0,
) -> None:
    """Like `ChildProcess.call`, but the child is kept for the next task: a solver takes a second to load.

    On a stop, the child's programs get a Ctrl-C and `grace()` seconds to hand in what they have.
    """
    child = _idle.pop(os.getpid(), None)
    finished = False
    if child is None or not child.is_alive:
        child = ChildProcess()
    try:
        finished = child.call(function, task, on_message=on_message, should_stop=should_stop)
        if not finished and (seconds := grace()):
            child.interrupt()
            last_call = time.monotonic() + seconds
            with suppress(ChildDied, InputError):  # not every program survives a Ctrl-C
                finished = child.listen(on_message, lambda: time.monotonic() > last_call)
    finally:
        if not finished or _idle.setdefault(os.getpid(), child) is not child:
            child.end()


def _write(pipe: Any, request: bytes) -> None:
    with suppress(OSError, ValueError):  # `listen` reports the child's death
        pipe.write(request)
        pipe.flush()


def _receive(pipe: Any, inbox: SimpleQueue[tuple[str, Any]]) -> None:
    with pipe, suppress(Exception):  # a message that is cut short can raise anything
        while True:
            inbox.put(pickle.load(pipe))
    inbox.put(("died", None))


def _end(owner: int, process: Any, guard: subprocess.Popen[bytes], errors: Any) -> None:
    if os.getpid() == owner:  # a fork must leave its parent's children alone
        guard.communicate(b"end")
        process.kill()
        process.wait()
        with errors, suppress(OSError):
            process.stdin.close()


def _serve() -> None:
    """The program of a child: its calls arrive on stdin, and its answers leave on stdout.

    Run one call after another, until the parent ends this process.
    """
    calls = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    lock = threading.Lock()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):  # what a solver or a policy prints must not get among the messages
        os.dup2(nowhere, descriptor)
    faulthandler.enable()
    child_guard.ignore_terminations()
    signal.signal(signal.SIGINT, lambda *_: None)  # unlike SIG_IGN, this is not passed on to a solver

    def post(kind: str, content: object = None) -> None:
        message = pickle.dumps((kind, content))  # outside the lock, since an audit hook may post meanwhile
        with lock:
            answers.write(message)
            answers.flush()

    while True:
        function, task = pickle.load(calls)
        try:
            resolve_name(function)(task, lambda content: post("message", content))
        except InputError as error:
            post("raised", error)
        except MemoryError:
            sys.exit("out of memory")
        except Exception:
            post("raised", UnsoundResult(f"in a child process:\n{traceback.format_exc()}"))
        else:
            post("returned")


if __name__ == "__main__":
    _serve()
