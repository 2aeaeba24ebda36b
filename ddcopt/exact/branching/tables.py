"""The modes of a problem as the arrays of the branch and bound."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.bounds.prices import Prices
from ddcopt.exact.cpsat.modes import Mode, modes_of
from ddcopt.exact.cpsat.symmetry import touched_nodes, twin_jobs_among, twin_subtrees
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE, Topology
from ddcopt.search.branching_kernel import SUPPLY, Choices

MOST_BITS = 62  # jobs, and twin subtrees, in a bit mask
PriceList = tuple[Sequence[int], int]  # a price for each mode, and the most that can run at one moment


class ModeTable:
    """`jobs` holds the job numbers and `modes` their modes, both in the order of branching.

    `job_of` gives, for each mode, the position of its job in `jobs`.
    """

    def __init__(self, problem: Problem, prices: Prices) -> None:
        self.problem = problem
        self._prices = prices
        topology = problem.topology
        modes = {job: modes_of(problem).of_job(job) for job in range(len(problem.jobs))}
        place = {node: number for number, node in enumerate(_left_to_right(topology, NONE))}

        def preference(mode: Mode) -> tuple[int, int, int]:
            # Of two modes that twin subtrees exchange, the one further left must come first.
            nodes = touched_nodes(topology, mode)
            return prices.of(dict(mode.loads)) * mode.duration, mode.duration, sum(place[n] for n in nodes)

        def urgency(job: int) -> int:
            return tails(problem)[job] + min(mode.duration for mode in modes[job])

        self.jobs = _predecessors_first(problem, sorted(modes, key=urgency, reverse=True))
        self.modes = [mode for job in self.jobs for mode in sorted(modes[job], key=preference)]
        self.job_of = [position for position, job in enumerate(self.jobs) for _ in modes[job]]
        self.durations = np.array([mode.duration for mode in self.modes], np.int64)
        self._firsts = np.cumsum([0, *(len(modes[job]) for job in self.jobs)])
        self._position = {job: position for position, job in enumerate(self.jobs)}

    def ancestors(self) -> np.ndarray:
        """For two positions, whether the second job must end before the first one starts."""
        before = np.zeros((len(self.jobs), len(self.jobs)), bool)
        for position, job in enumerate(self.jobs):
            for earlier in map(self._position.__getitem__, self.problem.predecessors[job]):
                before[position] |= before[earlier]
                before[position, earlier] = True
        return before

    def plain_price_lists(self) -> list[PriceList]:
        """The prices of the run's best LP, and the plain amounts on each group of twin resources."""
        problem = self.problem
        group_of = self.problem.topology.resource_class
        amounts: dict[int, list[int]] = defaultdict(lambda: [0] * len(self.modes))
        for number, mode in enumerate(self.modes):
            for resource, amount in mode.loads:
                amounts[group_of[resource]][number] += amount
        lists: list[PriceList] = [([self._prices.of(dict(m.loads)) for m in self.modes], self._prices.supply)]
        for group, by_mode in amounts.items():
            lists.append(
                (by_mode, sum(c for g, c in zip(group_of, problem.capacity, strict=True) if g == group))
            )
        return lists

    def scaled(self, price_list: PriceList) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's price at the kernel's supply, rounded down to stay valid, and each job's least area."""
        prices, supply = price_list
        price = np.array([each * SUPPLY // (supply or 1) for each in prices], np.int64)
        return price, np.minimum.reduceat(price * self.durations, self._firsts[:-1])

    def choices(self, price_lists: int) -> Choices:
        """The kernel's view, with room for so many price lists."""
        resources = sorted({resource for mode in self.modes for resource, _ in mode.loads})
        column = {resource: number for number, resource in enumerate(resources)}
        bit, left_twin = _twin_bits(self.problem.topology)
        rows = []
        loads = list[tuple[int, int]]()
        pairs = list[int]()
        for mode, job in zip(self.modes, self.job_of, strict=True):
            nodes = touched_nodes(self.problem.topology, mode) & bit.keys()
            first_load = len(loads)
            first_pair = len(pairs)
            loads += [(column[resource], amount) for resource, amount in mode.loads]
            pairs += [
                bit[n] | bit[left_twin[n]] for n in nodes if n in left_twin and left_twin[n] not in nodes
            ]
            touched = sum(bit[node] for node in nodes)
            rows.append([job, mode.duration, first_load, len(loads), first_pair, len(pairs), touched])
        return Choices(
            jobs=self._job_rows(),
            modes=np.array(rows, np.int64),
            loads=np.array(loads, np.int64).reshape(-1, 2),
            twin_pairs=np.array(pairs, np.int64),
            capacity=np.array([self.problem.capacity[resource] for resource in resources], np.int64),
            price=np.zeros((len(self.modes), price_lists), np.int64),
            least_area=np.zeros((len(self.jobs), price_lists), np.int64),
        )

    def _job_rows(self) -> np.ndarray:
        problem = self.problem
        rows = []
        earlier_twin = {b: [a] for twins in twin_jobs_among(problem, self.jobs) for a, b in pairwise(twins)}
        for job, (first, end) in zip(self.jobs, pairwise(self._firsts), strict=True):
            timing = earliest_starts(problem)[job], tails(problem)[job], self.durations[first:end].min()
            related = problem.predecessors[job], earlier_twin.get(job, ())
            masks = [sum(1 << self._position[other] for other in others) for others in related]
            rows.append([first, end, *timing, *masks])
        return np.array(rows, np.int64)


def _predecessors_first(problem: Problem, jobs: Sequence[int]) -> list[int]:
    """The jobs in their order, as far as precedence allows."""
    listed: dict[int, None] = {}
    while len(listed) < len(jobs):
        ready = (job for job in jobs if job not in listed and listed.keys() >= set(problem.predecessors[job]))
        listed[next(ready)] = None
    return list(listed)


def _left_to_right(topology: Topology, parent: int) -> Iterator[int]:
    for twins in twin_subtrees(topology, parent):
        for node in twins:
            yield node
            yield from _left_to_right(topology, node)


def _twin_bits(topology: Topology) -> tuple[dict[int, int], dict[int, int]]:
    """A bit for each subtree that has a twin, as far as the bits last, and the twin to its left."""
    bit = dict[int, int]()
    left_twin = dict[int, int]()
    for parent in topology.children:
        for twins in twin_subtrees(topology, parent):
            if 1 < len(twins) <= MOST_BITS - len(bit):
                left_twin |= {right: left for left, right in pairwise(twins)}
                for node in twins:
                    bit[node] = 1 << len(bit)
    return bit, left_twin
