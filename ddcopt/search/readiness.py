"""Getting the search's kernels ready. Compiling cannot be interrupted, so a child process does it.

The child ends with this process. What it has compiled by then is on disk, and the next one goes on there.
"""

import atexit
import threading
import time
from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import Any

from numba import config, typeof, types
from numba.core import event

from ddcopt.backends.child import ChildDied, ChildProcess, Send
from ddcopt.backends.locking import locked
from ddcopt.backends.signals import StopRequest
from ddcopt.errors import UnsoundResult
from ddcopt.search.branching_kernel import branch
from ddcopt.search.diagram_kernel import ascend_levels, best_sets, earn_in_diagrams, keep_items
from ddcopt.search.dispatch_kernel import dispatch
from ddcopt.search.overload_kernel import book_all, resolve_overloads
from ddcopt.search.price_kernel import ascend, earn, pay
from ddcopt.search.reinsertion_kernel import insert_in_order, price_plans, redraw_nodes, ruin_and_recreate
from ddcopt.search.timeline_kernel import place_in_order

KERNEL_GROUPS = {  # a solve compiles only the groups that it needs
    "makespan": (dispatch, place_in_order, book_all, resolve_overloads),
    "branching": (branch,),
    "prices": (pay, ascend, keep_items, best_sets, earn_in_diagrams, ascend_levels),
    "costs": (insert_in_order, price_plans, ruin_and_recreate, redraw_nodes, pay, earn, ascend),
}
_USEFUL_SECONDS = 2.0  # a child that has worked this long has got past starting up
_MOST_SECONDS_AT_EXIT = 5.0  # how long the exit waits for the child to save something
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
    for kernel in KERNEL_GROUPS[group]:
        if not kernel.signatures:
            kernel.compile(_parameter_types(kernel.py_func))
            kernel.disable_compile()


def _parameter_types(function: Any) -> tuple[types.Type, ...]:
    return tuple(_numba_type(parameter.annotation) for parameter in signature(function).parameters.values())


def _numba_type(annotation: Any) -> types.Type:
    """The annotation is one of the array types of `compiling`, a named tuple, or a plain number's type."""
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0]
    if issubclass(annotation, tuple):
        return types.BaseTuple.from_types(_parameter_types(annotation), annotation)
    return typeof(annotation())
