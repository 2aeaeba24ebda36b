"""Getting the search's kernels ready. Compiling cannot be interrupted, so a child process does it.

The child ends with this process. What it has compiled by then is on disk, and the next one goes on there.
"""

import atexit
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, int64, typeof
from numba.core import event

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.backends.locking import locked
from ddcopt.backends.signals import StopRequest
from ddcopt.errors import UnsoundResult
from ddcopt.search.dispatch_kernel import dispatch
from ddcopt.search.signatures import KERNEL_GROUPS

_USEFUL_SECONDS = 2.0  # the child needs a part of them to start
_MOST_SECONDS_AT_EXIT = 5.0
_CACHE = Path(dispatch.stats.cache_path)
_lock = threading.Lock()
_compilers: dict[str, threading.Thread] = {}


class _NotOnDisk(Exception):
    pass


class _NoCompiling(event.Listener):
    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith(__package__):
            raise _NotOnDisk

    def on_end(self, compiling: Any) -> None:
        pass


def kernels_ready(group: str = "makespan") -> bool:
    """Load a group of kernels, and say whether that worked. If they are not on disk, start compiling them."""
    with _lock:
        if group not in _compilers:
            with suppress(_NotOnDisk), event.install_listener("numba:compile", _NoCompiling()):
                _load_or_compile(group)
                return True
            child = ChildProcess({"NUMBA_CACHE_DIR": config.CACHE_DIR})
            _compilers[group] = threading.Thread(target=_compile_in, args=[child, group], daemon=True)
            _compilers[group].start()
            atexit.unregister(_wait_for_some_progress)
            atexit.register(_wait_for_some_progress, _compilers[group], time.time())
        if _compilers[group].is_alive():
            return False
        _load_or_compile(group)  # compiles here only if the child has failed
        return True


def wait_for_kernels(*groups: str) -> None:
    """Return once these groups of kernels, or else all, are compiled and loaded."""
    while not all(kernels_ready(group) for group in groups or KERNEL_GROUPS):
        time.sleep(0.05)


def _compile_in(child: ChildProcess, group: str) -> None:
    with child, suppress(ChildDied, UnsoundResult):
        child.call(f"{__name__}:_compile_once", group)


def _compile_once(group: str, send: Send) -> None:
    with locked(_CACHE / "compiling.lock", wait=True):  # the runs of a study share the work
        _load_or_compile(group)


def _wait_for_some_progress(compiler: threading.Thread, started: float) -> None:
    """Without this wait, a series of very short solves would never get the search compiled."""
    deadline = time.monotonic() + _MOST_SECONDS_AT_EXIT
    with suppress(KeyboardInterrupt):
        while compiler.is_alive() and not StopRequest.ever_made and time.monotonic() < deadline:
            if any(path.stat().st_mtime > started + _USEFUL_SECONDS for path in _CACHE.glob("*.nbc")):
                return
            time.sleep(0.05)


def _load_or_compile(group: str) -> None:
    for kernel, arguments in KERNEL_GROUPS[group]().items():
        if not kernel.signatures:
            kernel.compile(tuple(int64 if type(value) is int else typeof(value) for value in arguments))
            kernel.disable_compile()
