"""The queue of ready jobs, and the filter that spares a policy the jobs that cannot start."""

from array import array
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache, lru_cache, reduce
from operator import or_

import numpy as np

from ddcopt.heuristics.state import RunState
from ddcopt.problem.ledger import Fit
from ddcopt.problem.pool_sets import (
    NO_MEMORY_POOL,
    ROUNDING,
    PathEnd,
    PoolSet,
    flags_of,
    latency_between,
    members,
    pace_bounds,
    set_where,
)
from ddcopt.problem.topology import NONE, in_kind_order

_Rows = int  # a set of rows of the `_SplitTable`, as bits
_CACHED_BITS = 2**27  # for each column of the table
# One use of the filter costs about as much as this many calls of a policy, and one more for this many pools.
_CALLS_PER_FILTERING = 3
_POOLS_PER_CALL = 60


class JobQueue:
    """Offers every ready job in every pass. A job's *rank* is its position in `order`."""

    def __init__(self, order: list[int]) -> None:
        self.order = list(order)
        self.rank_of = {job: rank for rank, job in enumerate(order)}
        self.ranks = array("q")  # of the ready jobs, rising

    def __len__(self) -> int:
        return len(self.ranks)

    def __contains__(self, job: object) -> bool:
        return job in list(self)

    def __iter__(self) -> Iterator[int]:
        return map(self.order.__getitem__, self.ranks[:])

    def add(self, job: int) -> None:
        insort(self.ranks, self.rank_of[job])

    def remove(self, job: int) -> None:
        del self.ranks[bisect_left(self.ranks, self.rank_of[job])]

    def first(self) -> int:
        return self.order[self.ranks[0]]

    def one_pass(self) -> Iterator[int]:
        """The jobs to offer. The caller may remove each before it takes the next."""
        return iter(self)

    def rearrange(self, ready: list[int]) -> None:
        """Put the ready jobs in a new order, on the ranks that they hold among them."""
        for rank, job in zip(self.ranks, ready, strict=True):
            self.order[rank] = job
            self.rank_of[job] = rank


class FilteredJobQueue(JobQueue):
    """Leaves out jobs that have no usable placement, and those of the same `likeness` as one just refused.

    Without a `likeness` it does only the first. A gang counts as one worker here; `PolicyCaller` counts all.
    """

    def __init__(self, order: list[int], state: RunState, likeness: Callable[[int], Hashable] | None) -> None:
        super().__init__(order)
        self._state = state
        problem = state.problem
        self._shape_of = np.array([shape.number for shape in problem.shape_of], int)
        self._shape_at = self._shape_of[order]  # by rank
        self._by_likeness = likeness is not None
        self._likeness_of = self._shape_of
        if likeness and problem.has_gangs:
            numbers: dict[Hashable, int] = {}
            alike = map(likeness, range(len(problem.jobs)))
            self._likeness_of = np.array([numbers.setdefault(key, len(numbers)) for key in alike])
        self._likeness_at = self._likeness_of[order]
        self._likenesses = self._likeness_of.max(initial=0) + 1
        self._few = _CALLS_PER_FILTERING + problem.topology.pool_count / _POOLS_PER_CALL
        self._head_started = True  # the last job to start was the next in line
        self._filter: QueueFilter | None = None
        self._calls_before_filter = sum(len(shape.shares) for shape in problem.shapes)  # what its table costs

    def rearrange(self, ready: list[int]) -> None:
        super().rearrange(ready)
        self._shape_at[np.array(self.ranks)] = self._shape_of[ready]
        self._likeness_at[np.array(self.ranks)] = self._likeness_of[ready]

    def one_pass(self) -> Iterator[int]:
        rank = -1
        while (position := bisect_right(self.ranks, rank)) < len(self.ranks):
            waiting = len(self.ranks)
            head = self.ranks[position]
            for rank in self._worth_asking(position):
                yield self.order[rank]
                if len(self.ranks) < waiting:
                    self._head_started = rank == head
                    break
            else:
                self._head_started = False
                return

    def _worth_asking(self, position: int) -> Iterator[int]:
        """While no job starts: from a position in the queue on, the first job of each hopeful shape."""
        ranks = self.ranks
        none = len(self.order)
        asked = ranks[position] if self._head_started else none
        if self._head_started:  # as long as jobs start one after the other, nothing needs filtering
            yield asked
        worth_it = np.array(ranks[position:])
        if self._by_likeness:
            first_alike = np.full(self._likenesses, none)
            np.minimum.at(first_alike, self._likeness_at[worth_it], worth_it)
            worth_it = first_alike[first_alike < none]
        worth_it = worth_it[worth_it != asked]
        self._calls_before_filter -= len(worth_it)
        if len(worth_it) > self._few and self._calls_before_filter < 0:
            self._filter = self._filter or QueueFilter(self._state)
            worth_it = worth_it[self._filter.hopeful_shapes()[self._shape_at[worth_it]]]
        yield from np.sort(worth_it).tolist()


