"""Of the schedules that differ only by exchanging twins, keep some; and turn any schedule into one of those.

Mirroring time comes first and concerns a job without a twin. Exchanging twin jobs comes second. Exchanging
pools moves no start, and comes last. So one schedule satisfies all three rules. A fourth, `start_at_events`,
keeps only the schedules in which no job waits for nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.exact.cpsat.modes import Mode, modes_of, timing_of
from ddcopt.exact.cpsat.variables import Model
from ddcopt.objectives.objective import JobCost
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import NONE, Topology

Assignment = tuple[int, Mode]  # a job's start and mode

_LONG_TICKS = 5_000  # at 1,000 `start_at_events` gains nothing, and at 100 it slows a proof
_MOST_JOBS = 60  # the rule takes a literal for each pair
_JOBS_IN_ORDER = 24  # so many tell twin subtrees apart, each with twice the weight of the next


def twin_jobs_among(problem: Problem, jobs: Iterable[int], costs: Iterable[JobCost] = ()) -> list[list[int]]:
    """The groups of interchangeable jobs, each in the order given."""
    alike = defaultdict(list)
    for job in jobs:
        relations = problem.release[job], problem.predecessors[job], tuple(problem.successors[job])
        end_costs = tuple(cost.end_costs(problem)[job] for cost in costs)
        alike[problem.shape_of[job], timing_of(problem, job), relations, end_costs].append(job)
    return [twins for twins in alike.values() if len(twins) > 1]


def twin_subtrees(topology: Topology, parent: int) -> list[list[int]]:
    """The nodes right below `parent`, in groups of equal subtrees."""
    type_of = topology.subtree_type.__getitem__
    return [
        list(twins) for _, twins in groupby(sorted(topology.children.get(parent, ()), key=type_of), type_of)
    ]


def touched_nodes(topology: Topology, mode: Mode) -> set[int]:
    """The nodes on which a mode puts a load, the host of a gang's worker, and all nodes above them."""
    hosts = () if mode.group is None else mode.footprint.pools[:1]
    nodes = [*hosts, *(topology.node_of(resource) for resource, _ in mode.loads)]
    return {above for node in nodes for above in topology.lineage[node]}


def fix_direction_of_time(model: Model) -> None:
    """One job lies no further from the start of the schedule than from its end."""
    if (job := _mirrored_job(model)) is not None:
        model.cp.add(model.jobs[job].start + model.jobs[job].end <= model.makespan)


def order_twin_jobs(model: Model) -> None:
    """Of two interchangeable jobs, the first starts no later."""
    for jobs in _twin_jobs(model):
        for first, second in pairwise(jobs):
            model.cp.add(model.jobs[first].start <= model.jobs[second].start)


def order_twin_subtrees(model: Model) -> None:
    """A job uses a subtree only if it, or a job before it in the model, uses the twin to the left.

    A gang uses many twins at once, so with gangs they are also in the lexicographic order of their jobs.
    """
    topology = model.problem.topology
    touching = [
        (job, job.modes_by(lambda mode: touched_nodes(topology, mode))) for job in model.jobs.values()
    ]
    for parent in topology.children:
        for left, right in (pair for twins in twin_subtrees(topology, parent) for pair in pairwise(twins)):
            so_far = []
            lead = []
            for position, (job, modes_at) in enumerate(touching):
                if right in modes_at:
                    so_far.append(job.any_of(modes_at[left]))
                    model.cp.add_bool_or([~job.any_of(modes_at[right]), *so_far])
                    if weight := _weight(model, position):
                        lead.append(weight * (so_far[-1] - job.any_of(modes_at[right])))
            if lead:
                model.cp.add(sum(lead) >= 0)


def start_at_events(model: Model) -> None:
    """A job starts as early as its release and predecessors could ever allow, or when another job ends.

    This is for long jobs. CP-SAT explains a conflict by one tick, so among millions it can refute one start
    after another for ever. Tying each start to an event leaves it a number of cases that does not grow with
    the durations.
    """
    longest = max((min(mode.duration for mode in job.modes) for job in model.jobs.values()), default=0)
    if longest < _LONG_TICKS or len(model.jobs) > _MOST_JOBS:
        return
    for number, job in model.jobs.items():
        # Its own number stands for the job's earliest start.
        at_event = model.starts_at[number] = {other: model.cp.new_bool_var("") for other in model.jobs}
        for other, literal in at_event.items():
            event = job.earliest if other == number else model.jobs[other].end
            model.cp.add(job.start == event).only_enforce_if(literal)
        model.cp.add_bool_or(at_event.values())


