"""A schedule forced into a target makespan, on a grid of time, where jobs may for now overload resources."""

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.layout import Layout
from ddcopt.search.overload_kernel import MoveSettings, Scratch, TimeGrid, book_all, resolve_overloads

_MOST_CELLS_PER_JOB = 8000
_MOST_CELLS = 20_000_000  # over all resources
_CELLS_PER_CALL = 200_000_000  # a kernel cannot be interrupted, and each sweep reads the whole grid


class OverloadGrid:
    """One worker's plans and penalties. `target`, `least` and `most` count cells of `cell` ticks."""

    def __init__(self, layout: Layout, plans: np.ndarray, bound: int, rng: np.random.Generator) -> None:
        self.layout = layout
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
        self.target = -(-makespan // self.cell)
        self.most = max(self.least, self.target + self.target // 4) + 1
        free = np.zeros((len(layout.resources), self.most), np.float32)
        base = 1 / layout.grid_capacity
        self._grid = TimeGrid(
            free=free,
            weight=free + base[:, None],
            base_weight=base,
            surcharge=PARAMETERS.overload_surcharge * layout.grid_capacity,
            durations=durations,
            window=np.zeros((len(plans), 3), np.int64),
            order_weight=np.ones(len(plans)),
            plans=plans.copy(),
        )
        self.plans = self._grid.plans
        self.plans[:, START] //= self.cell
        self._scratch = Scratch(
            rows=np.zeros((3, layout.plan_width), np.int64),
            cell_cost=np.zeros(self.most, np.float32),
            running_sum=np.zeros(self.most + 1, np.int64),
            queue=np.zeros(len(plans), np.int64),
            rng=rng.integers(2**62, size=1),
            settings=MoveSettings(
                draws=PARAMETERS.relocation_draws,
                swaps=PARAMETERS.swaps,
                reach=max(PARAMETERS.reach, int(typical / self.cell / 3)),
                loyalty=float(PARAMETERS.loyalty),
                area_cost=float(PARAMETERS.area_cost),
                growth=float(PARAMETERS.penalty_growth),
                decay=float(PARAMETERS.penalty_decay),
            ),
        )
        self._sweeps = 1 + _CELLS_PER_CALL // (
            free.size + 5 * int(layout.lengths(plans, durations).sum()) + 1
        )

    def aim(self, target: int) -> None:
        """Push the jobs that stick out back inside the new target."""
        layout = self.layout
        grid = self._grid
        plans = self.plans
        target = min(max(target, self.least), self.most)
        earliest, latest_end = grid.window[:, 0], grid.window[:, 1] = self._heads, target - self._tails
        for job in np.flatnonzero(layout.lengths(plans, grid.durations) > latest_end - earliest).tolist():
            plans[job] = layout.fastest_plan(job, plans[job, START], grid.durations)
        lengths = layout.lengths(plans, grid.durations)
        plans[:, START] = np.clip(plans[:, START], earliest, latest_end - lengths)
        grid.free[:] = layout.grid_capacity[:, None]
        book_all(layout.catalogue, grid)
        self.target = target

    def charge_for_time(self, delay_cost: float, late_cost: float, due_cells: np.ndarray) -> None:
        """Let the moves weigh each cell that a job waits, and each job that ends after its due cell."""
        settings = self._scratch.settings._replace(delay_cost=float(delay_cost), late_cost=float(late_cost))
        self._scratch = self._scratch._replace(settings=settings)
        self._grid.window[:, 2] = due_cells

    def resolve(self, moves: int) -> tuple[int, int]:
        """About `moves` moves. Gives (moves made, jobs still in conflict)."""
        catalogue = self.layout.catalogue
        alike = self.layout.alike
        return resolve_overloads(
            catalogue, self._grid, self._scratch, alike, self.target, moves, self._sweeps
        )
