"""Depth-first branch and bound over the order in which jobs start: the precedence tree, with a cutset rule.

models/branch-and-bound.md proves its rules.
A node is a sequence of modes with rising starts. Its children are visited by rising start and then by rising
number of the mode. Every rule that prunes relies on that order.
"""

from typing import NamedTuple

from ddcopt.search.compiling import (
    Ints,
    IntTable,
    helper,
    kernel,
    routine,
)

NEVER = 2**60
SUPPLY = 2**20  # under each price list, the jobs that run at one moment are worth at most this
PAUSED, FOUND, EXHAUSTED = range(3)
# A row of `ModeArrays.jobs`. The three sets of jobs are bit masks.
FIRST_MODE, END_MODE, RELEASE, TAIL, LEAST_DURATION, PREDECESSORS, EARLIER_TWINS = range(7)
# A row of `ModeArrays.modes`. TOUCHED is a bit mask of twin subtrees.
JOB, DURATION, FIRST_LOAD, END_LOAD, FIRST_PAIR, END_PAIR, TOUCHED = range(7)
# A row of `Tree.path`, for one depth. The first three describe the job that led there.
MODE, START, END, STARTED, USED, CHILDREN, VISITED = range(7)
DEPTH, TABLE_SIZE = range(2)  # the entries of `Tree.state`
# An entry of the table of visited nodes. The mode and the end of each running job follow.
_NEXT, _JOBS, _TIME, _RUNNING, _HEAD = range(5)
_MOST_COMPARISONS = 100  # entries of one bucket that a node is compared with


class ModeArrays(NamedTuple):
    """The jobs, with each one after its predecessors, and their modes."""

    jobs: IntTable
    modes: IntTable
    loads: IntTable  # rows of a resource and an amount
    twin_pairs: Ints  # masks of two twin subtrees, of which a mode touches only the second
    capacity: Ints
    price: IntTable  # by mode and price list
    least_area: IntTable  # by job and price list: the least price times duration


class Tree(NamedTuple):
    """The path from the root, and working memory."""

    state: Ints
    path: IntTable
    earliest: IntTable  # by depth and mode, for the jobs whose predecessors have started
    children: IntTable  # by depth: modes
    area_left: IntTable  # by depth and price list: the least area of the jobs that have not started
    depth_of: Ints  # by job that has started
    running: Ints  # the depths of the running jobs, by rising end
    free: IntTable  # by the number of those that have ended, and by resource
    room: Ints  # by price list
    buckets: Ints  # by the hash of a set of jobs, its first entry in the table
    table: Ints


@helper
def _list_running(arrays: ModeArrays, tree: Tree, depth: int) -> int:
    """Fill `running` and `free`, and give the number of running jobs."""
    path = tree.path
    running = tree.running
    free = tree.free
    count = 0
    for level in range(1, depth + 1):
        if path[level, END] > path[depth, START]:
            at = count
            while at and path[running[at - 1], END] > path[level, END]:
                running[at] = running[at - 1]
                at -= 1
            running[at] = level
            count += 1
    for resource in range(len(arrays.capacity)):
        free[count, resource] = arrays.capacity[resource]
    for ended in range(count - 1, -1, -1):
        for resource in range(len(arrays.capacity)):
            free[ended, resource] = free[ended + 1, resource]
        mode = path[running[ended], MODE]
        for load in range(arrays.modes[mode, FIRST_LOAD], arrays.modes[mode, END_LOAD]):
            free[ended, arrays.loads[load, 0]] -= arrays.loads[load, 1]
    return count


