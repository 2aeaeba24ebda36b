"""Saving work as it goes on, so that neither a stop nor kill -9 nor lack of memory loses much of it.

`stoppable` is for work that consists of many runs, and saves between them. A single solve has no such pauses,
so `checkpoints` saves it from another thread.
"""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from ddcopt.backends.run import Run
from ddcopt.backends.signals import stop_signals
from ddcopt.errors import InputError
from ddcopt.files import PathLike, is_device, write_or_rescue
from ddcopt.formats.json_document import ResultWriter
from ddcopt.problem.result import Result

UNFINISHED = "unfinished"  # the stop reason of a checkpoint
_FREE_SECONDS = 0.25  # of saving, which any work may spend beside its share
_SHARE_BETWEEN_RUNS = 0.05  # the most of the time that saving takes between runs
_SHARE_DURING_A_SOLVE = 0.1  # and the most during a solve
_LEAST_SECONDS_BETWEEN = 1.0  # two checkpoints of a solve
_POLL_SECONDS = 0.25


class Checkpoints:
    """Calls `save` after changes, but not so often that saving takes more than a twentieth of the time.

    At the end of a `stoppable` block, `final` is what the work has come to.
    """

    final: Any

    def __init__(self, save: Callable[[], object]) -> None:
        self._save = save
        self._changed = False
        self._started = time.monotonic()
        self._spent = 0.0

    def note_change(self) -> None:
        """There is something new, which is saved now if there is time for that."""
        self._changed = True
        self.catch_up()

    def catch_up(self, at_any_cost: bool = False) -> None:
        """Save a change for which there was no time, if there now is."""
        now = time.monotonic()
        has_time = self._spent <= _FREE_SECONDS + _SHARE_BETWEEN_RUNS * (now - self._started)
        if self._changed and (has_time or at_any_cost):
            self._changed = False
            self._save()
            self._spent += time.monotonic() - now


@contextmanager
def stoppable(
    so_far: Callable[[bool], object], checkpoint: Callable[[Any], object] | None
) -> Iterator[Checkpoints]:
    """A block that Ctrl-C, SIGTERM or SIGHUP ends early, with nothing raised and nothing lost.

    Call `note_change` on what this yields after each run, and read its `final` after the block.

    Args:
        so_far: gives what the work has come to, such as a table. It is told whether a stop ended the work.
        checkpoint: saves that. It is called after changes, before an error leaves the block, and before
            SIGTERM or SIGHUP takes its course, which usually ends the program.
    """
    work = Checkpoints(lambda: checkpoint and checkpoint(so_far(False)))
    interrupted = False
    with stop_signals():
        try:
            yield work
        except KeyboardInterrupt:
            interrupted = True
        except Exception:
            work.catch_up(at_any_cost=True)
            raise
        with stop_signals(on_stop=lambda: None) as stop:
            work.final = so_far(interrupted)
            if checkpoint and stop.is_termination:
                checkpoint(work.final)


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

    @run.stopping_on_error()
    def keep_saving() -> None:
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
            finished.wait(max(_LEAST_SECONDS_BETWEEN, cost / _SHARE_DURING_A_SOLVE) - _POLL_SECONDS)

    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(keep_saving)
        try:
            yield
        finally:
            finished.set()
        saving.result()
