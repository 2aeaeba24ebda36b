"""A quick, good schedule. The optimum is no longer, so a ratio against it is never overstated."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape, Split
from ddcopt.problem.topology import UNLIMITED

_MOST_PLACEMENTS = 40  # that packing tries for a job
_MOST_SHAPES = 5000  # in the cache of placements

Loads = tuple[tuple[int, int], ...]  # (resource, amount)
PlacementsByDuration = list[tuple[int, list[Loads]]]  # a job's placements by duration, the shortest first


class PackingHint(NamedTuple):
    """How a job is packed: jobs go by rising `priority`, and `pick` chooses among equal placements."""

    priority: float
    pick: float


def random_hint(rng: Random) -> PackingHint:
    """A hint drawn uniformly."""
    return PackingHint(rng.random(), rng.random())


class PlacementCache:
    """The placements of the shapes met so far, which hold for every problem on one data centre."""

    def __init__(self) -> None:
        self._known: dict[Hashable, dict[Pace, list[Loads]]] = {}

    def options(self, problem: Problem, number: int) -> PlacementsByDuration:
        """Empty if the job has no allowed placement."""
        job = problem.jobs[number]
        key = (job.demand, job.bandwidth, job.requires, job.max_latency)
        if key not in self._known:
            if len(self._known) == _MOST_SHAPES:
                self._known.clear()
            by_pace = self._known[key] = {}
            for footprint in _placements(problem, problem.shape_of[number]):
                loads = tuple(use for use in footprint.uses.items() if problem.capacity[use[0]] < UNLIMITED)
                by_pace.setdefault(footprint.pace, []).append(loads)
        by_duration: dict[int, list[Loads]] = {}
        for pace, placements in self._known[key].items():
            by_duration.setdefault(problem.duration(number, pace), []).extend(placements)
        return sorted(by_duration.items())


def pack(
    capacity: Sequence[int], options: Sequence[PlacementsByDuration], hints: Sequence[PackingHint]
) -> int:
    """The makespan when each job in turn ends as early as it can, and none starts before the last did."""
    free = list(capacity)
    now = 0
    makespan = 0
    running: list[tuple[int, Loads]] = []
    for job in sorted(range(len(hints)), key=hints.__getitem__):
        now, end, loads = _earliest_end(options[job], hints[job].pick, free.copy(), running, now)
        while running and running[0][0] <= now:
            _give_back(free, running.pop(0)[1])
        for resource, amount in loads:
            free[resource] -= amount
        running = sorted([*running, (end, loads)])
        makespan = max(makespan, end)
    return makespan


def _earliest_end(
    options: PlacementsByDuration, pick: float, free: list[int], running: list[tuple[int, Loads]], now: int
) -> tuple[int, int, Loads]:
    best: tuple[int, int, Loads] = (now, UNLIMITED, ())
    for start, ended in ((now, ()), *running):
        if start + options[0][0] >= best[1]:
            break
        _give_back(free, ended)
        for duration, placements in options:
            if start + duration >= best[1]:
                break
            if (loads := _first_that_fits(placements, pick, free)) is not None:
                best = (start, start + duration, loads)
    return best


def _first_that_fits(placements: list[Loads], pick: float, free: list[int]) -> Loads | None:
    first = int(pick * len(placements))
    for loads in placements[first:] + placements[:first]:
        for resource, amount in loads:
            if amount > free[resource]:
                break
        else:
            return loads
    return None


def _give_back(free: list[int], loads: Loads) -> None:
    for resource, amount in loads:
        free[resource] += amount


def _placements(problem: Problem, shape: Shape) -> list[Footprint]:
    """All of them if they are few; else one of each pace, and others spread over the data centre."""
    placements = placements_of(problem)
    paced = placements.paced(shape)
    every = list(islice(placements.every(shape), _MOST_PLACEMENTS + 1)) if paced else []
    if len(every) <= _MOST_PLACEMENTS:
        return every
    rng = Random(0)
    splits = list(dict.fromkeys(footprint.split for footprint in paced))
    drawn = (_near_one_another(problem, splits[n % len(splits)], rng) for n in range(_MOST_PLACEMENTS))
    return [*paced, *(footprint for found in drawn for footprint in found)]


def _near_one_another(problem: Problem, split: Split, rng: Random) -> Iterator[Footprint]:
    """A random first pool with the nearest pools of the other kinds, if that is allowed."""
    placements = placements_of(problem)
    topology = problem.topology
    pools: tuple[int, ...] = ()
    for kind in split.kinds:
        if not (candidates := placements.reachable_pools(pools, kind)):
            return
        for above in topology.lineage[pools[0]] if pools else ():
            if below := [pool for pool in candidates if above in topology.lineage[pool]]:
                candidates = below
                break
        pools += (rng.choice(candidates),)
        if not placements.fits_empty(split, pools):
            return
    footprint = problem.footprint(split, pools)
    if footprint.pace.within_limit:
        yield footprint
