"""One line of search: aim below the best makespan, untangle the overlaps, and aim lower again."""

from collections.abc import Callable, Iterator

import numpy as np

from ddcopt.search.tangle import Tangle
from ddcopt.search.timeline import Timeline

_FIRST_STEP = 0.25  # of the way to the bound
_PATIENCE = 30  # moves for each job, before the step is halved
_MOVES_PER_CALL = 500


def squeeze(
    timeline: Timeline,
    plans: np.ndarray,
    rng: np.random.Generator,
    *,
    is_over: Callable[[float], bool],
    wanted: Callable[[], tuple[int, int]],
) -> Iterator[np.ndarray]:
    """Ever shorter schedules.

    Args:
        is_over: whether to stop, given the moves made so far.
        wanted: the lower bound, and the makespan to beat.
    """
    layout, best = timeline.layout, timeline.layout.makespan(plans)
    tangle = Tangle(layout, plans, wanted()[0], rng)
    solved, step, moves, effort, conflicts = tangle.most + 1, _FIRST_STEP, 0, 0, 0
    while True:
        over = is_over(moves)
        if moves and (over or not conflicts):
            plans, solved = timeline.repair(tangle.plans, lambda: is_over(0)), tangle.target
            if layout.makespan(plans) < best:
                best = layout.makespan(plans)
                yield plans
        bound, to_beat = wanted()
        to_beat, lowest = -(-min(best, to_beat) // tangle.cell), max(tangle.least, bound // tangle.cell)
        if over or best <= bound or solved <= lowest:
            return
        # Rounding up to long cells can leave no room at all below the best makespan.
        highest, target = (to_beat if tangle.cell == 1 else solved) - 1, tangle.target
        if not conflicts:
            target = min(target, to_beat)
            target -= 1 + int((target - lowest) * step)
        elif effort > _PATIENCE * len(plans):
            step /= 2
            target += 1 + min(highest - target - 1, int((target - lowest) * step))
        if (target := max(lowest, min(target, highest))) != tangle.target or not moves:
            tangle.aim(target)
            effort = 0
        made, conflicts = tangle.untangle(_MOVES_PER_CALL)
        moves, effort = moves + max(1, made), effort + made
