"""Where runs go: to processes on this machine or to Dask's workers, through one loop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from ddcopt.comparing.benchmark.folder import StudyRun
from ddcopt.comparing.benchmark.process import RunTask, run_in_process
from ddcopt.comparing.outcomes import Attempt, failed_attempt
from ddcopt.errors import InputError

_CONNECT_SECONDS = 15


class Runner(NamedTuple):
    """Somewhere to send runs."""

    submit: Callable[[RunTask], Future[Attempt]]
    collect: Callable[[Future[Attempt]], Attempt]
    slots: Callable[[], int]  # how many runs may be under way now


@contextmanager
def local_runner(parallel: int) -> Iterator[Runner]:
    """A runner that makes `parallel` runs at a time on this machine, and kills those left at its end."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(parallel) as pool:
        try:
            yield Runner(
                lambda task: pool.submit(run_in_process, task, cancelled.is_set),
                Future.result,
                lambda: parallel,
            )
        finally:
            cancelled.set()


@contextmanager
def cluster_runner(address: str, parallel: int | None) -> Iterator[Runner]:
    """A runner on Dask. The scheduler hands the run of a lost worker to another, and workers may join."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'ddcopt[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def ask(question: Callable[[], Any]) -> Any:
        try:
            return question()
        except KilledWorker as error:
            return failed_attempt(
                "crashed", f"each of the {error.allowed_failures + 1} workers that ran it died", 0
            )
        except Exception as error:
            raise InputError(
                f"the cluster at {address} failed ({type(error).__name__}: {error}); "
                "finished runs are kept, and the same command resumes"
            ) from None

    with client:
        executor = client.get_executor(pure=False)
        yield Runner(
            lambda task: ask(lambda: executor.submit(run_in_process, task)),
            lambda future: ask(future.result),
            lambda: max(1, min(parallel or 2**31, sum(ask(client.nthreads).values()))),
        )


def run_all(
    runner: Runner,
    runs: Iterable[StudyRun],
    task_of: Callable[[StudyRun], RunTask],
    meanwhile: Callable[[], None],
) -> Iterator[tuple[StudyRun, Attempt, float]]:
    """Each run as it ends, with its wall seconds. `meanwhile` is called at least every two seconds."""
    waiting = deque(runs)
    active: dict[Future[Attempt], tuple[StudyRun, float]] = {}
    while waiting or active:
        for _ in range(min(len(waiting), runner.slots() - len(active))):
            run = waiting.popleft()
            active[runner.submit(task_of(run))] = run, time.monotonic()
        meanwhile()
        for future in wait(active, timeout=2, return_when=FIRST_COMPLETED).done:
            run, started = active.pop(future)
            yield run, runner.collect(future), time.monotonic() - started
