"""The guided local search for jobs that must start at their release, so that only placements move."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.schedule import DROPPED, Schedule
from ddcopt.problem.tables import Booking, Problem
from ddcopt.search.drawing_kernel import START
from ddcopt.search.layout import Layout
from ddcopt.search.overload_kernel import MoveSettings, Scratch, TimeGrid, book_all, resolve_overloads

_MOST_CELLS = 20_000_000  # over all resources
_CELLS_PER_CALL = 100_000_000  # a kernel cannot be interrupted, and each sweep reads the whole grid
_MOVES_PER_CALL = 500
_FIRST_REPORT = 20  # moves for each job
_EVEN_DRAWS = 0.5  # the part of the draws that ignore the price: a job that cannot wait must go somewhere
_AREA_COST = 0.003


def admitted_schedules(
    layout: Layout, start: Schedule, rng: np.random.Generator, should_stop: Callable[[], bool]
) -> Iterator[list[Booking]]:
    """Valid schedules in which each job starts at its release or is dropped. It ends once none is dropped.

    The search begins with the placements of `start`, which may overload resources.
    """
    plans = layout.plans_near(start)
    grid = _grid_of_arrivals(layout, plans)
    cells = grid.free.shape[1]
    jobs = len(plans)
    settings = MoveSettings(
        draws=PARAMETERS.relocation_draws,
        swaps=PARAMETERS.swaps,
        reach=0,
        loyalty=float(PARAMETERS.loyalty),
        area_cost=_AREA_COST,
        growth=float(PARAMETERS.penalty_growth),
        decay=float(PARAMETERS.penalty_decay),
        fixed_starts=True,
    )
    scratch = Scratch(
        rows=np.zeros((3, layout.plan_width), np.int64),
        cell_cost=np.zeros(cells, np.float32),
        running_sum=np.zeros(cells + 1, np.int64),
        queue=np.zeros(jobs, np.int64),
        rng=rng.integers(2**62, size=1),
        settings=settings,
    )
    catalogue = layout.catalogue._replace(odds=_with_even_draws(layout))
    partners = _overlapping_jobs(grid, rng)
    sweeps = 1 + _CELLS_PER_CALL // (
        grid.free.size + 5 * int(layout.lengths(plans, grid.durations).sum()) + 1
    )
    book_all(catalogue, grid)
    moves = 0
    next_report = _FIRST_REPORT * jobs
    while True:
        made, conflicts = resolve_overloads(
            catalogue, grid, scratch, partners, cells, _MOVES_PER_CALL, sweeps
        )
        moves += made
        is_over = not conflicts or should_stop()
        if is_over or moves >= next_report:
            next_report = 2 * moves
            at_releases = grid.plans.copy()
            at_releases[:, START] = layout.problem.release
            bookings = [layout.booking(job, plan) for job, plan in enumerate(at_releases.tolist())]
            yield without_overloads(layout.problem, bookings)
        if is_over:
            return


def without_overloads(problem: Problem, bookings: Schedule) -> list[Booking]:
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


def _grid_of_arrivals(layout: Layout, plans: np.ndarray) -> TimeGrid:
    """A load rises only at a release, so the cells are the releases after which some job may end."""
    release = np.array(layout.problem.release, np.int64)
    arrivals = np.unique(release)
    ends = release[:, None] + layout.durations
    moments = arrivals[np.unique(np.maximum(0, np.searchsorted(arrivals, ends) - 1))]
    merged = 1 + len(moments) * len(layout.resources) // _MOST_CELLS  # a job then holds all that it touches
    first = np.searchsorted(moments, release) // merged
    after = -(-np.searchsorted(moments, ends) // merged)
    durations = np.where(layout.durations > 0, after - first[:, None], 0)
    plans[:, START] = first
    free = np.repeat(layout.grid_capacity[:, None], after.max() + 1, axis=1)
    base = 1 / layout.grid_capacity
    return TimeGrid(
        free=free,
        weight=np.zeros_like(free) + base[:, None],
        base_weight=base,
        surcharge=PARAMETERS.overload_surcharge * layout.grid_capacity,
        durations=durations,
        window=np.column_stack([first, first + np.maximum(1, durations.max(axis=1))]),
        order_weight=np.ones(len(plans)),
        plans=plans,
    )


def _with_even_draws(layout: Layout) -> np.ndarray:
    sizes = np.diff(layout.firsts)
    even = (np.arange(layout.firsts[-1]) - np.repeat(layout.firsts[:-1], sizes) + 1) / np.repeat(sizes, sizes)
    return _EVEN_DRAWS * even + (1 - _EVEN_DRAWS) * layout.catalogue.odds


def _overlapping_jobs(grid: TimeGrid, rng: np.random.Generator) -> np.ndarray:
    """For each job, others that run at the same time: those worth a swap."""
    first, after = grid.window.T
    partners = np.zeros((len(first), PARAMETERS.swap_neighbours), np.int64)
    running: dict[int, np.ndarray] = {}
    middles = (first + after - 1) // 2
    for job in np.argsort(middles).tolist():
        if middles[job] not in running:
            running = {middles[job]: np.flatnonzero((first <= middles[job]) & (middles[job] < after))}
        others = running[middles[job]]
        partners[job] = others[rng.integers(len(others), size=partners.shape[1])]
    return partners