def in_symmetry_order(model: Model, assignments: Sequence[Assignment], makespan: int) -> list[Assignment]:
    """An equally good schedule that keeps all the rules. The modes must be among the model's."""
    problem = model.problem
    topology = problem.topology
    ordered = list(assignments)
    pivot = _mirrored_job(model)
    if pivot is not None and 2 * assignments[pivot][0] + assignments[pivot][1].duration > makespan:
        ordered = [(makespan - start - mode.duration, mode) for start, mode in assignments]
    for jobs in _twin_jobs(model):
        by_start = sorted((ordered[job] for job in jobs), key=itemgetter(0))
        for job, assignment in zip(jobs, by_start, strict=True):
            ordered[job] = assignment
    first_use: dict[int, int] = {}
    weight = Counter[int]()
    modes = modes_of(problem, model.question.placement_costs)
    for position, job in enumerate(model.jobs):
        workers = modes.of_workers(job, ordered[job][1].footprint)
        for node in {node for worker in workers for node in touched_nodes(topology, worker)}:
            first_use.setdefault(node, position)
            weight[node] += _weight(model, position)
    image = {NONE: NONE}
    waiting = [NONE]
    for parent in waiting:
        for twins, places in zip(
            twin_subtrees(topology, parent), twin_subtrees(topology, image[parent]), strict=True
        ):
            in_order = sorted(twins, key=lambda node: (first_use.get(node, len(assignments)), -weight[node]))
            image |= zip(in_order, places, strict=True)
            waiting += twins
    for job, (start, mode) in enumerate(ordered):
        moved = (
            (worker.split.share, tuple(image[pool] for pool in worker.pools))
            for worker in mode.footprint.placements
        )
        ordered[job] = start, modes.of_footprint(job, problem.placed(job, moved))
    return ordered


def shifted_left(model: Model, assignments: Sequence[Assignment]) -> list[Assignment]:
    """Each job as early as the jobs that ended before it allow. No two overlap that did not before."""
    shifted = list(assignments)
    earliest = earliest_starts(model.problem)
    moved: list[tuple[int, int]] = []  # old end, new end
    for job in sorted(
        model.problem.topological_order, key=lambda j: (assignments[j][0], assignments[j][1].duration)
    ):
        old_start, mode = assignments[job]
        start = max([earliest[job], *(new_end for old_end, new_end in moved if old_end <= old_start)])
        shifted[job] = start, mode
        moved.append((old_start + mode.duration, start + mode.duration))
    return shifted


def hint_events(model: Model, assignments: Sequence[Assignment]) -> None:
    """Hint at which event each job starts."""
    for job, at_event in model.starts_at.items():
        for other, literal in at_event.items():
            start, mode = assignments[other]
            event = earliest_starts(model.problem)[job] if other == job else start + mode.duration
            model.cp.add_hint(literal, assignments[job][0] == event)


def _weight(model: Model, position: int) -> int:
    """What the job at this position in the model counts for in the lexicographic order of subtrees."""
    return 2 ** (min(_JOBS_IN_ORDER, len(model.jobs)) - 1) >> position if model.problem.has_gangs else 0


def _twin_jobs(model: Model) -> list[list[int]]:
    """The groups of the model's jobs that can take each other's place in any schedule."""
    return twin_jobs_among(model.problem, model.jobs, model.question.costs)


def _mirrored_job(model: Model) -> int | None:
    """The job whose place tells a schedule from its mirror image, if time can run backwards."""
    problem = model.problem
    twins = {job for jobs in _twin_jobs(model) for job in jobs}
    costs_depend_on_time = any(cost.depends_on_time for cost in model.question.costs)
    if any(problem.release) or any(problem.predecessors) or costs_depend_on_time:
        return None
    # A job that must cover the middle of the schedule would say little.
    off_centre = (
        j for j, job in model.jobs.items() if 3 * max(m.duration for m in job.modes) < 2 * model.horizon
    )
    return next((job for job in off_centre if job not in twins), None)
