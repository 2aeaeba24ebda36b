"""The branch and bound's tables, the configuration LP that prices its nodes, and the running of its kernel.

See models/branch-and-bound.md.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise
from random import Random

import numpy as np
from scipy import sparse

from ddcopt.backends.linear import INFINITY, LinearProgramme
from ddcopt.backends.run import Run
from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.bounds.prices import Prices
from ddcopt.exact.cpsat.modes import Mode, count_placements, modes_of
from ddcopt.exact.cpsat.symmetry import touched_nodes, twin_jobs_among, twin_subtrees
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.tables import Booking, Problem
from ddcopt.problem.topology import NONE, Topology
from ddcopt.search.branching_kernel import (
    CHILDREN,
    DEPTH,
    END,
    EXHAUSTED,
    FOUND,
    JOB,
    MODE,
    START,
    SUPPLY,
    VISITED,
    ModeArrays,
    Tree,
    branch,
)

PriceList = tuple[Sequence[int], int]  # a price for each mode, and the most that can run at one moment

_MOST_BITS = 62  # jobs, and twin subtrees, in a bit mask
_MOST_SETS = 60_000  # of modes that fit together, maximal or not
_PROBES = 30  # random paths for the estimate of that number
_PRECISION = 2**30  # a price of 1, as an integer
_MOST_LP_SECONDS = 0.3  # for one solve of the configuration LP
_MOST_PLACEMENTS = 3000  # over all jobs; every node of the tree reads them all
_LARGEST_TIME = 2**34  # times the supply and the jobs, it fits 64 bits
_TABLE_SIZE = 2**24  # integers in the table of visited nodes, which is 128 MB
_BUCKETS = 2**20  # of that table; a power of two
_NODES_PER_CALL = 500  # a kernel cannot be interrupted, so each call must be short
_RENEWED_LISTS = 48  # price lists from the configuration LP that are in use at one time
_LP_SHARE = 0.3  # of the time, for finding those lists
_SETUP_SHARE = 0.25  # of the time left, for listing the configurations


def branch_and_bound_for(run: Run, prices: Prices) -> "BranchAndBound | None":
    """The branch and bound, if the instance is small, has no gangs, and few sets of jobs run at once."""
    problem = run.problem
    should_stop = run.stop_after(run.time_left * _SETUP_SHARE)
    if problem.has_gangs or len(problem.jobs) > _MOST_BITS or count_placements(problem) > _MOST_PLACEMENTS:
        return None
    table = ModeTable(problem, prices)
    if max(run.best()[1], *(mode.duration for mode in table.modes)) > _LARGEST_TIME:
        return None
    configurations = Configurations(table)
    if not configurations.are_few():
        return None
    try:
        matrix = configurations.as_matrix(should_stop)
    except OutOfTime:
        return None
    return BranchAndBound(run, table, ConfigurationLP(table, matrix))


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

        def path_length(job: int) -> int:
            return tails(problem)[job] + min(mode.duration for mode in modes[job])

        self.jobs = _predecessors_first(problem, sorted(modes, key=path_length, reverse=True))
        self.modes = [mode for job in self.jobs for mode in sorted(modes[job], key=preference)]
        self.job_of = np.array([position for position, job in enumerate(self.jobs) for _ in modes[job]])
        self.durations = np.array([mode.duration for mode in self.modes], np.int64)
        self.resources = sorted({resource for mode in self.modes for resource, _ in mode.loads})
        self.capacity = np.array([problem.capacity[resource] for resource in self.resources], np.int64)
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
        group_of = self.problem.topology.resource_class
        amounts: dict[int, list[int]] = defaultdict(lambda: [0] * len(self.modes))
        for number, mode in enumerate(self.modes):
            for resource, amount in mode.loads:
                amounts[group_of[resource]][number] += amount
        supply = Counter[int]()
        for group, capacity in zip(group_of, self.problem.capacity, strict=True):
            supply[group] += capacity
        priced = [self._prices.of(dict(mode.loads)) for mode in self.modes]
        return [(priced, self._prices.supply), *((amounts[group], supply[group]) for group in amounts)]

    def scaled(self, price_list: PriceList) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's price at the kernel's supply, rounded down to stay valid, and each job's least area."""
        prices, supply = price_list
        price = np.array([each * SUPPLY // (supply or 1) for each in prices], np.int64)
        return price, np.minimum.reduceat(price * self.durations, self._firsts[:-1])

    def arrays(self, price_lists: int) -> ModeArrays:
        """The kernel's view, with room for so many price lists."""
        column = {resource: number for number, resource in enumerate(self.resources)}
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
        return ModeArrays(
            jobs=self._job_rows(),
            modes=np.array(rows, np.int64),
            loads=np.array(loads, np.int64).reshape(-1, 2),
            twin_pairs=np.array(pairs, np.int64),
            capacity=self.capacity,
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


class Configurations:
    """A configuration is a maximal set of modes that can run at one moment."""

    def __init__(self, table: ModeTable) -> None:
        amounts = [dict(mode.loads) for mode in table.modes]
        self._needs = np.array([[loads.get(r, 0) for r in table.resources] for loads in amounts], np.int64)
        self._capacity = table.capacity
        before = table.ancestors()
        self._never_together = before | before.T | np.eye(len(before), dtype=bool)
        self._job_of = table.job_of
        self._lasting = np.flatnonzero(table.durations)

    def are_few(self) -> bool:
        """Whether listing them is quick, by Knuth's estimate of the size of a tree from random paths."""
        rng = Random(0)
        total = 0.0
        for _ in range(_PROBES):
            free = self._capacity
            others = self._lasting
            sets = 1.0
            size = 0
            while len(others):
                size += 1
                sets *= len(others) / size  # each set is reached in every order
                total += sets / _PROBES
                free, others = self._beside(rng.choice(others), free, others)
            if total > _MOST_SETS:
                return False
        return len(self._lasting) > 0

    def as_matrix(self, should_stop: Callable[[], bool]) -> sparse.csr_array:
        """A row for each configuration and a column for each mode. It may raise `OutOfTime`."""

        def completed(chosen: list[int], free: np.ndarray, others: np.ndarray) -> Iterator[list[int]]:
            if should_stop():
                raise OutOfTime
            if not len(others):
                yield chosen
            for mode in others[others > max(chosen, default=-1)].tolist():
                yield from completed([*chosen, mode], *self._beside(mode, free, others))

        found = list(completed([], self._capacity, self._lasting))
        members = np.concatenate(found)
        firsts = np.cumsum([0, *map(len, found)])
        return sparse.csr_array((np.ones_like(members), members, firsts), (len(found), len(self._job_of)))

    def _beside(self, mode: int, free: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What stays free beside the mode, and which of the other modes can still run."""
        free = free - self._needs[mode]
        apart = self._never_together[self._job_of[mode], self._job_of[others]]
        return free, others[~apart & (self._needs[others] <= free).all(axis=1)]


class ConfigurationLP:
    """The LP of Mingozzi et al. (1998). It spends time in configurations until all the work is done."""

    def __init__(self, table: ModeTable, configurations: sparse.csr_array) -> None:
        self._configurations = configurations
        self._job_of = table.job_of
        self._time_unit = float(table.durations.mean())
        self._rate = np.where(table.durations > 0, self._time_unit / np.maximum(1, table.durations), 0)
        done_by_mode = sparse.csr_array((self._rate, (np.arange(len(self._rate)), table.job_of)))
        self._takes_time = done_by_mode.sum(axis=0) > 0
        self._lp = LinearProgramme([-INFINITY] * len(table.jobs), [0] * len(table.jobs))
        self._lp.add_columns(
            sparse.csc_array(-(configurations @ done_by_mode).T), [1] * configurations.shape[0]
        )

    def prices_for(self, work_left: np.ndarray) -> PriceList | None:
        """The prices that prove most about these parts of the jobs, or None if the LP takes too long.

        The LP only proposes them. What a configuration is worth at most is counted in whole numbers.
        """
        self._lp.set_upper_limits(-work_left * self._takes_time)
        if not self._lp.solve(_MOST_LP_SECONDS):
            return None
        prices = (np.minimum(1, self._lp.prices[self._job_of] * self._rate) * _PRECISION).astype(np.int64)
        return prices.tolist(), int((self._configurations @ prices).max())


class BranchAndBound:
    """One pass through the tree, looking for schedules that beat the run's best. The kernel must be ready.

    Between slices, the configuration LP finds prices for the work that is left at some node of the present
    path. Prices hold everywhere in the tree, but prune best near that node, so new lists replace old ones.
    """

    def __init__(self, run: Run, table: ModeTable, lp: ConfigurationLP) -> None:
        self._run = run
        self._table = table
        self._lp = lp
        kept = table.plain_price_lists()
        if for_all_jobs := lp.prices_for(np.ones(len(table.jobs))):
            kept.append(for_all_jobs)
        self._arrays = table.arrays(len(kept) + _RENEWED_LISTS)
        self._tree = _empty_tree(self._arrays)
        for column, prices in enumerate(kept):
            self._use_prices(column, prices)
        self._renewed = cycle(range(len(kept), len(kept) + _RENEWED_LISTS))
        self._rng = np.random.default_rng(run.options.seed)
        self._seconds = 0.0
        self._lp_seconds = 0.0
        run.offer_bound(-(-int(self._tree.area_left[0].max()) // SUPPLY), "configuration LP")

    def go_on(self, seconds: float) -> None:
        """Offer each better schedule, and the proof once the tree is exhausted."""
        run = self._run
        should_stop = run.stop_after(seconds)
        while not should_stop():
            began = run.seconds
            target = run.best()[1] - 1
            outcome = branch(self._arrays, self._tree, target, _NODES_PER_CALL)
            if outcome == FOUND:
                run.offer_schedule(self._schedule(), source="branch and bound")
            elif outcome == EXHAUSTED:
                run.offer_bound(target + 1, "branch and bound")
            elif self._lp_seconds <= _LP_SHARE * self._seconds:
                lp_began = run.seconds
                self._renew_prices()
                self._lp_seconds += run.seconds - lp_began
            self._seconds += run.seconds - began

    def _renew_prices(self) -> None:
        depth = self._rng.integers(self._tree.state[DEPTH] + 1)
        path = self._tree.path[: depth + 1]
        table = self._table
        modes = path[1:, MODE]
        ticks_left = np.maximum(0, path[1:, END] - path[-1, START])
        work_left = np.ones(len(table.jobs))
        work_left[table.job_of[modes]] = ticks_left / np.maximum(1, table.durations[modes])
        if prices := self._lp.prices_for(work_left):
            self._use_prices(next(self._renewed), prices)

    def _use_prices(self, column: int, prices: PriceList) -> None:
        price, least_area = self._table.scaled(prices)
        self._arrays.price[:, column] = price
        self._arrays.least_area[:, column] = least_area
        depth = self._tree.state[DEPTH]
        started = self._arrays.modes[self._tree.path[1 : depth + 1, MODE], JOB]
        self._tree.area_left[: depth + 1, column] = least_area.sum() - np.cumsum([0, *least_area[started]])

    def _schedule(self) -> list[Booking]:
        table = self._table
        bookings = {}
        for number, start in self._tree.path[1:, [MODE, START]].tolist():
            mode = table.modes[number]
            bookings[table.jobs[table.job_of[number]]] = Booking(start, start + mode.duration, mode.footprint)
        return [bookings[job] for job in range(len(bookings))]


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
            if 1 < len(twins) <= _MOST_BITS - len(bit):
                left_twin |= {right: left for left, right in pairwise(twins)}
                for node in twins:
                    bit[node] = 1 << len(bit)
    return bit, left_twin


def _empty_tree(arrays: ModeArrays) -> Tree:
    jobs = len(arrays.jobs)
    modes, price_lists = arrays.price.shape

    def zeros(*shape: int) -> np.ndarray:
        return np.zeros(shape, np.int64)

    tree = Tree(
        state=np.array([0, 1], np.int64),  # the table's entry 0 stands for none
        path=zeros(jobs + 1, VISITED + 1),
        earliest=zeros(jobs + 1, modes),
        children=zeros(jobs + 1, modes),
        area_left=zeros(jobs + 1, price_lists),
        depth_of=zeros(jobs),
        running=zeros(jobs),
        free=zeros(jobs + 1, len(arrays.capacity)),
        room=zeros(price_lists),
        buckets=zeros(_BUCKETS),
        table=zeros(_TABLE_SIZE),
    )
    tree.path[0, MODE] = tree.path[0, CHILDREN] = -1
    return tree
