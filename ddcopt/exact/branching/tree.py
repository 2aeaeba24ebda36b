"""Running the branch and bound in slices, and turning its answers into schedules and bounds."""

from itertools import cycle

import numpy as np

from ddcopt.backends.run import Run
from ddcopt.bounds.prices import Prices
from ddcopt.exact.branching.configurations import ConfigurationLP, Configurations
from ddcopt.exact.branching.tables import MOST_BITS, ModeTable, PriceList
from ddcopt.exact.cpsat.modes import count_placements
from ddcopt.problem.classes import OutOfTime
from ddcopt.problem.tables import Booking
from ddcopt.search import branching_kernel as kernel
from ddcopt.search.branching_kernel import CHILDREN, DEPTH, END, MODE, START, SUPPLY, VISITED, Tree

_MOST_PLACEMENTS = 3000
_LARGEST_TIME = 2**34  # times the supply and the jobs, it fits 64 bits
_TABLE_SIZE = 2**24
_BUCKETS = 2**20
_NODES_PER_CALL = 500
_RENEWED_LISTS = 48
_LP_SHARE = 0.3
_SETUP_SHARE = 0.25


def branch_and_bound_for(run: Run, prices: Prices) -> "BranchAndBound | None":
    """The branch and bound, if the instance is small and few sets of its jobs can run at once."""
    problem = run.problem
    deadline = run.seconds + run.time_left * _SETUP_SHARE
    if len(problem.jobs) > MOST_BITS or count_placements(problem) > _MOST_PLACEMENTS:
        return None
    table = ModeTable(problem, prices)
    if max(run.best()[1], *(mode.duration for mode in table.modes)) > _LARGEST_TIME:
        return None
    configurations = Configurations(table)
    if not configurations.are_few():
        return None
    try:
        matrix = configurations.as_matrix(lambda: run.should_stop() or run.seconds > deadline)
    except OutOfTime:
        return None
    return BranchAndBound(run, table, ConfigurationLP(table, matrix))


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
        for_all_jobs = lp.prices_for(np.ones(len(table.jobs)))
        if for_all_jobs is not None:
            kept.append(for_all_jobs)
        self._choices = choices = table.choices(len(kept) + _RENEWED_LISTS)
        self._tree = _empty_tree(choices)
        for column, prices in enumerate(kept):
            self._use_prices(column, prices)
        self._renewed = cycle(range(len(kept), len(kept) + _RENEWED_LISTS))
        self._rng = np.random.default_rng(run.options.seed)
        self._lp_seconds = self._seconds = 0.0
        run.offer_bound(-(-int(self._tree.area_left[0].max()) // SUPPLY), "configuration LP")

    def go_on(self, seconds: float) -> None:
        """Offer each better schedule, and the proof once the tree is exhausted."""
        run = self._run
        deadline = self._run.seconds + seconds
        while not run.should_stop() and run.seconds < deadline:
            began = run.seconds
            target = run.best()[1] - 1
            outcome = kernel.branch(self._choices, self._tree, target, _NODES_PER_CALL)
            if outcome == kernel.FOUND:
                run.offer_schedule(self._schedule(), source="branch and bound")
            elif outcome == kernel.EXHAUSTED:
                run.offer_bound(target + 1, "branch and bound")
            elif self._lp_seconds <= _LP_SHARE * self._seconds:
                self._lp_seconds -= run.seconds
                self._renew_prices()
                self._lp_seconds += run.seconds
            self._seconds += run.seconds - began

    def _renew_prices(self) -> None:
        depth = self._rng.integers(self._tree.state[DEPTH] + 1)
        path = self._tree.path[: depth + 1]
        table = self._table
        modes = path[1:, MODE]
        ticks_left = np.maximum(0, path[1:, END] - path[-1, START])
        work_left = np.ones(len(table.jobs))
        work_left[np.array(table.job_of)[modes]] = ticks_left / np.maximum(1, table.durations[modes])
        prices = self._lp.prices_for(work_left)
        if prices is not None:
            self._use_prices(next(self._renewed), prices)

    def _use_prices(self, column: int, prices: PriceList) -> None:
        price, least_area = self._table.scaled(prices)
        self._choices.price[:, column] = price
        self._choices.least_area[:, column] = least_area
        depth = self._tree.state[DEPTH]
        started = self._choices.modes[self._tree.path[1 : depth + 1, MODE], kernel.JOB]
        self._tree.area_left[: depth + 1, column] = least_area.sum() - np.cumsum([0, *least_area[started]])

    def _schedule(self) -> list[Booking]:
        table = self._table
        bookings = {}
        for number, start in self._tree.path[1:, [MODE, START]].tolist():
            mode = table.modes[number]
            bookings[table.jobs[table.job_of[number]]] = Booking(start, start + mode.duration, mode.footprint)
        return [bookings[job] for job in range(len(bookings))]


def _empty_tree(choices: kernel.Choices) -> Tree:
    jobs = len(choices.jobs)
    (modes, price_lists) = choices.price.shape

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
        free=zeros(jobs + 1, len(choices.capacity)),
        room=zeros(price_lists),
        buckets=zeros(_BUCKETS),
        table=zeros(_TABLE_SIZE),
    )
    tree.path[0, MODE] = tree.path[0, CHILDREN] = -1
    return tree
