"""A job's placements as paths through a small graph, so that they never have to be listed.

The first arc picks the share, the cpu pool and the memory pool, which fix the duration. Each further arc
picks the pool of one more kind. A node remembers only what later kinds depend on. A gang's arcs form no
graph, and come from `gang_arcs.py`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from heapq import nlargest
from itertools import count, product
from math import prod
from typing import Any, NamedTuple

from ddcopt.errors import MethodRefused
from ddcopt.objectives.objective import Flow, JobCost, Route, is_inter_rack, route_of
from ddcopt.problem.placements import Pools, placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape, Split
from ddcopt.problem.topology import NONE

SOURCE = 0
SINK = 1
PART = -1  # as the tail of an arc: it is a part of a gang's mode, and lies on no path
MAX_ARCS = 200_000  # of all jobs together, in a MILP


class Arc(NamedTuple):
    """One step of a placement, from the node `tail` of the graph to the node `head`."""

    tail: int
    head: int
    split: Split
    pools: Pools  # those that it adds to the placement
    pace: Pace
    uses: dict[int, int]  # what those pools and the flows to them add, by resource
    leaves_rack: bool  # true on at most one arc of a path
    flows: tuple[Flow, ...] = ()  # those that end at the pools it adds
    traffic: int = 0  # as in a `Route`

    def costs(self, problem: Problem, costs: Sequence[JobCost], duration: int) -> tuple[int, ...]:
        """Its part of each cost of a placement. `leaves_rack` needs a graph that counts racks."""
        latency = self.pace.latency if self.tail == SOURCE else Fraction(0)
        route = Route(latency, self.leaves_rack, self.flows, self.traffic)
        return tuple([cost.tariff(problem, route).cost(duration) for cost in costs if cost.tariff])


def pool_counts_by_tree(problem: Problem) -> Counter[frozenset[tuple[str, int]]]:
    """How many trees have each number of pools by kind. A pool outside the trees counts for all of them."""
    by_tree: dict[int, Counter[str]] = defaultdict(Counter)
    for pool, tree in zip(problem.topology.pools, problem.topology.tree, strict=True):
        by_tree[tree][pool.kind] += 1
    shared = by_tree.pop(NONE, Counter())
    return Counter(frozenset((own + shared).items()) for own in by_tree.values() or [Counter()])


def estimate_arcs(problem: Problem) -> int:
    """About how many arcs all jobs have together, from counts of pools alone."""
    trees = pool_counts_by_tree(problem)
    plain = (shape for shape in problem.shape_of if shape.job.workers == 1)
    splits = Counter(split.kinds for shape in plain for split in shape.splits)
    total = _estimate_gang_arcs(problem, trees) if problem.has_gangs else 0
    for (kinds, split_count), (counts, tree_count) in product(splits.items(), trees.items()):
        pools = [dict(counts).get(kind, 0) for kind in kinds] or [1]
        total += split_count * tree_count * max(pools[0], max(pools[:2]) * sum(pools[1:]))
    return total


def _estimate_gang_arcs(problem: Problem, trees: Counter[frozenset[tuple[str, int]]]) -> int:
    """Each placement of a worker has its seats in each mode, and each sort of host can add a mode."""
    hosts = [pool for pool in problem.topology.pools if pool.kind == "cpu"]
    modes = 1 + len({(host.speed, host.local_latency) for host in hosts})
    most_cores = max((host.capacity for host in hosts), default=0)
    confined = {pool.kind for pool in problem.topology.pools if pool.within is not None}
    total = 0
    for shape, jobs in Counter(shape for shape in problem.shape_of if shape.job.workers > 1).items():
        seats = (
            min(shape.job.workers, int(most_cores / shape.job.demand["cpu"])) if shape.job.share_hosts else 1
        )
        for split, (counts, tree_count) in product(shape.splits, trees.items()):
            placements = prod(dict(counts).get(kind, 0) for kind in split.kinds if kind not in confined)
            total += jobs * modes * seats * tree_count * placements
    return total


def refuse_too_many_placements(problem: Problem, method: str, arcs: int | None = None) -> None:
    """Raise MethodRefused if the placements alone make a MILP too large. Their `arcs` may be known."""
    arcs = estimate_arcs(problem) if arcs is None else arcs
    if arcs > MAX_ARCS:
        raise MethodRefused(
            f"{method} would need about {arcs:,} variables only to place the jobs of "
            f"{problem.instance.name}, and its limit is {MAX_ARCS:,}; use the method auto or search"
        )


class PlacementGraphs:
    """The graph of the placements of each job that is not a gang.

    With `count_racks`, nodes also remember the rack, so that arcs can tell when a placement leaves it.
    """

    def __init__(self, problem: Problem, count_racks: bool = False) -> None:
        self.problem = problem
        self._count_racks = count_racks
        self._placements = placements_of(problem)
        self._arcs: dict[Shape, list[Arc]] = {}
        self._nodes: dict[Hashable, int] = {}
        self._restricted = {pool.kind for pool in problem.topology.pools if pool.within is not None}

    def lasting(self, job: int) -> list[tuple[int, Arc]]:
        """(duration, arc) for the placements that take time. Capacities must still be imposed on a path."""
        shape = self.problem.shape_of[job]
        if shape not in self._arcs:
            self._arcs[shape] = [
                arc for split in shape.splits for arc in self._simplified(self._graph(split))
            ]
        arcs = self._arcs[shape]
        duration = {pace: self.problem.duration(job, pace) for pace in {arc.pace for arc in arcs}}
        return [(duration[arc.pace], arc) for arc in arcs if duration[arc.pace]]

    def instant(self, job: int) -> Arc | None:
        """An allowed placement that takes no time, in one rack if racks count and there is one."""
        found = self._placements.fastest(job)
        if found is None or self.problem.duration(job, found.pace):
            return None
        if self._inter_rack(found.pools):
            others = self._placements.classes(self.problem.shape_of[job])
            instant = (other for other in others if not self.problem.duration(job, other.pace))
            found = next((other for other in instant if not self._inter_rack(other.pools)), found)
        return Arc(SOURCE, SINK, found.split, found.pools, found.pace, {}, self._inter_rack(found.pools))

    def cheapest_instants(self, job: int, costs: Sequence[JobCost]) -> list[Arc]:
        """Allowed placements that take no time, among which each other such one has a match in all costs."""
        by_costs = dict[tuple[int, ...], Arc]()
        for arc in self._instants(job, self._placements.classes):
            by_costs.setdefault(arc.costs(self.problem, costs, 0), arc)
        cheapest = min(by_costs, default=())
        return [by_costs[key] for key in sorted(by_costs) if key == cheapest or key[-1] < cheapest[-1]]

    def every_instant(self, job: int) -> Iterator[Arc]:
        """All the allowed placements that take no time, each as one arc."""
        return self._instants(job, self._placements.every)

    def _instants(self, job: int, placements: Callable[[Shape], Iterable[Footprint]]) -> Iterator[Arc]:
        if self.instant(job) is None:
            return
        for found in placements(self.problem.shape_of[job]):
            if not self.problem.duration(job, found.pace):
                route = route_of(self.problem, found)
                yield Arc(
                    SOURCE, SINK, found.split, found.pools, found.pace, {}, route.inter_rack, route.flows
                )

    def _inter_rack(self, pools: Pools) -> bool:
        return self._count_racks and is_inter_rack(self.problem, pools)

    def _graph(self, split: Split) -> list[Arc]:
        problem = self.problem
        arcs = []
        reached: dict[int, tuple[Pools, Pace]] = {}  # one way to each node represents all ways to it

        def add(tail: int, before: Pools, pools: Pools, pace: Pace, uses: dict[int, int]) -> None:
            head = self._node(split, pools, pace)
            leaves = self._inter_rack(pools) and not self._inter_rack(before)
            added = range(len(before), len(pools))
            flows = tuple(
                [(pools[one], pools[other], rate) for one, other, rate in split.flows if other in added]
            )
            arcs.append(Arc(tail, head, split, pools[len(before) :], pace, uses, leaves, flows))
            reached.setdefault(head, (pools, pace))

        for pools in self._hosts_and_memories(split):
            pace = problem.pace_of(split, pools)
            if pace.within_limit:
                add(SOURCE, (), pools, pace, problem.uses(split, pools))
        for kind in split.kinds[split.has_cpu + split.has_memory_pool :]:
            layer = reached
            reached = {}
            for tail, (before, pace) in layer.items():
                held = Counter(problem.uses(split, before))
                for pool in self._placements.reachable_pools(before, kind):
                    uses = dict(Counter(problem.uses(split, (*before, pool))) - held)
                    if problem.has_labels(split.job, pool) and _fits_empty(problem, uses):
                        add(tail, before, (*before, pool), pace, uses)
        return arcs

    def _hosts_and_memories(self, split: Split) -> list[Pools]:
        found: list[Pools] = [()]
        for kind in split.kinds[: split.has_cpu + split.has_memory_pool]:
            grown = ((*some, pool) for some in found for pool in self._placements.reachable_pools(some, kind))
            found = [pools for pools in grown if self._placements.fits_empty(split, pools)]
        return found

    def _node(self, split: Split, pools: Pools, pace: Pace) -> int:
        if len(pools) == len(split.kinds):
            return SINK
        topology = self.problem.topology
        needed = {source for source, target, _ in split.flows if target >= len(pools)}
        if split.has_cpu and self._restricted.intersection(split.kinds[len(pools) :]):
            needed.add(0)
        rack = max((topology.rack[pool] for pool in pools), default=NONE) if self._count_racks else NONE
        tree = max((topology.tree[pool] for pool in pools), default=NONE)
        ends = tuple(pools[position] for position in sorted(needed))
        key = (split, pace, len(pools), tree, ends, None if self._inter_rack(pools) else rack)
        return self._nodes.setdefault(key, len(self._nodes) + 2)

    def _simplified(self, arcs: list[Arc]) -> list[Arc]:
        """Bypass each node where that leaves no more arcs, which removes dead ends too."""
        alive: dict[int, Arc] = {}
        touching = defaultdict(list)
        numbers = count()

        def add(new: Iterable[Arc]) -> None:
            for arc, number in zip(new, numbers, strict=False):
                alive[number] = arc
                touching[arc.tail].append(number)
                touching[arc.head].append(number)

        add(arcs)
        for node in sorted(touching.keys() - {SOURCE, SINK}, reverse=True):
            near = [number for number in touching[node] if number in alive]
            into = [alive[number] for number in near if alive[number].head == node]
            out = [alive[number] for number in near if alive[number].tail == node]
            if len(into) * len(out) > len(near):
                continue
            for number in near:
                del alive[number]
            add(self._joined(into, out))
        return list(alive.values())

    def _joined(self, into: list[Arc], out: list[Arc]) -> Iterator[Arc]:
        for one, other in product(into, out):
            uses = dict(Counter(one.uses) + Counter(other.uses))
            if _fits_empty(self.problem, uses):
                pools = one.pools + other.pools
                leaves = one.leaves_rack or other.leaves_rack
                yield Arc(
                    one.tail, other.head, one.split, pools, one.pace, uses, leaves, one.flows + other.flows
                )


def path_of(arcs: Sequence[Arc], footprint: Footprint) -> list[int]:
    """The positions in `arcs` of the path that is this placement."""
    path: list[int] = []
    node = SOURCE
    rest = footprint.pools
    while node != SINK:
        leaving = (n for n, arc in enumerate(arcs) if arc.tail == node and arc.split is footprint.split)
        path.append(next(n for n in leaving if arcs[n].pools == rest[: len(arcs[n].pools)]))
        node = arcs[path[-1]].head
        rest = rest[len(arcs[path[-1]].pools) :]
    return path


def footprint_of(problem: Problem, chosen: Iterable[Arc]) -> Footprint | None:
    """The placement that these arcs form; None if they form none, or one that is not allowed."""
    chosen = list(chosen)
    if workers := [
        problem.footprint(arc.split, arc.pools) for arc in chosen if arc.tail == PART and arc.pools
    ]:
        return allowed_gang(problem, workers)
    leaving = {arc.tail: arc for arc in chosen}
    node = SOURCE
    pools: Pools = ()
    while node in leaving:
        pools += leaving[node].pools
        node = leaving[node].head
    if node != SINK:
        return None
    footprint = problem.footprint(leaving[SOURCE].split, pools)
    return footprint if _fits_empty(problem, footprint.uses) else None


def allowed_gang(problem: Problem, workers: Sequence[Footprint]) -> Footprint | None:
    """The gang of workers whose own placements are allowed; None if the whole is not."""
    job = workers[0].split.job
    shares_hosts = len({worker.pools[0] for worker in workers}) < len(workers)
    if len(workers) != job.workers or (shares_hosts and not job.share_hosts):
        return None
    gang = problem.gang(workers)
    return gang if _fits_empty(problem, gang.uses) else None


def node_balances(arcs: Iterable[tuple[Arc, Hashable, Any]]) -> Iterable[list[tuple[int, Any]]]:
    """Inflow minus outflow at each inner node of each copy of a graph, given (arc, copy, variable)."""
    balances = defaultdict(list)
    for arc, copy, variable in arcs:
        if arc.head != SINK:
            balances[arc.head, copy].append((1, variable))
        if arc.tail not in (SOURCE, PART):
            balances[arc.tail, copy].append((-1, variable))
    return balances.values()


def heaviest_uses(arcs: Iterable[Arc]) -> dict[int, int]:
    """For each resource, an upper bound on the amount that any placement of these arcs puts on it."""
    by_leg: dict[Split, dict[tuple[int, int], int]] = defaultdict(dict)
    depth = {SOURCE: 0}
    in_mode: dict[tuple[Pace, int, int], list[int]] = defaultdict(list)
    for arc in sorted(arcs, key=lambda arc: arc.tail):  # nodes are numbered layer by layer
        if arc.tail == PART:
            for resource, amount in arc.uses.items():
                in_mode[arc.pace, arc.split.job.workers, resource].append(amount)
            continue
        depth[arc.head] = depth[arc.tail] + len(arc.pools)
        legs = by_leg[arc.split]
        for resource, amount in arc.uses.items():
            legs[resource, depth[arc.tail]] = max(legs.get((resource, depth[arc.tail]), 0), amount)
    heaviest: Counter[int] = Counter()
    for legs in by_leg.values():
        total: Counter[int] = Counter()
        for (resource, _), amount in legs.items():
            total[resource] += amount
        heaviest |= total
    for (_, workers, resource), amounts in in_mode.items():  # the workers' loads, and the traffic
        heaviest[resource] = max(heaviest[resource], sum(nlargest(workers + 1, amounts)))
    return dict(heaviest)


def _fits_empty(problem: Problem, uses: dict[int, int]) -> bool:
    """Whether these amounts, by resource, fit the empty data centre."""
    return all(amount <= problem.capacity[resource] for resource, amount in uses.items())
