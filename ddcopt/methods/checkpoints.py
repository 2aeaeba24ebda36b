"""Keeping the best result of a solve on disk while the solve goes on, against kill -9 and lack of memory."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from ddcopt.backends.run import Run
from ddcopt.errors import InputError
from ddcopt.files import PathLike, is_device, write_or_rescue
from ddcopt.formats.result_json import ResultWriter
from ddcopt.problem.result import Result

UNFINISHED = "unfinished"  # the stop reason of a checkpoint
_LEAST_SECONDS_BETWEEN = 1.0
_LARGEST_SHARE_OF_TIME = 0.1
_POLL_SECONDS = 0.25


@contextmanager
def checkpoints(
    run: Run, path: PathLike | None, writer: ResultWriter, checked_result: Callable[[Run], Result]
) -> Iterator[None]:
    """During the block, another thread writes the run's best schedule and bound to `path` as they improve."""
    if path is None or is_device(path):
        yield
        return
    finished = threading.Event()

    def save(moment: Run) -> None:
        result = checked_result(moment).replace(stop_reason=UNFINISHED)
        try:
            write_or_rescue(path, partial(writer.checkpoint, result))
        except InputError as error:
            warnings.warn(str(error), stacklevel=1)

    def keep_saving() -> None:
        with run.stopping_on_error():
            _save_improvements(run, save, finished)

    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(keep_saving)
        try:
            yield
        finally:
            finished.set()
        saving.result()


def _save_improvements(run: Run, save: Callable[[Run], None], finished: threading.Event) -> None:
    """The first schedule is saved whatever that costs. Later ones wait for their share of the time."""
    saved = None
    cost = 0.0
    while not finished.wait(_POLL_SECONDS):
        moment = run.snapshot()
        figures = (
            moment.value,
            moment.second_value,
            moment.lower_bound,
            moment.second_bound,
            moment.certificate,
        )
        # The final result follows a stop at once, and should not queue behind a checkpoint.
        ends_soon = run.should_stop() or run.time_left < 2 * cost
        if moment.schedule is None or figures == saved or (ends_soon and saved is not None):
            continue
        began = time.thread_time()  # wall time would count the waits for other threads
        save(moment)
        cost = time.thread_time() - began
        saved = figures
        finished.wait(max(_LEAST_SECONDS_BETWEEN, cost / _LARGEST_SHARE_OF_TIME) - _POLL_SECONDS)
