"""Ctrl-C, SIGTERM and SIGHUP as one request to stop, for the length of a call.

Slurm's time limit, `timeout` and `docker stop` send SIGTERM, and a lost ssh connection sends SIGHUP.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ddcopt.backends.child_guard import TERMINATIONS


class StopRequest:
    """The signal handling that nested `stop_signals` blocks share. `signal` is the first that arrived."""

    ever_made = False  # in this process, which should then not linger at its exit

    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self._reactions: list[Callable[[], None] | None] = []  # one for each block, the innermost last
        self._callers_handlers: dict[int, Any] = {}

    @property
    def is_termination(self) -> bool:
        """Whether the request came by SIGTERM or SIGHUP, so that nobody may be there to press Ctrl-C."""
        return self.signal in TERMINATIONS

    def _install(self) -> None:
        # A worker of `multiprocessing` must die of SIGTERM, or its parent's `terminate` would hang.
        is_worker = multiprocessing.parent_process() is not None
        for number in [signal.SIGINT] if is_worker else [signal.SIGINT, *TERMINATIONS]:
            handler = signal.getsignal(number)
            if handler not in (signal.SIG_IGN, None):  # `nohup` keeps its meaning
                self._callers_handlers[number] = handler
                signal.signal(number, self._handle)

    def _restore(self) -> None:
        for number, handler in self._callers_handlers.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_first, callers_handler = self.signal is None, self._callers_handlers[number]
        if is_first:
            self.signal, StopRequest.ever_made = signal.Signals(number), True
            if signal.SIGINT in self._callers_handlers:
                signal.signal(signal.SIGINT, self._callers_handlers[signal.SIGINT])
        if number != signal.SIGINT and callable(callers_handler):
            callers_handler(number, frame)
        if is_first:  # `timeout` signals the process and then its group, and a hangup also comes twice
            on_stop = self._reactions[-1] if self._reactions else None
            if on_stop is None:
                raise KeyboardInterrupt
            on_stop()


_current: StopRequest | None = None


@contextmanager
def stop_signals(on_stop: Callable[[], None] | None = None) -> Iterator[StopRequest]:
    """Within the block, the first Ctrl-C, SIGTERM or SIGHUP calls `on_stop`, or raises KeyboardInterrupt.

    A later Ctrl-C acts as it does outside the block, and a later SIGTERM or SIGHUP is ignored. Blocks nest:
    the innermost one decides, and the outermost one restores the caller's handlers. Off the main thread the
    block does nothing.
    """
    global _current
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
        return
    outer, request = _current, _current or StopRequest()
    request._reactions.append(on_stop)
    try:
        if outer is None:
            _current = request
            request._install()
        elif request.signal is not None and on_stop is not None:
            on_stop()
        yield request
    finally:
        request._reactions.pop()
        if outer is None:
            _current = None
            request._restore()


def _leave_signals_to_the_fork() -> None:
    global _current
    if _current is not None:
        _current._restore()
        _current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_signals_to_the_fork)
