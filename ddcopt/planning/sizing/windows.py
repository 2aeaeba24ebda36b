"""Where the capacity LP counts the jobs: stretches of time and moments that they cannot avoid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ddcopt.bounds.critical_path import earliest_starts, least_durations, tails
from ddcopt.bounds.moments import Moments
from ddcopt.problem.tables import Problem

Stay = tuple[int, ...] | None
_LATER_JOBS = (1, 3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64)  # a stretch begins where these are left
_MOMENT_COUNTS = (1, 2, 3, 4)
_LOADS = ("demand", "bandwidth")
_PEAKS_OF_A_KIND = 16
_MOST_PEAKS = 40


class Windows(NamedTuple):
    """The length of each window, in ticks or in moments, and how much of it a job must take.

    `stay(job, duration)` is that by window, and never falls as the duration grows. It is None if a job of
    this duration cannot meet the requirement at all.
    """

    lengths: list[int]
    stay: Callable[[int, int], Stay]


def windows_before(problem: Problem, deadline: int) -> Windows:
    """The time from some earliest starts to the deadline, and a few sets of evenly spaced moments."""
    heads = earliest_starts(problem)
    after_end = tails(problem)
    rising = sorted(heads)
    starts = sorted({rising[int((1 - part) * len(rising))] for part in _LATER_JOBS})
    starts = [start for start in starts if start < deadline]
    spaced = [Moments(deadline, count, starts[0]) for count in _MOMENT_COUNTS] if starts else []

    def stay(job: int, duration: int) -> Stay:
        if heads[job] + duration + after_end[job] > deadline:
            return None
        ticks = (max(0, duration - max(0, start - heads[job])) for start in starts)
        return (*ticks, *(moments.covered(duration) for moments in spaced))

    return Windows([*(deadline - start for start in starts), *(moments.number for moments in spaced)], stay)


def windows_at_peaks(problem: Problem) -> Windows:
    """The moments at which most is in demand, for jobs that start at their release."""
    peaks = peak_moments(problem)
    release = problem.release

    def stay(job: int, duration: int) -> tuple[int, ...]:
        return tuple(int(release[job] <= peak < release[job] + duration) for peak in peaks)

    return Windows([1] * len(peaks), stay)


def peak_moments(problem: Problem) -> list[int]:
    """For each kind the release at which its demand is highest, then for each the next highest, and so on."""
    release = np.array(problem.release, np.int64)
    arrivals = np.unique(release)
    lengths = np.array([min(ticks, 2**61) for ticks in least_durations(problem)], np.int64)
    first = np.searchsorted(arrivals, release)
    after = np.searchsorted(arrivals, release + lengths)
    ranked = []
    for field, kind in sorted({(f, k) for s in problem.shapes for f in _LOADS for k in getattr(s.job, f)}):
        amounts = np.array([float(getattr(job, field).get(kind, 0)) for job in problem.jobs])
        change = np.bincount(first, amounts, len(arrivals) + 1) - np.bincount(
            after, amounts, len(arrivals) + 1
        )
        highest = np.argsort(-np.cumsum(change)[:-1], kind="stable")[:_PEAKS_OF_A_KIND]
        ranked += [(rank, int(moment)) for rank, moment in enumerate(arrivals[highest])]
    ranked.sort(key=lambda pair: pair[0])
    return list(dict.fromkeys(moment for _, moment in ranked))[:_MOST_PEAKS]
