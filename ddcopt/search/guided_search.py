"""The grids of time on which the guided local search of `overload_kernel` works.

`TargetGrid` forces a schedule into a target makespan. `admitted_schedules` keeps every job at its release.
"""

from collections.abc import Callable, Iterator
from copy import copy
from heapq import heappop, heappush
from typing import Any

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.tables import DROPPED, Booking, Problem, Schedule
from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.layout import Layout
from ddcopt.search.overload_kernel import MoveSettings, Scratch, TimeGrid, book_all, resolve_overloads

MOVES_PER_CALL = 500  # a kernel cannot be interrupted, so each call must be short
_CELLS_PER_CALL = 200_000_000  # that the sweeps of one call may read, for the same reason
_MOST_CELLS = 20_000_000  # over all resources, which limits the memory
_MOST_CELLS_PER_JOB = 8000  # for the longest job, since a move reads every cell that the job covers

# The search for jobs that must start at their release, so that only their placements move.
_FIRST_REPORT = (
    20  # moves for each job before the first schedule is given; each later one takes twice as many
)
_UNIFORM_DRAWS = 0.5  # the part of the draws that ignore the price: a job that cannot wait must go somewhere
_AREA_COST = 0.003  # a tenth of the usual, since fitting matters more here than saving room


class OverloadGrid:
    """One worker's plans and penalties, on a grid of time where jobs may for now overload resources.

    The starts of the `plans`, the `durations` and the `target` count cells. The moves stay before the target.
    """

    def __init__(
        self,
        layout: Layout,
        plans: np.ndarray,
        durations: np.ndarray,
        cells: int,
        rng: np.random.Generator,
        cells_per_call: int = _CELLS_PER_CALL,
    ) -> None:
        self.layout = layout
        self.plans = plans
        self.target = cells
        free = np.zeros((len(layout.resources), cells), np.float32)
        scale = np.minimum(layout.grid_capacity, PARAMETERS.loads_per_penalty * layout.typical_loads)
        base = 1 / scale
        self.arrays = TimeGrid(
            free=free,
            weight=free + base[:, None],
            base_weight=base,
            surcharge=PARAMETERS.overload_surcharge * scale,
            durations=durations,
            window=np.zeros((len(plans), 3), np.int64),
            order_weight=np.ones(len(plans)),
            plans=plans,
        )
        self._scratch = Scratch(
            rows=np.zeros((3, layout.plan_width), np.int64),
            cell_cost=np.zeros(cells, np.float32),
            running_sum=np.zeros(cells + 1, np.int64),
            queue=np.zeros(len(plans), np.int64),
            rng=rng.integers(2**62, size=1),
            settings=MoveSettings(
                draws=PARAMETERS.relocation_draws,
                swaps=PARAMETERS.swaps,
                slide_cells=0,
                keep_chance=PARAMETERS.keep_chance,
                area_cost=PARAMETERS.area_cost,
                growth=PARAMETERS.penalty_growth,
                decay=PARAMETERS.penalty_decays[len(plans) > PARAMETERS.most_jobs_to_try],
            ),
        )
        # A sweep reads the whole grid once, and the cells of each job for about five resources.
        self._sweeps = 1 + cells_per_call // (free.size + 5 * int(layout.lengths(plans, durations).sum()) + 1)

    def change_settings(self, **settings: Any) -> None:
        """Replace some fields of the `MoveSettings`."""
        self._scratch = self._scratch._replace(settings=self._scratch.settings._replace(**settings))

    def book(self) -> None:
        """Count the loads anew, after the plans or the layout's capacities were changed from outside."""
        self.arrays.free[:] = self.layout.grid_capacity[:, None]
        book_all(self.layout.catalogue, self.arrays)

    def resolve(self) -> tuple[int, int]:
        """Make some moves. Gives their number, and that of the jobs which are still in conflict."""
        layout = self.layout
        return resolve_overloads(
            layout.catalogue,
            self.arrays,
            self._scratch,
            layout.swap_partners,
            self.target,
            MOVES_PER_CALL,
            self._sweeps,
        )


