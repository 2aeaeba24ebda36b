"""The allowed placements of a shape: one of each symmetry class, the fastest, or all of them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from random import Random

from ddcopt.problem.tables import Footprint, Problem, Shape, Split, shared_by_methods
from ddcopt.problem.topology import NONE

Pools = tuple[int, ...]
Candidates = Callable[[Pools, str], Sequence[int]]


class Placements:
    """Walks placements kind by kind, by rising share and then in the instance's order of pools."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.distinct_pools = cache(self._distinct_pools)
        self.paced = cache(self._paced)

    def every(self, shape: Shape) -> Iterator[Footprint]:
        """All allowed placements. A job can have 10^5 and more, so this is for small data centres."""
        for split in shape.splits:
            yield from self._allowed(split, (), self.reachable_pools)

    def classes(self, shape: Shape) -> Iterator[Footprint]:
        """The first of each set of allowed placements that a symmetry of the data centre exchanges."""
        for split in shape.splits:
            yield from self._allowed(split, (), self.distinct_pools)

    def sample(self, split: Split, rng: Random) -> Footprint | None:
        """Some allowed placement, which prefers pools near those already chosen."""
        turn, lineage = self.problem.topology.turn, self.problem.topology.lineage

        def shuffled(chosen: Pools, kind: str) -> list[int]:
            pools = self.distinct_pools(chosen, kind)
            pools = rng.sample(pools, len(pools))
            if chosen and rng.random() < 0.9:
                pools.sort(key=lambda pool: -len(lineage[turn(chosen[0], pool)]))
            return pools

        return next(self._allowed(split, (), shuffled), None)

    def fastest(self, job: int) -> Footprint | None:
        """The job's first allowed placement among those of least duration; None if it has none."""
        options = self.paced(self.problem.shape_of[job])
        return min(options, key=lambda option: self.problem.duration(job, option.pace), default=None)

    @cached_property
    def least_durations(self) -> list[int]:
        """By job, for a feasible instance."""
        return [
            min(self.problem.duration(job, option.pace) for option in self.paced(shape))
            for job, shape in enumerate(self.problem.shape_of)
        ]

    def reachable_pools(self, chosen: Pools, kind: str) -> list[int]:
        """The pools of a kind that lie in the tree of those chosen and keep `within`."""
        topology = self.problem.topology
        tree = max((topology.tree[pool] for pool in chosen), default=NONE)
        cpu = chosen[0] if chosen and topology.pools[chosen[0]].kind == "cpu" else NONE
        return [
            pool
            for pool in topology.pools_of_kind.get(kind, ())
            if (tree == NONE or topology.tree[pool] in (tree, NONE)) and topology.serves(pool, cpu)
        ]

    def fits_empty(self, split: Split, pools: Pools) -> bool:
        """Whether the first kinds of a placement have the labels for, and room in, the empty data centre."""
        capacity = self.problem.capacity
        return self.problem.has_labels(split.job, pools[-1]) and all(
            amount <= capacity[resource] for resource, amount in self.problem.uses(split, pools).items()
        )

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
        """The first allowed placement of each pace that the shape can run at."""
        found = []
        for split in shape.splits:
            seen = set()
            for head in self._grow(split, (), split.has_cpu + split.has_memory_pool, self.distinct_pools):
                if (pace := self.problem.pace_of(split, head)) in seen:
                    continue
                if (footprint := next(self._allowed(split, head, self.distinct_pools), None)) is not None:
                    seen.add(pace)
                    found.append(footprint)
        return found

    def _allowed(self, split: Split, chosen: Pools, candidates: Candidates) -> Iterator[Footprint]:
        for pools in self._grow(split, chosen, len(split.kinds), candidates):
            yield self.problem.footprint(split, pools)

    def _grow(self, split: Split, chosen: Pools, length: int, candidates: Candidates) -> Iterator[Pools]:
        paced = len(chosen) == split.has_cpu + split.has_memory_pool
        if paced and not self.problem.pace_of(split, chosen).within_limit:
            return
        if len(chosen) == length:
            yield chosen
            return
        for pool in candidates(chosen, split.kinds[len(chosen)]):
            if self.fits_empty(split, pools := (*chosen, pool)):
                yield from self._grow(split, pools, length, candidates)


@shared_by_methods
def placements_of(problem: Problem) -> Placements:
    return Placements(problem)
