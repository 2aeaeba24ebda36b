"""One worker's search: aim below the best makespan, resolve the overloads, and aim lower again."""

from collections.abc import Callable, Iterator

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.search.overload_grid import OverloadGrid
from ddcopt.search.timeline import Timeline

_MOVES_PER_CALL = 500


def shorter_plans(
    timeline: Timeline,
    plans: np.ndarray,
    rng: np.random.Generator,
    *,
    is_over: Callable[[float], bool],
    wanted: Callable[[], tuple[int, int]],
) -> Iterator[np.ndarray]:
    """Ever shorter schedules, starting from valid plans.

    Args:
        is_over: whether to stop, given the moves made so far.
        wanted: the lower bound, and the makespan to beat.
    """
    layout = timeline.layout
    best = timeline.layout.makespan(plans)
    grid = OverloadGrid(layout, plans, wanted()[0], rng)
    solved = grid.most + 1
    step = PARAMETERS.first_step  # `solved` is the last target that was met
    moves = moves_at_target = conflicts = 0
    while True:
        over = is_over(moves)
        if moves and (over or not conflicts):
            plans = timeline.repair(grid.plans, lambda: is_over(0))
            solved = grid.target
            if layout.makespan(plans) < best:
                best = layout.makespan(plans)
                yield plans
        bound, to_beat = wanted()
        to_beat = -(-min(best, to_beat) // grid.cell)
        lowest = max(grid.least, bound // grid.cell)
        if over or best <= bound or solved <= lowest:
            return
        # Rounding up to long cells can leave no room at all below the best makespan.
        highest = (to_beat if grid.cell == 1 else solved) - 1
        target = grid.target
        if not conflicts:
            target = min(target, to_beat)
            target -= 1 + int((target - lowest) * step)
        elif moves_at_target > PARAMETERS.patience * len(plans):
            step /= 2
            target += 1 + min(highest - target - 1, int((target - lowest) * step))
        target = max(lowest, min(target, highest))
        if target != grid.target or not moves:
            grid.aim(target)
            moves_at_target = 0
        made, conflicts = grid.resolve(_MOVES_PER_CALL)
        moves = moves + max(1, made)
        moves_at_target = moves_at_target + made
