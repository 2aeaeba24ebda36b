"""One line of search: aim below the best makespan, untangle the overlaps, and aim lower again."""

import numpy as np

from ddcopt.search.drawing_kernel import CLASS, START
from ddcopt.search.layout import Layout, P
from ddcopt.search.overlap_kernel import Grid, Scratch, book_all, untangle
from ddcopt.search.timeline import Timeline

_CELLS_PER_JOB = 160
_MOST_CELLS = 30_000_000  # over all resources


class Squeeze:
    def __init__(self, layout: Layout, seed: int) -> None:
        self.layout, self.rng = layout, np.random.default_rng(seed)
        self.timeline = Timeline(layout, self.rng)

    def begin(self, plans: np.ndarray, bound: int) -> None:
        layout = self.layout
        self.best, self.makespan, self.bound = plans, layout.makespan(plans), bound
        lengths = layout.lengths(plans)
        area = lengths * layout.catalogue.price[plans[:, CLASS]]
        typical = np.average(lengths, weights=area + 1e-9)
        self.cell = max(1, round(typical / _CELLS_PER_JOB), -(-self.makespan * len(layout.resources) // _MOST_CELLS))
        durations = -(-layout.durations // self.cell)
        cells = self.makespan // self.cell + 2
        base = 1 / layout.grid_capacity
        free = np.zeros((len(base), cells), np.float32)
        self.grid = Grid(free, free + base[:, None], base, np.float32(P('JUMP',0.3))/base, durations, np.zeros((len(plans), 2), np.int64), np.ones(len(plans)), plans.copy())
        self.grid.plans[:, START] //= self.cell
        tuning = np.array([P("DRAWS", 8), P("SWAPS", 12), P("GROWTH", 1.1), P("DECAY", 0.985), P("THRIFT", 0.03), P("LOYALTY", 0.7), P("REACH", 60), P("SWAP_DRAWS", 2), P("FLAT", 0), P("KICK", 0)])
        self.scratch = Scratch(np.zeros((3, layout.plan_width), np.int64), np.zeros(cells, np.float32), np.zeros(cells + 1, np.int64), np.zeros(len(plans), np.int64), self.rng.integers(2**62, size=1), tuning)
        self.target = self.makespan // self.cell
        self.step = max(1, int((self.makespan - bound) / self.cell * P("STEP", 0.1)))
        self.stalled = 0
        self.aim(self.target - self.step)

    def aim(self, target: int) -> None:
        layout, grid = self.layout, self.grid
        plans = grid.plans
        grid.window[:, 0] = -(-layout.heads // self.cell)
        grid.window[:, 1] = target - layout.tails // self.cell
        lengths = layout.lengths(plans, grid.durations)
        for job in np.flatnonzero(lengths > grid.window[:, 1] - grid.window[:, 0]):
            first, last = layout.catalogue.jobs[job, :2]
            fastest = first + grid.durations[job, layout.catalogue.classes[first : last + 1, 2]].argmin()
            plans[job] = layout.plans_in(np.array([fastest]))[0]
        lengths = layout.lengths(plans, grid.durations)
        if P("CUT", 0):
            plans[plans[:, START] + lengths / 2 > self.rng.random() * target, START] += target - self.target
        else:
            plans[:, START] = np.round(plans[:, START] * ((target - lengths) / np.maximum(1, self.target - lengths)))
        plans[:, START] = np.maximum(0, np.minimum(np.maximum(plans[:, START], grid.window[:, 0]), grid.window[:, 1] - lengths))
        grid.free[:] = layout.grid_capacity[:, None]
        book_all(layout.catalogue, grid)
        self.target, self.stalled = target, 0

    def advance(self, moves: int, f=1.0) -> int:
        layout, n = self.layout, len(self.best)
        made, self.conflicts = untangle(layout.catalogue, self.grid, self.scratch, layout.alike, np.arange(n), np.ones(n, bool), 0, self.target, moves)
        self.stalled += made
        if not self.conflicts:
            plans = self.grid.plans.copy()
            self.timeline.place(plans, plans[:, START])
            plans = self.timeline.tighten(plans)
            if layout.makespan(plans) < self.makespan:
                self.best, self.makespan = plans, layout.makespan(plans)
            if self.stalled > P("EASY", 30) * n:
                self.step = max(1, self.step // 2)
            self.step = min(self.step, max(1, int((self.makespan - self.bound) / self.cell * P("STEP", 0.1))))
            if self.makespan > self.bound:
                self.aim(min(self.target - self.step, (self.makespan - 1) // self.cell))
        elif self.conflicts < P("LEVEL", 0) * n * min(1, (0.9 - f) / P("RAMP", 0.5)) and self.target > self.bound:
            self.aim(self.target - max(1, int((self.target - self.bound) * P("STEP", 0.1))))
        elif f > 0.9 and P("LEVEL", 0) and self.stalled > P("PAT", 5) * n and self.target + 1 < self.makespan:
            self.aim(self.target + 1)
        return made