@helper
def _update_earliest_starts(arrays: ModeArrays, tree: Tree, depth: int, target: int) -> int:
    """Give each mode its earliest start beside the jobs so far. Gives the latest start of a child."""
    jobs = arrays.jobs
    modes = arrays.modes
    loads = arrays.loads
    path = tree.path
    started = path[depth, STARTED]
    latest = NEVER
    for job in range(len(jobs)):
        if started >> job & 1:
            continue
        latest = min(latest, target - jobs[job, TAIL] - jobs[job, LEAST_DURATION])
        if jobs[job, PREDECESSORS] & ~started:
            continue
        is_new = depth == 0 or jobs[job, PREDECESSORS] & ~path[depth - 1, STARTED] != 0
        ready = jobs[job, RELEASE]
        first_end = NEVER
        for other in range(job if is_new else 0):
            if jobs[job, PREDECESSORS] >> other & 1:
                ready = max(ready, path[tree.depth_of[other], END])
        for mode in range(jobs[job, FIRST_MODE], jobs[job, END_MODE]):
            start = ready if is_new else tree.earliest[depth - 1, mode]
            if start < NEVER:
                ended = 0  # nothing starts later than the last job, so from there on room only grows
                for load in range(modes[mode, FIRST_LOAD], modes[mode, END_LOAD]):
                    while tree.free[ended, loads[load, 0]] < loads[load, 1]:
                        ended += 1
                if ended:
                    start = max(start, path[tree.running[ended - 1], END])
                if max(start, path[depth, START]) + modes[mode, DURATION] + jobs[job, TAIL] > target:
                    start = NEVER
                first_end = min(first_end, start + max(1, modes[mode, DURATION]))
            tree.earliest[depth, mode] = start
        if first_end >= NEVER:
            return -1
        latest = min(latest, first_end - 1)  # or this job would have fitted before the child
    return latest


@helper
def _measure_room(arrays: ModeArrays, tree: Tree, depth: int, running: int, start: int, target: int) -> bool:
    """Fill `room` with the area that may still be wasted after `start`, and say whether any is left."""
    room = tree.room
    least = 0
    for prices in range(len(room)):
        room[prices] = SUPPLY * (target - start) - tree.area_left[depth, prices]
    for level in tree.running[:running]:
        mode = tree.path[level, MODE]
        ticks = max(0, tree.path[level, END] - start)
        for prices in range(len(room)):
            room[prices] -= arrays.price[mode, prices] * ticks
    for prices in range(len(room)):
        least = min(least, room[prices])
    return least >= 0


@helper
def _is_worth_trying(arrays: ModeArrays, tree: Tree, depth: int, mode: int) -> bool:
    modes = arrays.modes
    for pair in range(modes[mode, FIRST_PAIR], modes[mode, END_PAIR]):
        if not arrays.twin_pairs[pair] & tree.path[depth, USED]:
            return False
    for prices in range(len(tree.room)):
        area = arrays.price[mode, prices] * modes[mode, DURATION]
        if area - arrays.least_area[modes[mode, JOB], prices] > tree.room[prices]:
            return False
    return True


@helper
def _was_visited(arrays: ModeArrays, tree: Tree, depth: int, running: int, now: int) -> bool:
    """Whether an earlier node started the same jobs and leaves no less room from `now` on.

    If none did, this node is added to the table.
    """
    path = tree.path
    table = tree.table
    started = path[depth, STARTED]
    bucket = (started * 6364136223846793005 >> 32) & (len(tree.buckets) - 1)
    entry = tree.buckets[bucket]
    previous = 0
    for _ in range(_MOST_COMPARISONS):
        if not entry:
            break
        if table[entry + _JOBS] == started and table[entry + _TIME] <= now:
            at = entry + _HEAD
            stop = entry + _HEAD + 2 * table[entry + _RUNNING]
            while at < stop:
                mode = table[at]
                end = table[at + 1]
                level = tree.depth_of[arrays.modes[mode, JOB]]
                if end > now and (path[level, MODE] != mode or path[level, END] < end):
                    break
                at += 2
            if at == stop:
                if previous:  # an entry that has pruned once is likely to prune again
                    table[previous + _NEXT] = table[entry + _NEXT]
                    table[entry + _NEXT] = tree.buckets[bucket]
                    tree.buckets[bucket] = entry
                return True
        previous = entry
        entry = table[entry + _NEXT]
    if tree.state[TABLE_SIZE] + _HEAD + 2 * running > len(table):
        tree.state[TABLE_SIZE] = 1
        for each in range(len(tree.buckets)):
            tree.buckets[each] = 0
    entry = tree.state[TABLE_SIZE]
    table[entry + _NEXT] = tree.buckets[bucket]
    table[entry + _JOBS] = started
    table[entry + _TIME] = path[depth, START]
    table[entry + _RUNNING] = running
    for number in range(running):
        at = entry + _HEAD + 2 * number
        level = tree.running[running - 1 - number]
        table[at] = path[level, MODE]
        table[at + 1] = path[level, END]
    tree.buckets[bucket] = entry
    tree.state[TABLE_SIZE] = entry + _HEAD + 2 * running
    return False


