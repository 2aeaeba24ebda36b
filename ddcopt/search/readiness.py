"""Getting the search's kernels ready. Compiling cannot be interrupted, so a child process does it.

The child ends with this process. What it has compiled by then is on disk, and the next one goes on there.
"""

import atexit
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numba import config, int64, typeof
from numba.core import event

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.backends.signals import StopRequest
from ddcopt.errors import UnsoundResult
from ddcopt.search.dispatch_kernel import JobColumns, Offers, Queues, dispatch
from ddcopt.search.drawing_kernel import Catalogue
from ddcopt.search.overload_kernel import MoveSettings, Scratch, TimeGrid, book_all, resolve_overloads
from ddcopt.search.timeline_kernel import Timelines, place_in_order

_USEFUL_SECONDS = 2.0  # the child needs a part of them to start
_MOST_SECONDS_AT_EXIT = 5.0
_CACHE = Path(dispatch.stats.cache_path)
_lock = threading.Lock()
_compiler: threading.Thread | None = None


class _NotOnDisk(Exception):
    pass


class _NoCompiling(event.Listener):
    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith(__package__):
            raise _NotOnDisk

    def on_end(self, compiling: Any) -> None:
        pass


def kernels_ready() -> bool:
    """Load the kernels, and say whether that worked. If they are not on disk, start compiling them."""
    global _compiler
    with _lock:
        if _compiler is None:
            with suppress(_NotOnDisk), event.install_listener("numba:compile", _NoCompiling()):
                _load_or_compile()
                return True
            child = ChildProcess({"NUMBA_CACHE_DIR": config.CACHE_DIR})
            _compiler = threading.Thread(target=_compile_in, args=[child], daemon=True)
            _compiler.start()
            atexit.register(_wait_for_some_progress, _compiler, time.time())
        if _compiler.is_alive():
            return False
        _load_or_compile()  # compiles here only if the child has failed
        return True


def wait_for_kernels() -> None:
    """Return once the kernels are compiled and loaded."""
    while not kernels_ready():
        time.sleep(0.05)


def _compile_in(child: ChildProcess) -> None:
    with child, suppress(ChildDied, UnsoundResult):
        child.call(f"{__name__}:_compile_once")


def _compile_once(task: None, send: Send) -> None:
    with FileLock(_CACHE / "compiling.lock"):  # the runs of a study share the work
        _load_or_compile()


def _wait_for_some_progress(compiler: threading.Thread, started: float) -> None:
    """Without this wait, a series of very short solves would never get the search compiled."""
    deadline = time.monotonic() + _MOST_SECONDS_AT_EXIT
    with suppress(KeyboardInterrupt):
        while compiler.is_alive() and not StopRequest.ever_made and time.monotonic() < deadline:
            if any(path.stat().st_mtime > started + _USEFUL_SECONDS for path in _CACHE.glob("*.nbc")):
                return
            time.sleep(0.05)


def _load_or_compile() -> None:
    row, table, floats = np.zeros(1, np.int64), np.zeros((1, 1), np.int64), np.zeros(1)
    cells, cell_table = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    catalogue = Catalogue(table, floats, floats, table, row, table, row, table)
    grid = TimeGrid(cell_table, cell_table, cells, cells, table, table, floats, table)
    scratch = Scratch(table, cells, row, row, row, MoveSettings(0, 0, 0, 0.0, 0.0, 0.0, 0.0))
    work = JobColumns(table, row, row, row, floats, row, 0.0, 0.0)
    queues = Queues(row, row, row, row, row, row, row, row, np.zeros((1, 1)), table)
    examples = {
        dispatch: (catalogue, work, queues, Offers(table, row, floats, table, row, 0), 0.0, 0, 0),
        place_in_order: (catalogue, Timelines(table, table), table, row, table, row, True),
        book_all: (catalogue, grid),
        resolve_overloads: (catalogue, grid, scratch, table, 0, 0, 0),
    }
    for kernel, arguments in examples.items():
        if not kernel.signatures:
            kernel.compile(tuple(int64 if type(value) is int else typeof(value) for value in arguments))
            kernel.disable_compile()
