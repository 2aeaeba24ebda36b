"""Getting the kernels ready. Compiling cannot be interrupted, so another process does it."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numba import int64, typeof
from numba.core import event

from ddcopt.search.dispatch_kernel import Offers, Queues, Work, dispatch
from ddcopt.search.drawing_kernel import Catalogue
from ddcopt.search.overlap_kernel import Grid, Scratch, Tuning, book_all, untangle
from ddcopt.search.timeline_kernel import Timelines, place_in_order

_lock = threading.Lock()
_compiler: subprocess.Popen[bytes] | None = None


class _NotOnDisk(Exception):
    pass


class _NoCompiling(event.Listener):
    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] in (dispatch, place_in_order, book_all, untangle):
            raise _NotOnDisk

    def on_end(self, compiling: Any) -> None:
        pass


def kernels_ready() -> bool:
    """Load the kernels. If they have to be compiled first, set that going and say no."""
    global _compiler
    with _lock:
        if _compiler is not None and _compiler.poll() is None:
            return False
        if _compiler is not None or untangle.stats.cache_path is None:
            _load_or_compile()  # compiles here only if the disk cannot keep the result
            return True
        try:
            with event.install_listener("numba:compile", _NoCompiling()):
                _load_or_compile()
        except _NotOnDisk:
            _compiler = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # it finishes even if this run is short or is interrupted
            )
            return False
        return True


def wait_for_kernels() -> None:
    """For measurements, which must not include the one compilation."""
    while not kernels_ready():
        time.sleep(0.05)


def _load_or_compile() -> None:
    row, table, floats = np.zeros(1, np.int64), np.zeros((1, 1), np.int64), np.zeros(1)
    cells, cell_table = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    catalogue = Catalogue(table, floats, floats, table, row, table, table[0])
    grid = Grid(cell_table, cell_table, cells, cells, table, table, floats, table)
    scratch = Scratch(table, cells, row, row, row, Tuning())
    work = Work(table, row, row, row, floats, row)
    queues = Queues(row, row, row, row, row, row, row, row, np.zeros((1, 1)), table)
    examples = {
        dispatch: (catalogue, work, queues, Offers(table, row, floats, table, row), 0.0, 0, 0),
        place_in_order: (catalogue, Timelines(table, table), table, row, table, row, True),
        book_all: (catalogue, grid),
        untangle: (catalogue, grid, scratch, table, 0, 0),
    }
    for kernel, arguments in examples.items():
        if not kernel.signatures:
            kernel.compile(tuple(int64 if type(value) is int else typeof(value) for value in arguments))
            kernel.disable_compile()


if __name__ == "__main__":
    with FileLock(Path(untangle.stats.cache_path, "compiling.lock")):  # the runs of a study compile once
        _load_or_compile()
