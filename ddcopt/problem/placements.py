"""The placements of a job: those that are allowed, and the fastest that is usable now.

A placement is *allowed* if it is usable in the empty data centre.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property, partial
from math import ceil, inf
from random import Random

from ddcopt.errors import MethodRefused
from ddcopt.problem.gang_search import ANY_PACE, GangSearch, Timing
from ddcopt.problem.ledger import Fit, Ledger
from ddcopt.problem.pool_sets import (
    EVERY_POOL,
    PoolSet,
    access_weights,
    latency_between,
    members,
    pace_bounds,
)
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape, Split, shared_by_methods
from ddcopt.problem.tiers import Tier, tiers, whole_ticks
from ddcopt.problem.topology import NONE

Pools = tuple[int, ...]
_Candidates = Callable[[Pools, str], Sequence[int]]  # from the pools so far and a kind to the pools to try

# Steps of the complete search for a gang: for any placement, and for the fastest of one gang and of all.
STEPS_TO_PLACE = 50_000
STEPS_TO_TIME = 10_000
_STEPS_TO_TIME_ALL = 100_000
# Without stalls, all gangs of a shape are fastest in one placement, so it is sought once for this work.
_LONG_WORK = 10**9
_LONG_JOB = Timing(_LONG_WORK, 0, lambda pace, stretch: ceil(_LONG_WORK * stretch / pace.speed))


class Placements:
    """Lists allowed placements kind by kind, by rising share and then in the instance's order of pools.

    For a gang, they are the placements of one worker. Only `fastest` places the whole.
    `paced(shape)` is the first allowed placement of each pace that the shape can run at.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.empty = Ledger(problem)
        self.distinct_pools = cache(self._distinct_pools)
        self.paced = cache(self._paced)
        self._fastest: dict[Hashable, Footprint | None] = {}
        self.any_gang = cache(self._any_gang)
        self._gangs: dict[Hashable, tuple[Footprint | None, float, bool]] = {}
        self._one_speed = len({pool.speed for pool in problem.topology.pools if pool.kind == "cpu"}) < 2

    def every(self, shape: Shape) -> Iterator[Footprint]:
        """All allowed placements. A job can have 10^5 and more, so this is for small data centres."""
        for fit in map(self.empty.fit, shape.splits):
            yield from map(fit.footprint, fit.usable({}))

    def classes(self, shape: Shape) -> Iterator[Footprint]:
        """The first of each set of allowed placements that a symmetry of the data centre exchanges."""
        for share in shape.shares:
            yield from self._allowed(shape.split(share), (), self.distinct_pools)

    def sample(self, split: Split, rng: Random) -> Footprint | None:
        """Some allowed placement, which prefers pools near those already chosen."""
        turn = self.problem.topology.turn
        lineage = self.problem.topology.lineage

        def shuffled(chosen: Pools, kind: str) -> list[int]:
            pools = self.distinct_pools(chosen, kind)
            pools = rng.sample(pools, len(pools))
            if chosen and rng.random() < 0.9:  # one time in ten, far pools are as likely as near ones
                pools.sort(key=lambda pool: -len(lineage[turn(chosen[0], pool)]))
            return pools

        return next(self._allowed(split, (), shuffled), None)

    def fastest(self, job: int) -> Footprint | None:
        """The job's first allowed placement among those of least duration; None if it has none.

        For a gang whose search runs out of steps, it is the fastest that was found. Bounds must therefore
        use `least_duration`.
        """
        described = self.problem.jobs[job]
        shape = self.problem.shape_of[job]
        if described.workers > 1:
            return self._fastest_gang(job)[0] or self.any_gang(shape)
        takes_the_same_anywhere = self._one_speed and not described.sensitivity
        key = shape if takes_the_same_anywhere else (shape, described.work, described.sensitivity)
        if key not in self._fastest:
            self._fastest[key] = fastest_usable(self.empty, job)
        return self._fastest[key]

    def least_duration(self, job: int) -> int:
        """No allowed placement of the job is shorter. It is 0 for a job that has none.

        It is the duration of `fastest`, unless the search for a gang runs out of steps.
        """
        if self.problem.jobs[job].workers > 1:
            return self._fastest_gang(job)[1]
        fastest = self.fastest(job)
        return 0 if fastest is None else self.problem.duration(job, fastest.pace)

    def reachable_pools(self, chosen: Pools, kind: str) -> list[int]:
        """The pools of a kind that lie in the tree of those chosen and keep `within`."""
        sets = self.empty.sets
        pools = sets.eligible(kind, None)
        for pool in chosen:
            pools &= sets.companions(pool)
        if not chosen or self.problem.topology.pools[chosen[0]].kind != "cpu":
            pools &= ~sets.confined
        return list(members(pools))

    def fits_empty(self, split: Split, pools: Pools) -> bool:
        """Whether the first kinds of a placement have the labels for, and room in, the empty data centre."""
        has_labels = self.problem.has_labels(split.job, pools[-1])
        return has_labels and self.empty.overfull(self.problem.uses(split, pools)) is None

    def _any_gang(self, shape: Shape) -> Footprint | None:
        """Some allowed placement of a gang, or None if it is proven that there is none."""
        search = GangSearch(self.empty, shape, ANY_PACE)
        if search.prove(STEPS_TO_PLACE) < search.ticks:
            raise MethodRefused(
                f"job {shape.job.name}: the search found no placement of its {shape.job.workers} workers, "
                "but reached its limit before it could show that there is none. The gang barely fits, if at "
                "all: give it fewer workers or smaller needs, or the data centre more room"
            )
        return search.best

    def _fastest_gang(self, job: int) -> tuple[Footprint | None, int]:
        """The fastest placement that was found, and a duration that none beats."""
        described = self.problem.jobs[job]
        shape = self.problem.shape_of[job]
        if described.work and not (described.sensitivity and "memory" in described.demand):
            best, least, is_exact = self._search_gang(shape, shape, _LONG_JOB)
            if least == inf:
                return None, 0
            # Before it is rounded up, the long job's duration is above `least` - 1 in every placement.
            bound = Fraction(described.work) * (int(least) - 1) // _LONG_WORK + 1
            if best is None or not is_exact or bound == self.problem.duration(job, best.pace):
                return best, bound
        key = (shape, described.work, described.sensitivity)
        best, least, _ = self._search_gang(key, shape, _timing(self.problem, job))
        return best, 0 if least == inf else int(least)

    def _search_gang(
        self, key: Hashable, shape: Shape, timing: Timing
    ) -> tuple[Footprint | None, float, bool]:
        """The best placement, a lower bound on the duration, and whether they meet."""
        if key not in self._gangs:
            search = GangSearch(self.empty, shape, timing)
            least = search.prove(self._steps_for_a_gang)
            self._gangs[key] = (search.best, least, least == search.ticks)
        return self._gangs[key]

    @cached_property
    def _steps_for_a_gang(self) -> int:
        """An equal part of all steps, so that no answer depends on the order of the questions."""
        searches = {
            (shape, job.sensitivity and job.work, job.sensitivity)
            for job, shape in zip(self.problem.jobs, self.problem.shape_of, strict=True)
            if job.workers > 1
        }
        return min(STEPS_TO_TIME, _STEPS_TO_TIME_ALL // len(searches))

    def _distinct_pools(self, chosen: Pools, kind: str) -> list[int]:
        """The first of each set of reachable pools that are alike as seen from the chosen ones."""
        topology = self.problem.topology
        marked = {node for pool in chosen for node in topology.lineage[pool]}
        first: dict[tuple[int, int], int] = {}
        for pool in self.reachable_pools(chosen, kind):
            branch = next((node for node in topology.lineage[pool] if node in marked), NONE)
            first.setdefault((branch, topology.orbit[pool]), pool)
        return list(first.values())

    def _paced(self, shape: Shape) -> list[Footprint]:
        found = {}
        for fit in map(self.empty.fit, shape.splits):
            split = fit.split
            for ends in self._extended(fit, (), split.has_cpu + split.has_memory_pool, self.distinct_pools):
                if self.problem.pace_of(split, ends) not in found:
                    for footprint in self._allowed(split, ends, self.distinct_pools):
                        found[footprint.pace] = footprint
                        break
        return list(found.values())

    def _allowed(self, split: Split, chosen: Pools, candidates: _Candidates) -> Iterator[Footprint]:
        for pools in self._extended(self.empty.fit(split), chosen, len(split.kinds), candidates):
            footprint = self.problem.footprint(split, pools)
            if self.empty.overfull(footprint.uses) is None:
                yield footprint

    def _extended(self, fit: Fit, pools: Pools, length: int, candidates: _Candidates) -> Iterator[Pools]:
        """The ways to extend `pools` to the given length that keep all limits but those of some links."""
        wired = fit.wired()
        if len(pools) == length:
            yield pools
        elif wired is not None:
            kind = fit.split.kinds[len(pools)]
            hopeful = fit.candidates(kind, dict(zip(fit.split.kinds, pools, strict=False)), wired[kind])
            for pool in candidates(pools, kind):
                if hopeful >> pool & 1:
                    yield from self._extended(fit, (*pools, pool), length, candidates)


placements_of = shared_by_methods(Placements)


def fastest_usable(ledger: Ledger, job: int) -> Footprint | None:
    """The job's usable placement of least duration, given what is free; None if it has none.

    Ties go to the smaller remote share, then to the first pools, kind by kind. A gang is placed greedily, in
    few racks: a faster placement may exist, and None does not prove that there is none.
    """
    problem = ledger.problem
    described = problem.jobs[job]
    shape = problem.shape_of[job]
    if described.workers > 1:
        return GangSearch(ledger, shape, _timing(problem, job)).greedy()
    duration = partial(problem.duration, job)
    return fastest_among(ledger, shape, float(described.work), float(described.sensitivity), duration)


def _timing(problem: Problem, job: int) -> Timing:
    described = problem.jobs[job]
    return Timing(float(described.work), float(described.sensitivity), partial(problem.duration, job))


def fastest_among(
    ledger: Ledger, shape: Shape, work: float, sensitivity: float, duration: Callable[[Pace], int]
) -> Footprint | None:
    """`fastest_usable` for a job that need not be the problem's. `duration` is its exact Eq. 5."""
    bounds = pace_bounds(ledger.problem)
    best = None
    least = inf

    def could_gain(hosts: PoolSet, latency: float) -> bool:
        return whole_ticks(work / bounds.speeds[bounds.speed_rank(hosts)] + sensitivity * latency) < least

    first = shape.split(shape.shares[0])
    if not first.has_cpu:
        fit = ledger.fit(first)
        return next(map(fit.footprint, fit.usable({})), None)
    with_cores = ledger.sets.eligible("cpu", shape.job.requires.get("cpu"))
    with_cores &= ledger.with_capacity(first.amounts[0])
    for split in map(shape.split, shape.shares if with_cores else ()):
        hosts = with_cores & ledger.with_local_memory(split.local_memory)
        latency = latency_between(access_weights(split), bounds.best_host, bounds.best_memory)
        if hosts and (best is None or could_gain(hosts, latency)):
            fit = ledger.fit(split)
            least, faster = _fastest_below(least, fit, tiers(fit, work, sensitivity), duration)
            best = faster or best
        # Larger shares only move accesses from local to remote memory.
        if best is not None and not could_gain(with_cores, min(latency, bounds.best_memory.latency)):
            break
    return best


def _fastest_below(
    limit: float, fit: Fit, rising: Iterable[Tier], duration: Callable[[Pace], int]
) -> tuple[float, Footprint | None]:
    """The first of the split's fastest usable placements with its duration, if that is below the limit."""
    best = None
    best_rank = (limit, tuple[int, ...]())
    other_kinds = ~fit.sets.of_kind.get("memory", 0)
    for tier in rising:
        if tier.duration > best_rank[0] or (best is None and tier.duration == limit):
            break
        for host in members(tier.hosts):
            if (tier.duration, (host,)) > best_rank:
                break
            scope = EVERY_POOL
            if tier.depth != NONE:
                scope = other_kinds | tier.memories & fit.sets.turning_at(host, tier.depth)
            for footprint in map(fit.footprint, fit.usable({"cpu": host}, scope)):
                rank = (duration(footprint.pace), footprint.pools)
                if rank < best_rank:
                    best = footprint
                    best_rank = rank
                if rank[0] == tier.duration:
                    break
    return best_rank[0], best
