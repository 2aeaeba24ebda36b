"""The load over time: the sum of amounts that are each held from a start to an end."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ddcopt.problem.tables import Problem, Schedule
from ddcopt.problem.topology import UNLIMITED


class Hold(NamedTuple):
    """A job's use of one resource, from `start` to `end`."""

    job: int
    start: int
    end: int
    amount: int


def holds_of(problem: Problem, schedule: Schedule) -> dict[int, list[Hold]]:
    """The holds on each resource that is in use and has a limit."""
    holds = defaultdict(list)
    for job, (start, end, footprint) in enumerate(schedule):
        for resource, amount in footprint.uses.items() if end > start else ():
            if problem.capacity[resource] < UNLIMITED:
                holds[resource].append(Hold(job, start, end, amount))
    return dict(holds)


class Timeline:
    """A step function of time, found by a sweep over the starts and the ends.

    Args:
        spans: each is (start, end, amount), and the amount counts over [start, end). Times are at least 0.
            An amount is one number, or a row of numbers with a column for each quantity.
        dtype: `object` computes exactly, with integers of any size or decimals. `float` is quicker.

    Attributes:
        times: 0 and every start and end, once each and in rising order.
        loads: the load from each of the `times` to the next. The last is 0.
    """

    def __init__(self, spans: Iterable[tuple[Any, Any, Any]], dtype: type = object) -> None:
        starts, ends, amounts = tuple(zip(*spans, strict=True)) or ((), (), ())
        held: np.ndarray = np.array(amounts, dtype)
        moments: np.ndarray = np.array([0, *starts, *ends], dtype)
        self.times, step_of = np.unique(moments, return_inverse=True)
        changes: np.ndarray = np.zeros((len(self.times), *held.shape[1:]), dtype)
        np.add.at(changes, step_of[1:], np.concatenate([held, -held]))
        # Rounding of floats must leave no load below 0, and none after the last end.
        self.loads = np.maximum(changes.cumsum(axis=0), 0)
        self.loads[-1] = 0

    @property
    def peak(self) -> Any:
        """The highest load."""
        return self.loads.max(axis=0)

    def at(self, times: Any) -> Any:
        """The load at a time, or the loads at several."""
        return self.loads[np.searchsorted(self.times, np.asarray(times, self.times.dtype), "right") - 1]

    def mean(self, first: float, last: float) -> Any:
        """The time average from `first` to `last`. If no time passes, it is the load at `first`."""
        if last <= first:
            return self.at(first)
        return np.diff(self.times.clip(first, last), append=last) @ self.loads / (last - first)
