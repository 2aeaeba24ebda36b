"""One cycle of search: aim well below the best makespan, untangle, and relax the aim until all jobs fit."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from ddcopt.search.drawing_kernel import START
from ddcopt.search.tangle import Tangle
from ddcopt.search.timeline import Timeline

_STEP = 0.25  # of the way from the target to the bound
_LEVEL = 0.5  # of the jobs: the target falls while fewer are in conflict
_HOLD, _END = 0.4, 0.9  # between these parts of the cycle, the level falls to nothing
_FEWEST_JOBS_FOR_LEVEL = 200  # among fewer, the number in conflict swings too much to steer by
_RISE = 0.001  # of the target
_PATIENCE = 0.005  # of the cycle, between two rises
_MOVES_PER_CALL = 500


def squeeze(
    timeline: Timeline,
    plans: np.ndarray,
    *,
    spent: Callable[[int], float],
    wanted: Callable[[], tuple[int, int]],
    windows: int,
    threads: Executor,
) -> Iterator[np.ndarray]:
    """Ever shorter schedules.

    Args:
        spent: the part of the cycle that is over, given the moves made so far.
        wanted: the lower bound, and the makespan to beat.
        windows: the threads that may work on this one schedule.
    """
    layout, jobs, best = timeline.layout, len(plans), timeline.layout.makespan(plans)
    tangle = Tangle(layout, plans, wanted()[0], timeline.rng)
    solved, moves, aimed_at, conflicts = tangle.most + 1, 0, 0.0, 0
    most_conflicts = _LEVEL * jobs if jobs >= _FEWEST_JOBS_FOR_LEVEL else 0
    while True:
        part, (bound, to_beat) = spent(moves), wanted()
        if moves and (part >= 1 or not conflicts):
            plans = tangle.plans.copy()
            timeline.place(plans, plans[:, START])  # delays whatever still overlaps
            plans, solved = timeline.tighten(plans), tangle.target
            if layout.makespan(plans) < best:
                best = layout.makespan(plans)
                yield plans
        to_beat, lowest = -(-min(best, to_beat) // tangle.cell), max(tangle.least, bound // tangle.cell)
        if part >= 1 or best <= bound or solved <= lowest:
            return
        # Rounding up to long cells can make room for no schedule at all below the best makespan.
        highest = (to_beat if tangle.cell == 1 else solved) - 1
        level, target = most_conflicts * min(1, (_END - part) / (_END - _HOLD)), tangle.target
        if not conflicts:
            target = min(target, to_beat)
            target -= 1 + int((target - lowest) * _STEP * (part < _END))
        elif conflicts < level:
            target -= 1 + int((target - lowest) * _STEP * (1 - conflicts / level))
        elif part > _END and part - aimed_at > _PATIENCE:
            target += 1 + int(target * _RISE)
        if (target := max(lowest, min(target, highest, tangle.most))) != tangle.target or not moves:
            tangle.aim(target)
            aimed_at = part
        made, conflicts = tangle.untangle(_MOVES_PER_CALL, windows, threads)
        moves += max(1, made)
