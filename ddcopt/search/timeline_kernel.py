"""Each resource's free amount as a step function of time, and the serial schedule generation scheme on it.

That scheme takes the jobs in a given order and starts each one as early as it fits, in exact ticks and
amounts.
"""

from typing import NamedTuple

from ddcopt.search.compiling import (
    Ints,
    IntTable,
    helper,
    kernel,
    routine,
)
from ddcopt.search.drawing_kernel import (
    AMOUNT,
    CLASS,
    PACE,
    START,
    USE_COUNT,
    Catalogue,
    amount_of,
    predecessors,
    resource_of,
    successors,
)

# A row of `Timelines.spans`: where a resource's steps begin, how many it has, and how many fit there.
OFFSET, LENGTH, ROOM = range(3)
TIME, FREE = range(2)  # a row of `Timelines.steps`
_NO_LIMIT = 2**62


class Timelines(NamedTuple):
    """Each resource's free amount as steps in time. The last row of `spans` holds the first unused step."""

    spans: IntTable
    steps: IntTable


@helper
def _copy_step(steps: IntTable, source: int, target: int) -> None:
    steps[target, TIME] = steps[source, TIME]
    steps[target, FREE] = steps[source, FREE]


@helper
def _step_at(steps: IntTable, first: int, count: int, time: int) -> int:
    last = first + count - 1
    while first < last:
        middle = (first + last + 1) >> 1
        if steps[middle, TIME] <= time:
            first = middle
        else:
            last = middle - 1
    return first


@routine
def _split(spans: IntTable, steps: IntTable, resource: int, time: int) -> int:
    """The position, within the resource's span, of a step that begins at `time`."""
    first = spans[resource, OFFSET]
    count = spans[resource, LENGTH]
    at = _step_at(steps, first, count, time) - first
    if steps[first + at, TIME] == time:
        return at
    if count == spans[resource, ROOM]:
        moved = spans[-1, OFFSET]
        for step in range(count):
            _copy_step(steps, first + step, moved + step)
        spans[resource, OFFSET] = moved
        spans[resource, ROOM] = 2 * count
        spans[-1, OFFSET] += 2 * count
        first = moved
    for step in range(first + count, first + at, -1):
        _copy_step(steps, step - 1, step)
    steps[first + at + 1, TIME] = time
    spans[resource, LENGTH] += 1
    return at + 1


@helper
def _join(spans: IntTable, steps: IntTable, resource: int, at: int) -> None:
    """Drop a step that changes nothing."""
    first = spans[resource, OFFSET]
    if at and steps[first + at, FREE] == steps[first + at - 1, FREE]:
        spans[resource, LENGTH] -= 1
        for step in range(first + at, first + spans[resource, LENGTH]):
            _copy_step(steps, step + 1, step)


@routine
def hold(row: Ints, nodes: IntTable, lines: Timelines, plan: Ints, end: int, sign: int) -> None:
    """Take the plan's amounts from its start until `end`. With the sign -1, give them back."""
    spans, steps = lines
    for use in range(row[USE_COUNT] if end > plan[START] else 0):
        resource = resource_of(row, nodes, plan, use)
        amount = sign * amount_of(row, use, AMOUNT)
        begin = _split(spans, steps, resource, plan[START])
        after = _split(spans, steps, resource, end)
        for step in range(spans[resource, OFFSET] + begin, spans[resource, OFFSET] + after):
            steps[step, FREE] -= amount
        _join(spans, steps, resource, after)
        _join(spans, steps, resource, begin)


@helper
def room_from(lines: Timelines, resource: int, amount: int, start: int, duration: int, latest: int) -> int:
    """The first start from `start` on at which one resource has room, or some tick after `latest`."""
    first = lines.spans[resource, OFFSET]
    count = lines.spans[resource, LENGTH]
    step = _step_at(lines.steps, first, count, start)
    while step < first + count - 1 and lines.steps[step, TIME] < start + duration and start <= latest:
        if lines.steps[step, FREE] < amount:
            start = lines.steps[step + 1, TIME]
        step += 1
    return start


@routine
def earliest_fit(
    row: Ints,
    nodes: IntTable,
    lines: Timelines,
    plan: Ints,
    start: int,
    duration: int,
    latest: int,
) -> int:
    """The first start from `start` on at which the whole placement fits, or some tick after `latest`."""
    use = agreed = 0
    while duration and agreed < row[USE_COUNT] and start <= latest:
        resource = resource_of(row, nodes, plan, use)
        amount = amount_of(row, use, AMOUNT)
        moved = room_from(lines, resource, amount, start, duration, latest)
        agreed = agreed + 1 if moved == start else 1
        start = moved
        use = use + 1 if use + 1 < row[USE_COUNT] else 0
    return start


@kernel
def place_in_order(
    catalogue: Catalogue,
    lines: Timelines,
    durations: IntTable,
    ready: Ints,
    plans: IntTable,
    order: Ints,
    backward: bool,
) -> None:
    """Start each job as early as it fits in its plan's placement, and no earlier than it is `ready`.

    `order` must respect precedence. `backward` exchanges predecessors and successors.
    """
    classes = catalogue.classes
    for job in order:
        plan = plans[job]
        start = ready[job]
        for link in successors(catalogue, job) if backward else predecessors(catalogue, job):
            other = catalogue.related[link]
            start = max(start, plans[other, START] + durations[other, classes[plans[other, CLASS], PACE]])
        row = classes[plan[CLASS]]
        duration = durations[job, row[PACE]]
        plan[START] = earliest_fit(row, catalogue.nodes, lines, plan, start, duration, _NO_LIMIT)
        hold(row, catalogue.nodes, lines, plan, plan[START] + duration, 1)
