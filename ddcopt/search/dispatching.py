"""Running the dispatcher in slices."""

from collections.abc import Callable

import numpy as np

from ddcopt.backends.tuning import PARAMETERS
from ddcopt.problem.classes import OutOfTime
from ddcopt.search.dispatch_kernel import STARTED, JobColumns, Offers, Queues, dispatch
from ddcopt.search.drawing_kernel import FIRST_AFTER, FIRST_BEFORE
from ddcopt.search.layout import Layout

_MOST_OFFERS = 300
_STEPS_PER_CALL = 100


def dispatched_plans(
    layout: Layout,
    bound: int,
    rng: np.random.Generator,
    draws: Callable[[], int],
    should_stop: Callable[[], bool],
) -> np.ndarray:
    """A whole schedule, or `OutOfTime`. `draws` says how many placements to draw for each free place."""
    jobs = len(layout.durations)
    area = layout.least_areas
    by_release = np.argsort(layout.heads, kind="stable")
    weights = float(PARAMETERS.fairness), float(PARAMETERS.urgency)
    work = JobColumns(
        layout.durations, layout.heads, layout.tails, layout.menu_of, area, by_release, *weights
    )
    area_left = np.append(np.bincount(layout.menu_of, area), area.sum())
    ready, place_in_ready, running, ends, ended = np.zeros((5, jobs), np.int64)
    queues = Queues(
        counts=np.zeros(STARTED + 1, np.int64),
        free=layout.capacity.copy(),
        blockers=1 + layout.catalogue.jobs[:, FIRST_AFTER] - layout.catalogue.jobs[:, FIRST_BEFORE],
        ready=ready,
        place_in_ready=place_in_ready,
        running=running,
        ends=ends,
        ended=ended,
        area_left=np.array([area_left, area_left]),
        plans=np.zeros((jobs, layout.plan_width), np.int64),
    )
    offers = Offers(
        plans=np.zeros((_MOST_OFFERS, layout.plan_width), np.int64),
        jobs=np.zeros(_MOST_OFFERS, np.int64),
        values=np.zeros(_MOST_OFFERS),
        lists=np.zeros((3, _MOST_OFFERS), np.int64),
        rng=rng.integers(2**62, size=1),
        sets_tried=PARAMETERS.sets_tried,
    )
    catalogue = layout.catalogue._replace(odds=layout.dispatch_odds)
    while not dispatch(catalogue, work, queues, offers, float(bound), draws(), _STEPS_PER_CALL):
        if should_stop():
            raise OutOfTime
    return queues.plans
