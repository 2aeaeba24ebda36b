"""A schedule forced into a target makespan, on a grid of time, where jobs may for now overfill resources."""

import numpy as np

from ddcopt.search.drawing_kernel import CLASS, FIRST_CLASS, LAST_CLASS, PACE, START
from ddcopt.search.layout import Layout
from ddcopt.search.overlap_kernel import Grid, Scratch, Tuning, book_all, untangle

_CELLS_PER_JOB = 160, 1000  # for a job of typical length; rounding up then wastes at most a few thousandths
_CELLS_PER_GAP = 20
_MOST_CELLS_PER_JOB = 8000
_MOST_CELLS = 30_000_000  # over all resources
_JUMP = 0.15  # of the capacity: a slight overfill is nearly as hard to mend as a large one


class Tangle:
    """`target`, `least` and `most` are in cells."""

    def __init__(self, layout: Layout, plans: np.ndarray, bound: int, rng: np.random.Generator) -> None:
        self.layout = layout
        lengths, makespan = layout.lengths(plans), layout.makespan(plans)
        typical = float(np.average(lengths, weights=lengths * layout.catalogue.price[plans[:, CLASS]] + 1e-9))
        coarse, fine = (round(typical / cells) for cells in _CELLS_PER_JOB)
        self.cell = max(
            min(max((makespan - bound) // _CELLS_PER_GAP, fine), coarse),
            int(lengths.max()) // _MOST_CELLS_PER_JOB,
            makespan * (1 + len(layout.resources)) // _MOST_CELLS + 1,
        )
        durations = -(-layout.durations // self.cell)
        self._heads, self._tails = -(-layout.heads // self.cell), layout.tails // self.cell
        self.least = int((self._heads + durations.min(axis=1) + self._tails).max())
        self.target = -(-makespan // self.cell)
        self.most = max(self.least, self.target + self.target // 4) + 1
        free, base = np.zeros((len(layout.resources), self.most), np.float32), 1 / layout.grid_capacity
        self._grid = Grid(
            free=free,
            weight=free + base[:, None],
            base_weight=base,
            jump=_JUMP * layout.grid_capacity,
            durations=durations,
            window=np.zeros((len(plans), 2), np.int64),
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
            tuning=Tuning(reach=max(Tuning().reach, int(typical / self.cell / 3))),
        )

    def aim(self, target: int) -> None:
        """Push the jobs that stick out back inside the new target."""
        layout, grid, plans = self.layout, self._grid, self.plans
        target = min(max(target, self.least), self.most)
        earliest, latest_end = grid.window[:, 0], grid.window[:, 1] = self._heads, target - self._tails
        for job in np.flatnonzero(layout.lengths(plans, grid.durations) > latest_end - earliest):
            first, last = layout.catalogue.jobs[job, [FIRST_CLASS, LAST_CLASS]]
            fastest = first + grid.durations[job, layout.catalogue.classes[first : last + 1, PACE]].argmin()
            plans[job, CLASS:] = layout.plans_in(np.array([fastest]))[0, CLASS:]
        lengths = layout.lengths(plans, grid.durations)
        plans[:, START] = np.clip(plans[:, START], earliest, latest_end - lengths)
        grid.free[:] = layout.grid_capacity[:, None]
        book_all(layout.catalogue, grid)
        self.target = target

    def untangle(self, moves: int) -> tuple[int, int]:
        """About `moves` moves. Gives (moves made, jobs still in conflict)."""
        layout = self.layout
        return untangle(layout.catalogue, self._grid, self._scratch, layout.alike, self.target, moves)
