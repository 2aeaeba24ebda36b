"""Scheduling jobs one by one, each as early as it fits, in exact ticks and amounts."""

from typing import NamedTuple

import numpy as np

from ddcopt.search.compiling import helper, kernel, routine
from ddcopt.search.drawing_kernel import (
    AMOUNT,
    CLASS,
    FIRST_AFTER,
    FIRST_BEFORE,
    LAST_AFTER,
    PACE,
    START,
    USE_COUNT,
    Catalogue,
    amount_of,
    resource_of,
)

OFFSET, LENGTH, ROOM = range(3)
TIME, FREE = range(2)


class Timelines(NamedTuple):
    """Each resource's free amount as steps in time. The last row of `spans` holds the first unused step."""

    spans: np.ndarray
    steps: np.ndarray


@helper
def _step_at(steps: np.ndarray, first: int, count: int, time: int) -> int:
    last = first + count - 1
    while first < last:
        middle = (first + last + 1) >> 1
        if steps[middle, TIME] <= time:
            first = middle
        else:
            last = middle - 1
    return first


@routine
def _split(spans: np.ndarray, steps: np.ndarray, resource: int, time: int) -> int:
    """The position, within the resource's span, of a step that begins at `time`."""
    first = spans[resource, OFFSET]
    count = spans[resource, LENGTH]
    at = _step_at(steps, first, count, time) - first
    if steps[first + at, TIME] == time:
        return at
    if count == spans[resource, ROOM]:
        moved = spans[-1, OFFSET]
        for step in range(count):
            steps[moved + step, TIME], steps[moved + step, FREE] = (
                steps[first + step, TIME],
                steps[first + step, FREE],
            )
        spans[resource, OFFSET] = moved
        spans[resource, ROOM] = 2 * count
        spans[-1, OFFSET] += 2 * count
        first = moved
    for step in range(first + count, first + at, -1):
        steps[step, TIME], steps[step, FREE] = steps[step - 1, TIME], steps[step - 1, FREE]
    steps[first + at + 1, TIME] = time
    spans[resource, LENGTH] += 1
    return at + 1


@helper
def _earliest(
    row: np.ndarray,
    nodes: np.ndarray,
    lines: Timelines,
    plan: np.ndarray,
    start: int,
    duration: int,
) -> int:
    """The first start from `start` on at which the placement fits."""
    use = agreed = 0
    while duration and agreed < row[USE_COUNT]:
        resource = resource_of(row, nodes, plan, use)
        amount = amount_of(row, use, AMOUNT)
        first = lines.spans[resource, OFFSET]
        count = lines.spans[resource, LENGTH]
        step = _step_at(lines.steps, first, count, start)
        while step < first + count - 1 and lines.steps[step, TIME] < start + duration:
            if lines.steps[step, FREE] < amount:
                start = lines.steps[step + 1, TIME]
                agreed = 0
            step += 1
        use = (use + 1) % row[USE_COUNT]
        agreed = agreed + 1
    return start


@kernel
def place_in_order(
    catalogue: Catalogue,
    lines: Timelines,
    durations: np.ndarray,
    ready: np.ndarray,
    plans: np.ndarray,
    order: np.ndarray,
    backward: bool,
) -> None:
    """`order` must respect precedence. `backward` exchanges predecessors and successors."""
    classes = catalogue.classes
    nodes = catalogue.nodes
    jobs = catalogue.jobs
    for job in order:
        plan = plans[job]
        earliest = ready[job]
        first = jobs[job, FIRST_AFTER if backward else FIRST_BEFORE]
        for other in catalogue.related[first : jobs[job, LAST_AFTER if backward else FIRST_AFTER]]:
            earliest = max(
                earliest, plans[other, START] + durations[other, classes[plans[other, CLASS], PACE]]
            )
        row = classes[plan[CLASS]]
        duration = durations[job, row[PACE]]
        plan[START] = _earliest(row, nodes, lines, plan, earliest, duration)
        for use in range(row[USE_COUNT] if duration else 0):
            resource = resource_of(row, nodes, plan, use)
            begin = _split(lines.spans, lines.steps, resource, plan[START])
            for step in range(begin, _split(lines.spans, lines.steps, resource, plan[START] + duration)):
                lines.steps[lines.spans[resource, OFFSET] + step, FREE] -= amount_of(row, use, AMOUNT)