class QueueFilter:
    """Follows a run, and says for all shapes at once which may have a usable placement now.

    `Fit` asks which pools can hold one split. This asks the reverse, which splits a pool can hold. A split
    is a *row*, and a set of rows is the bits of an integer. The filter weighs each flow alone, and `within`
    apart from the flows. So it may pass a shape that has no usable placement, but holds back none that has.
    """

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.topology = topology = state.topology
        self.bounds = pace_bounds(state.problem)
        if _SplitTable not in state.problem.derived:
            state.problem.derived[_SplitTable] = _SplitTable(state)
        self.table: _SplitTable = state.problem.derived[_SplitTable]
        switches = [node for node in topology.bottom_up if node >= topology.pool_count]
        self._uplinks = [(node, topology.parent[node]) for node in switches if topology.parent[node] != NONE]
        self._near_at = {switch: self._near_through(switch) for switch in switches}
        # The rows that each pool and its uplink can hold:
        self._held_by: list[_Rows] = [0] * topology.pool_count
        self._seen = np.full_like(state.free_array, -1)

    def hopeful_shapes(self) -> np.ndarray:
        """By shape, whether it may have a usable placement."""
        table = self.table
        self._catch_up()
        rows = (1 << table.size) - 1
        below = {kind: self._right_below(kind) for kind in table.kinds}
        for kind in table.kinds:
            rows &= reduce(or_, below[kind].values(), ~table.needing[kind])
        hosts = below.get("cpu", {})
        remote = table.needing["memory"]
        for kind in reversed(table.kinds):  # storage narrows down the memory pools before they count
            if kind == "cpu" or not rows & table.needing[kind]:
                continue
            reach = self._reach(kind, below[kind])
            exempt = ~table.needing[kind] | below[kind].get(NONE, 0)
            if kind == "storage" and remote:
                for switch in below["memory"]:
                    below["memory"][switch] &= reach[switch] | exempt
                exempt |= remote
            for switch in hosts:
                hosts[switch] &= reach[switch] | exempt
            if self.state.sets.confined & self.state.sets.eligible(kind, None):
                serving = self._serving(kind)
                for switch in hosts:
                    hosts[switch] &= serving[switch] | serving[NONE] | ~table.needing[kind]
        rows &= reduce(or_, hosts.values(), ~table.needing["cpu"])
        passing = np.zeros(table.size // table.shares, bool)
        passing[flags_of(rows, table.size).nonzero()[0] // table.shares] = True
        return passing

    def _catch_up(self) -> None:
        """Work out again what each pool can hold, if something of it was taken or given back."""
        table = self.table
        topology = self.topology
        free = self.state.free
        changed = (self.state.free_array != self._seen).nonzero()[0].tolist()
        for pool in set(map(topology.node_of, changed)):
            if pool >= topology.pool_count or topology.pools[pool].kind not in table.kinds:
                continue
            kind = topology.pools[pool].kind
            rows = table.amount[kind](free[pool]) & table.labelled(kind, topology.pools[pool].labels)
            rows &= table.own_traffic[kind](free[topology.uplink(pool)])
            if kind == "cpu":
                rows &= table.local_memory(free[topology.local_memory(pool)])
                rows &= table.needing["memory"] | table.near(self.bounds.end(pool, NONE), NO_MEMORY_POOL)
            self._held_by[pool] = rows
            self.state.stop_if_told()
        self._seen[:] = self.state.free_array

    def _right_below(self, kind: str) -> dict[int, _Rows]:
        """By switch (NONE for root pools), the rows that one of the pools right below it can hold."""
        found = defaultdict[int, _Rows](int)
        parent = self.topology.parent
        for pool in self.topology.pools_of_kind.get(kind, ()):
            found[parent[pool]] |= self._held_by[pool]
        return found

    def _serving(self, kind: str) -> dict[int, _Rows]:
        """By switch, the rows that a pool `within` it or one above it can hold; by NONE, any other pool."""
        found = defaultdict[int, _Rows](int)
        for pool in self.topology.pools_of_kind[kind]:
            found[self.topology.within[pool]] |= self._held_by[pool]
        for node, parent in reversed(self._uplinks):
            found[node] |= found[parent]
        return found

    def _reach(self, kind: str, right_below: dict[int, _Rows]) -> dict[int, _Rows]:
        """By switch, the rows whose flow can get from there to a pool of the kind."""
        rate = self.table.rate[kind]
        free = self.state.free
        uplink = self.topology.uplink
        passing = [(node, parent, rate(free[uplink(node)])) for node, parent in self._uplinks]
        reach = defaultdict(int, right_below)
        for node, parent, rows in passing:
            reach[parent] |= reach[node] & rows
        if kind == "memory":
            for node in reach:
                reach[node] &= self._near_at[node]
        for node, parent, rows in reversed(passing):
            reach[node] |= reach[parent] & rows
        return reach

    def _near_through(self, switch: int) -> _Rows:
        """The rows whose latency limit some cpu–memory path that turns at the switch may keep."""
        sets = self.state.sets
        depth = len(self.topology.lineage[switch]) - 1
        hosts, memories = (sets.below(switch) & sets.eligible(kind, None) for kind in ("cpu", "memory"))
        if not hosts or not memories:
            return 0
        return self.table.near(self._best_end(hosts, depth), self._best_end(memories, depth))

    def _best_end(self, pools: PoolSet, depth: int) -> PathEnd:
        ends = [self.bounds.end(pool, depth) for pool in members(pools)]
        return PathEnd(*map(min, zip(*ends, strict=True)))


class _SplitTable:
    """What each split needs. It has a row for every shape at every share, one shape after another."""

    def __init__(self, state: RunState) -> None:
        problem = state.problem
        self.shares = max(len(shape.shares) for shape in problem.shapes)
        self.size = self.shares * len(problem.shapes)
        self.kinds = in_kind_order(kind for shape in problem.shapes for kind in shape.job.demand)
        amounts, traffic, rates = ({kind: np.zeros(self.size, int) for kind in self.kinds} for _ in range(3))
        local_memory = np.zeros(self.size, int)
        limit = np.zeros(self.size)
        weights = np.zeros((self.size, 2))
        self._by_labels: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
        for row in range(self.size):
            shape = problem.shapes[row // self.shares]
            fit = Fit(state, shape.splits[min(row % self.shares, len(shape.shares) - 1)])
            for (kind, own), amount in zip(fit.own_traffic().items(), fit.split.amounts, strict=True):
                amounts[kind][row] = amount
                traffic[kind][row] = own
            for _, kind, rate in fit.flows:
                rates[kind][row] = rate
            for kind_and_labels in shape.job.requires.items():
                self._by_labels[kind_and_labels].append(row)
            local_memory[row] = fit.split.local_memory
            limit[row] = fit.limit
            weights[row] = fit.weights
            state.stop_if_told()
        self.needing = defaultdict(int, {kind: set_where(amounts[kind] > 0) for kind in self.kinds})
        self.amount = {kind: _at_most(amounts[kind]) for kind in self.kinds}
        self.own_traffic = {kind: _at_most(traffic[kind]) for kind in self.kinds}
        self.rate = {kind: _at_most(rates[kind]) for kind in self.kinds}  # of the flow that ends at the kind
        self.local_memory = _at_most(local_memory)
        self.near = cache(
            lambda host, memory: set_where(latency_between(weights.T, host, memory) * (1 - ROUNDING) <= limit)
        )
        self.labelled = cache(self._labelled)

    def _labelled(self, kind: str, labels: tuple[str, ...]) -> _Rows:
        """The rows that a pool with these labels can serve."""
        served = np.ones(self.size, bool)
        for (required_of, wanted), rows in self._by_labels.items():
            if required_of == kind and set(wanted).isdisjoint(labels):
                served[rows] = False
        return set_where(served)


def _at_most(column: np.ndarray) -> Callable[[int], _Rows]:
    """A function from a limit to the rows whose value in the column is at most that."""
    values = np.unique(column).tolist()

    @lru_cache(maxsize=_CACHED_BITS // len(column))
    def among_smallest(count: int) -> _Rows:
        return set_where(column <= values[count - 1]) if count else 0

    return lambda limit: among_smallest(bisect_right(values, limit))
