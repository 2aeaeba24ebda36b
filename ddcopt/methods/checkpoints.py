"""Keeping the best result of a solve on disk while the solve goes on, against kill -9 and lack of memory."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ddcopt.backends.run import Run
from ddcopt.errors import InputError
from ddcopt.files import PathLike, is_device, write_or_rescue
from ddcopt.problem.result import Result

UNFINISHED = "unfinished"  # the stop reason of a checkpoint
_LEAST_SECONDS_BETWEEN = 1.0
_LARGEST_SHARE_OF_TIME = 0.05
_SECONDS_PER_JOB = 1e-4  # the guess at a checkpoint's cost, until one has been timed
_POLL_SECONDS = 0.25


@contextmanager
def checkpoints(run: Run, path: PathLike | None, checked_result: Callable[[Run], Result]) -> Iterator[None]:
    """During the block, another thread writes the run's best schedule and bound to `path` as they improve."""
    if path is None or is_device(path):
        yield
        return
    finished = threading.Event()

    def keep_saving() -> None:
        with run.stopping_on_error():
            _save_improvements(run, path, checked_result, finished)

    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(keep_saving)
        try:
            yield
        finally:
            finished.set()
        saving.result()


def _save_improvements(
    run: Run, path: PathLike, checked_result: Callable[[Run], Result], finished: threading.Event
) -> None:
    allowance = _LARGEST_SHARE_OF_TIME * run.options.time_limit
    cost, pause, saved = _SECONDS_PER_JOB * len(run.problem.jobs), _POLL_SECONDS, None
    while not finished.wait(pause):
        moment, pause = run.snapshot(), _POLL_SECONDS
        figures = moment.value, moment.second_value, moment.lower_bound
        # The final result follows a stop at once, and must not queue behind a checkpoint.
        ends_soon = run.should_stop() or run.time_left < 2 * cost
        if moment.schedule is None or figures == saved or cost > allowance or ends_soon:
            continue
        began = time.thread_time()  # wall time would count the waits for other threads
        result = checked_result(moment).replace(stop_reason=UNFINISHED)
        try:
            write_or_rescue(path, result.write)
        except InputError as error:
            warnings.warn(str(error), stacklevel=1)
        cost, saved = time.thread_time() - began, figures
        allowance -= cost
        pause = max(_LEAST_SECONDS_BETWEEN, cost / _LARGEST_SHARE_OF_TIME)
