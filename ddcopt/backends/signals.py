"""Ctrl-C, SIGTERM and SIGHUP as one request to stop, for the length of a call.

Slurm's time limit, `timeout` and `docker stop` send SIGTERM, and a lost ssh connection sends SIGHUP.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from ddcopt.backends.child_guard import TERMINATIONS

_current: "StopRequest | None" = None  # that of the outermost open block


class StopRequest:
    """The signal handling that nested `stop_signals` blocks share.

    `signal` is the first that arrived, and stops the work. `termination` is a SIGTERM or SIGHUP that is held
    back until the work is saved.
    """

    ever_made = False  # in this process, which should then not linger at its exit

    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self.termination: signal.Signals | None = None
        self._reactions: list[Callable[[], None] | None] = []  # one for each block, the innermost last
        self._callers_handlers: dict[int, Any] = {}

    @property
    def is_termination(self) -> bool:
        """Whether SIGTERM or SIGHUP has arrived, so that nobody may be there to press Ctrl-C."""
        return self.termination is not None

    def _install(self) -> None:
        for number in [signal.SIGINT, *TERMINATIONS]:
            handler = signal.getsignal(number)
            if handler not in (signal.SIG_IGN, None):  # `nohup` keeps its meaning
                self._callers_handlers[number] = handler
                signal.signal(number, self._handle)

    def _restore(self) -> None:
        for number, handler in self._callers_handlers.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number in TERMINATIONS and self.termination is None:
            self.termination = signal.Signals(number)
        if self.signal is not None:  # `timeout` signals the process and then its group
            return
        self.signal = signal.Signals(number)
        StopRequest.ever_made = True
        if signal.SIGINT in self._callers_handlers:
            signal.signal(signal.SIGINT, self._callers_handlers[signal.SIGINT])
        on_stop = self._reactions[-1] if self._reactions else None
        if on_stop is None:
            raise KeyboardInterrupt
        on_stop()


@contextmanager
def stop_signals(on_stop: Callable[[], None] | None = None) -> Iterator[StopRequest]:
    """Within the block, the first Ctrl-C, SIGTERM or SIGHUP calls `on_stop`, or raises KeyboardInterrupt.

    A later Ctrl-C acts as it does outside the block. Blocks nest, and the innermost one decides. The
    outermost one restores the caller's handlers and then passes SIGTERM or SIGHUP on, which usually ends the
    process: so save the work within the block. Off the main thread the block does nothing.
    """
    global _current
    if threading.current_thread() is not threading.main_thread():
        yield StopRequest()
        return
    outer = _current
    request = _current or StopRequest()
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
            if request.termination is not None:
                _pass_on(request.termination)


def _pass_on(termination: signal.Signals) -> None:
    """Let the signal do what it would have done without ddcopt."""
    is_fatal = signal.getsignal(termination) == signal.SIG_DFL
    with suppress(OSError, ValueError):  # the terminal may have hung up
        if is_fatal and isinstance(sys.exception(), Exception):
            traceback.print_exc()  # it may say where a result was rescued
        print(end="", flush=True)
    signal.raise_signal(termination)
    if is_fatal:  # the first process of a container is immune to the default action
        sys.exit(128 + termination)


def _leave_signals_to_the_fork() -> None:
    global _current
    if _current is not None:
        _current._restore()
        _current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_signals_to_the_fork)
