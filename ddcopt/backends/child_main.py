"""The program of a child process: it runs the calls that arrive on stdin, and answers on stdout."""

import faulthandler
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from ddcopt.backends.child_guard import ignore_terminations
from ddcopt.errors import InputError, UnsoundResult

Send = Callable[[Any], None]


def serve() -> None:
    """Run one call after another, until the parent ends this process."""
    calls = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    lock = threading.Lock()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):  # what a solver or a policy prints must not get among the messages
        os.dup2(nowhere, descriptor)
    faulthandler.enable()
    ignore_terminations()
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
    serve()