class TargetGrid(OverloadGrid):
    """Even cells of `cell` ticks, and a target makespan that may lie between `least` and `most` cells."""

    def __init__(self, layout: Layout, plans: np.ndarray, bound: int, rng: np.random.Generator) -> None:
        lengths = layout.lengths(plans)
        makespan = layout.makespan(plans)
        typical = float(np.average(lengths, weights=lengths * layout.catalogue.price[plans[:, CLASS]] + 1e-9))
        coarse, fine = (round(typical / cells) for cells in PARAMETERS.cells_per_job)
        self.cell = max(
            min(max((makespan - bound) // PARAMETERS.cells_per_gap, fine), coarse),
            int(lengths.max()) // _MOST_CELLS_PER_JOB,
            makespan * (1 + len(layout.resources)) // _MOST_CELLS + 1,
        )
        durations = -(-layout.durations // self.cell)
        self._heads = -(-layout.heads // self.cell)
        self._tails = layout.tails // self.cell
        self.least = int((self._heads + durations.min(axis=1) + self._tails).max())
        target = -(-makespan // self.cell)
        self.most = max(self.least, target + target // 4) + 1
        super().__init__(layout, plans.copy(), durations, self.most, rng)
        self.target = target
        self.plans[:, START] //= self.cell
        self.change_settings(slide_cells=max(PARAMETERS.slide_cells, int(typical / self.cell / 3)))

    def set_target(self, target: int) -> None:
        """Push the jobs that stick out back inside the new target."""
        layout = self.layout
        grid = self.arrays
        plans = self.plans
        target = min(max(target, self.least), self.most)
        earliest = grid.window[:, 0] = self._heads
        latest_end = grid.window[:, 1] = target - self._tails
        for job in np.flatnonzero(layout.lengths(plans, grid.durations) > latest_end - earliest).tolist():
            plans[job] = layout.fastest_plan(job, plans[job, START], grid.durations)
        lengths = layout.lengths(plans, grid.durations)
        plans[:, START] = np.clip(plans[:, START], earliest, latest_end - lengths)
        self.book()
        self.target = target


def admitted_schedules(
    layout: Layout, start: Schedule, rng: np.random.Generator, should_stop: Callable[[], bool]
) -> Iterator[list[Booking]]:
    """Valid schedules in which each job starts at its release or is dropped. It ends once none is dropped.

    The search begins with the placements of `start`, which may overload resources.
    """
    grid = _grid_of_arrivals(copy(layout), layout.plans_near(start), rng)
    moves = 0
    next_report = _FIRST_REPORT * len(start)
    while True:
        made, conflicts = grid.resolve()
        moves += made
        is_over = not conflicts or should_stop()
        if is_over or moves >= next_report:
            next_report = 2 * moves
            at_releases = grid.plans.copy()
            at_releases[:, START] = layout.problem.release
            bookings = [layout.booking(job, plan) for job, plan in enumerate(at_releases.tolist())]
            yield _without_overloads(layout.problem, bookings)
        if is_over:
            return


def _without_overloads(problem: Problem, bookings: Schedule) -> list[Booking]:
    """Admit the jobs in the order of their starts, and drop each one that does not fit its placement."""
    ledger = Ledger(problem)
    kept = list(bookings)
    ends: list[tuple[int, int]] = []
    for job in sorted(range(len(kept)), key=lambda job: (kept[job].start, kept[job].end)):
        start, end, footprint = kept[job]
        while ends and ends[0][0] <= start:
            ledger.give_back(kept[heappop(ends)[1]].footprint.uses)
        if end > start and ledger.overfull(footprint.uses) is not None:
            kept[job] = DROPPED
        elif end > start:
            ledger.take(footprint.uses)
            heappush(ends, (end, job))
    return kept


def _grid_of_arrivals(layout: Layout, plans: np.ndarray, rng: np.random.Generator) -> OverloadGrid:
    """A load rises only at a release, so the cells are the releases after which some job may end.

    It changes the odds and the swap partners of the layout.
    """
    release = np.array(layout.problem.release, np.int64)
    arrivals = np.unique(release)
    ends = release[:, None] + layout.durations
    moments = arrivals[np.unique(np.maximum(0, np.searchsorted(arrivals, ends) - 1))]
    merged = 1 + len(moments) * len(layout.resources) // _MOST_CELLS  # a job then holds all that it touches
    first = np.searchsorted(moments, release) // merged
    after = -(-np.searchsorted(moments, ends) // merged)
    durations = np.where(layout.durations > 0, after - first[:, None], 0)
    plans[:, START] = first
    grid = OverloadGrid(layout, plans, durations, int(after.max()) + 1, rng, _CELLS_PER_CALL // 2)
    grid.change_settings(area_cost=_AREA_COST, fixed_starts=True)
    grid.arrays.window[:, 0] = first
    grid.arrays.window[:, 1] = latest_end = first + np.maximum(1, durations.max(axis=1))
    grid.book()
    layout.catalogue = layout.catalogue._replace(odds=_with_uniform_draws(layout))
    layout.swap_partners = _overlapping_jobs(first, latest_end, rng)
    return grid


def _with_uniform_draws(layout: Layout) -> np.ndarray:
    sizes = np.diff(layout.firsts)
    even = (np.arange(layout.firsts[-1]) - np.repeat(layout.firsts[:-1], sizes) + 1) / np.repeat(sizes, sizes)
    return _UNIFORM_DRAWS * even + (1 - _UNIFORM_DRAWS) * layout.catalogue.odds


def _overlapping_jobs(first: np.ndarray, after: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each job, others that run during its cells from `first` to `after`: those worth a swap."""
    partners = np.zeros((len(first), PARAMETERS.swap_neighbours), np.int64)
    running: dict[int, np.ndarray] = {}
    middles = (first + after - 1) // 2
    for job in np.argsort(middles).tolist():
        if middles[job] not in running:
            running = {middles[job]: np.flatnonzero((first <= middles[job]) & (middles[job] < after))}
        others = running[middles[job]]
        partners[job] = others[rng.integers(len(others), size=partners.shape[1])]
    return partners
