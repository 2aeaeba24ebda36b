"""The allowed placements of a shape, which are those that are usable in the empty data centre."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property
from random import Random

from ddcopt.problem.fastest import fastest_usable
from ddcopt.problem.ledger import Fit, Ledger
from ddcopt.problem.pool_sets import members
from ddcopt.problem.tables import Footprint, Problem, Shape, Split, shared_by_methods
from ddcopt.problem.topology import NONE

Pools = tuple[int, ...]
Candidates = Callable[[Pools, str], Sequence[int]]


class Placements:
    """Lists allowed placements kind by kind, by rising share and then in the instance's order of pools.

    `paced(shape)` is the first allowed placement of each pace that the shape can run at.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.empty = Ledger(problem)
        self.distinct_pools = cache(self._distinct_pools)
        self.paced = cache(self._paced)
        self._fastest: dict[Hashable, Footprint | None] = {}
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
        """The job's first allowed placement among those of least duration; None if it has none."""
        described = self.problem.jobs[job]
        shape = self.problem.shape_of[job]
        takes_the_same_anywhere = self._one_speed and not described.sensitivity
        key = shape if takes_the_same_anywhere else (shape, described.work, described.sensitivity)
        if key not in self._fastest:
            self._fastest[key] = fastest_usable(self.empty, job)
        return self._fastest[key]

    @cached_property
    def least_durations(self) -> list[int]:
        """By job, the duration of its fastest allowed placement. The instance must be feasible."""
        durations = []
        for job in range(len(self.problem.jobs)):
            fastest = self.fastest(job)
            if fastest is None:
                raise ValueError(f"job {self.problem.jobs[job].name} has no allowed placement")
            durations.append(self.problem.duration(job, fastest.pace))
        return durations

    def reachable_pools(self, chosen: Pools, kind: str) -> list[int]:
        """The pools of a kind that lie in the tree of those chosen and keep `within`."""
        sets = self.empty.sets
        topology = self.problem.topology
        pools = sets.eligible(kind, None)
        for pool in chosen:
            pools &= sets.companions(pool)
        if not chosen or topology.pools[chosen[0]].kind != "cpu":
            pools &= ~sets.confined
        return list(members(pools))

    def fits_empty(self, split: Split, pools: Pools) -> bool:
        """Whether the first kinds of a placement have the labels for, and room in, the empty data centre."""
        has_labels = self.problem.has_labels(split.job, pools[-1])
        return has_labels and self.empty.overfull(self.problem.uses(split, pools)) is None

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

    def _allowed(self, split: Split, chosen: Pools, candidates: Candidates) -> Iterator[Footprint]:
        for pools in self._extended(self.empty.fit(split), chosen, len(split.kinds), candidates):
            footprint = self.problem.footprint(split, pools)
            if self.empty.overfull(footprint.uses) is None:
                yield footprint

    def _extended(self, fit: Fit, pools: Pools, length: int, candidates: Candidates) -> Iterator[Pools]:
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
