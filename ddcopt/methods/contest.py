"""Sharing the workers among several methods, in favour of those that narrow the gap.

A free worker takes the method that has gone for the shortest time without a gain, relative to its weight.
So a method that gains goes on, and methods that are all stuck share the time by their weights.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ddcopt.backends.run import Run
from ddcopt.backends.tuning import PARAMETERS, Turns

Work = Callable[[float], object]  # takes the seconds of a turn, and returns False if no more would help


@dataclass(eq=False)
class Contestant:
    """A method whose schedules and bounds name a source that begins with `source`, or with one of them."""

    source: str | tuple[str, ...]
    work: Work
    turns: Turns
    seconds: float = 0
    seconds_without_gain: float = 0

    def __post_init__(self) -> None:
        self.seconds_without_gain = self.turns.delay * self.turns.weight

    @property
    def next_turn(self) -> float:
        return max(self.turns.first, self.turns.growth * self.seconds)

    def lag(self, run: Run) -> float:
        """The contestant with the least lag is next. One that needs a long turn must wait for it."""
        weight = self.turns.weight * (PARAMETERS.lead_weight if self._is(run.bound_source) else 1)
        return (self.seconds_without_gain + self.next_turn - self.turns.first) / weight

    def take_turn(self, run: Run) -> bool:
        """Work for a while, and say whether another turn could help."""
        before = run.snapshot()
        began = run.seconds
        goes_on = self.work(min(self.next_turn, run.time_left)) is not False
        self.seconds += run.seconds - began
        self.seconds_without_gain += run.seconds - began
        has_raised = run.lower_bound != before.lower_bound and self._is(run.bound_source)
        if has_raised or (run.value != before.value and self._is(run.schedule_source)):
            self.seconds_without_gain = 0
        return goes_on

    def _is(self, source: str | None) -> bool:
        return (source or "").startswith(self.source)


def hold_contest(run: Run, contestants: Sequence[Contestant], threads: int) -> None:
    """Go on until the run says stop. A contestant works in one thread at a time, and ties go to the first."""
    waiting = list(contestants)
    lock = threading.Lock()

    def give_turns() -> None:
        with run.stopping_on_error():
            while not run.should_stop():
                with lock:
                    if not waiting:
                        return
                    contestant = min(waiting, key=lambda each: each.lag(run))
                    waiting.remove(contestant)
                if contestant.take_turn(run):
                    with lock:
                        waiting.append(contestant)

    with ThreadPoolExecutor(threads) as pool, run.stopping_on_error():
        for future in [pool.submit(give_turns) for _ in range(threads)]:
            future.result()
