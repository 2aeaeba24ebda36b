"""Where runs go: to processes on this machine or to Dask's workers, through one loop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import NamedTuple

from ddcopt.comparing.benchmark.folder import StudyRun
from ddcopt.comparing.benchmark.process import FinishedRun, RunTask, run_with_inputs


class Runner(NamedTuple):
    """Somewhere to send runs."""

    submit: Callable[[RunTask], Future[FinishedRun]]
    collect: Callable[[Future[FinishedRun]], FinishedRun]
    slots: Callable[[], int]  # how many runs may be under way now


@contextmanager
def local_runner(parallel: int) -> Iterator[Runner]:
    """A runner that makes `parallel` runs at a time on this machine, and kills those left at its end."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(parallel) as pool:
        try:
            yield Runner(
                lambda task: pool.submit(run_with_inputs, task, cancelled.is_set),
                Future.result,
                lambda: parallel,
            )
        finally:
            cancelled.set()


def run_all(
    runner: Runner,
    runs: Iterable[StudyRun],
    task_of: Callable[[StudyRun], RunTask],
    meanwhile: Callable[[], None],
) -> Iterator[tuple[StudyRun, FinishedRun, float]]:
    """Each run as it ends, with its wall seconds. `meanwhile` is called at least every two seconds."""
    waiting = deque(runs)
    active: dict[Future[FinishedRun], tuple[StudyRun, float]] = {}
    while waiting or active:
        for _ in range(min(len(waiting), runner.slots() - len(active))):
            run = waiting.popleft()
            active[runner.submit(task_of(run))] = run, time.monotonic()
        meanwhile()
        for future in wait(active, timeout=2, return_when=FIRST_COMPLETED).done:
            run, started = active.pop(future)
            yield run, runner.collect(future), time.monotonic() - started