@routine
def _list_children(arrays: ModeArrays, tree: Tree, depth: int, target: int) -> int:
    """Fill the node's row of `children`, and give their number."""
    jobs = arrays.jobs
    path = tree.path
    count = 0
    running = _list_running(arrays, tree, depth)
    for level in range(1, depth + 1):  # the target may have fallen since these jobs were started
        if path[level, END] + jobs[arrays.modes[path[level, MODE], JOB], TAIL] > target:
            return 0
    latest = _update_earliest_starts(arrays, tree, depth, target)
    start = path[depth, START]
    while start <= latest and _measure_room(arrays, tree, depth, running, start, target):
        next_start = NEVER
        for job in range(len(jobs)):
            must_have_started = jobs[job, PREDECESSORS] | jobs[job, EARLIER_TWINS]
            if path[depth, STARTED] >> job & 1 or must_have_started & ~path[depth, STARTED]:
                continue
            for mode in range(jobs[job, FIRST_MODE], jobs[job, END_MODE]):
                earliest = tree.earliest[depth, mode]
                in_order = start > path[depth, START] or mode > path[depth, MODE]
                if earliest > start:
                    next_start = min(next_start, earliest)
                elif earliest == start and in_order and _is_worth_trying(arrays, tree, depth, mode):
                    tree.children[depth, count] = mode
                    count += 1
        start = next_start
    if count and _was_visited(arrays, tree, depth, running, tree.earliest[depth, tree.children[depth, 0]]):
        return 0
    return count


@kernel
def branch(arrays: ModeArrays, tree: Tree, target: int, nodes: int) -> int:
    """Go on looking for a schedule that ends by `target`, which may fall between calls but never rise.

    After FOUND, the rows of `path` hold the schedule. The root's CHILDREN must be -1 at first.
    """
    path = tree.path
    modes = arrays.modes
    depth = tree.state[DEPTH]
    for _ in range(nodes):
        if path[depth, CHILDREN] < 0:
            path[depth, CHILDREN] = _list_children(arrays, tree, depth, target)
            path[depth, VISITED] = 0
        while path[depth, VISITED] == path[depth, CHILDREN]:
            if depth == 0:
                tree.state[DEPTH] = 0
                return EXHAUSTED
            depth -= 1
        mode = tree.children[depth, path[depth, VISITED]]
        job = modes[mode, JOB]
        start = tree.earliest[depth, mode]
        path[depth, VISITED] += 1
        depth += 1
        path[depth, MODE] = mode
        path[depth, START] = start
        path[depth, END] = start + modes[mode, DURATION]
        path[depth, STARTED] = path[depth - 1, STARTED] | 1 << job
        path[depth, USED] = path[depth - 1, USED] | modes[mode, TOUCHED]
        path[depth, CHILDREN] = -1
        tree.depth_of[job] = depth
        for prices in range(len(tree.room)):
            least = arrays.least_area[job, prices]
            tree.area_left[depth, prices] = tree.area_left[depth - 1, prices] - least
        if depth == len(arrays.jobs):
            tree.state[DEPTH] = depth - 1
            return FOUND
    tree.state[DEPTH] = depth
    return PAUSED
