"""Deciding whether all jobs can end by a deadline. See models/sat.md.

The solver proposes modes and an order. They are replayed in exact integers, and each overload or
late chain in the replay becomes a clause that every true schedule keeps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import NamedTuple

from ddcopt.backends.child import Send, run_in_child
from ddcopt.checking.placements import CheckedPlacements
from ddcopt.checking.schedules import Resource
from ddcopt.errors import MethodRefused
from ddcopt.exact.sat.encoding import Encoding, forbid_cycle, forbid_late_chain, separate_overloading_jobs
from ddcopt.exact.sat.project import Mode, Project
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob

SOURCE = "SAT (CaDiCaL)"  # as the source of a bound, this tells `confirm` to take another route
TASK = f"{__name__}:answer_task"

MOST_JOBS = 100  # the clauses grow with the pairs of jobs
MOST_CANDIDATES = 200_000  # placements of a worker, over all jobs and all placements of their gangs
_SOLVER = "cadical195"
_MOST_SETS_AHEAD = 20_000  # over all resources; the other overloading sets wait until a replay meets them
_LARGEST_SET_AHEAD = 6  # jobs in an overloading set that gets its clause before the first solve


class SatAnswer(NamedTuple):
    """Whether the question was decided and, if the answer is yes, a schedule that shows it."""

    decided: bool
    schedule: list[ScheduledJob] | None = None


def decide_by_sat(instance: Instance, deadline: int, should_stop: Callable[[], bool]) -> SatAnswer:
    """Whether all jobs can end by `deadline`. CaDiCaL cannot be interrupted, so it runs in a child process.

    Raises:
        MethodRefused: if the instance is too large for the encoding.
        ChildDied: if the solver's process ran out of memory.
    """
    answers: list[list[ScheduledJob] | None] = []
    run_in_child(
        TASK,
        (instance, deadline),
        on_message=answers.append,
        should_stop=should_stop,
    )
    return SatAnswer(True, answers[0]) if answers else SatAnswer(False)


def answer_task(task: tuple[Instance, int], send: Send) -> None:
    """`schedule_ending_by` in a child process."""
    send(schedule_ending_by(*task))


def schedule_ending_by(instance: Instance, deadline: int) -> list[ScheduledJob] | None:
    """A schedule in which every job ends by the deadline, or None if there is none.

    This cannot be stopped; `decide_by_sat` can. An instance that is too large raises MethodRefused.
    """
    from pysat.solvers import Solver  # only the child process needs it

    if not instance.jobs:
        return [] if deadline >= 0 else None
    if CheckedPlacements(instance.datacenter).are_more_than(MOST_CANDIDATES, instance.jobs):
        raise MethodRefused(
            f"the SAT encoding would list more placements than its limit of {MOST_CANDIDATES:,}"
        )
    project = Project(instance, deadline)
    if project.is_plainly_late():
        return None
    if len(project.jobs) > MOST_JOBS:
        raise MethodRefused(f"the SAT encoding holds up to {MOST_JOBS} jobs, not {len(project.jobs):,}")
    with Solver(name=_SOLVER) as solver:
        sat = Encoding(project, solver.add_clause)
        resources = sorted(set().union(*sat.amounts))
        for resource in resources:
            for held in islice(_overloading_sets(sat, resource), _MOST_SETS_AHEAD // len(resources)):
                if held == _least_overload(sat, resource, held):
                    separate_overloading_jobs(sat, resource, held)
        while solver.solve():
            schedule = _replay(sat, set(solver.get_model()))
            if schedule is not None:
                return schedule
    return None


def _overloading_sets(sat: Encoding, resource: Resource) -> Iterator[dict[int, int]]:
    """Amounts by job that overfill the resource and that have no job to spare, the smallest sets first."""
    capacity = sat.project.capacity[resource]
    loads = [(amount, job) for job in sat.project.jobs for amount in sat.amounts[job].get(resource, ())]
    loads.sort(reverse=True)

    def completed(held: dict[int, int], first: int, missing: int) -> Iterator[dict[int, int]]:
        room = capacity - sum(held.values())
        for position in range(first, len(loads)):
            amount, job = loads[position]
            if amount * missing <= room:
                return
            if job not in held and missing == 1:
                yield held | {job: amount}
            elif job not in held and amount <= room:
                yield from completed(held | {job: amount}, position + 1, missing - 1)

    for size in range(2, _LARGEST_SET_AHEAD + 1):
        yield from completed({}, 0, size)


def _least_overload(sat: Encoding, resource: Resource, held: dict[int, int]) -> dict[int, int]:
    """Fewer of the jobs, at lower amounts, that still overfill the resource. They give a stronger clause."""
    excess = sum(held.values()) - sat.project.capacity[resource]
    least = {}
    for job in sorted(held, key=held.__getitem__):
        amount = next(lower for lower in (0, *sat.amounts[job][resource]) if held[job] - lower < excess)
        excess -= held[job] - amount
        if amount:
            least[job] = amount
    return least


def _replay(sat: Encoding, true: set[int]) -> list[ScheduledJob] | None:
    """Start each job as early as the solver's order allows. If that is no schedule, add clauses instead."""
    project = sat.project
    chosen = [
        next(each for number, each in enumerate(project.modes[job]) if sat.chosen(job, number) in true)
        for job in project.jobs
    ]
    durations = [mode.duration for mode in chosen]
    earlier: dict[int, list[int]] = {job: [] for job in project.jobs}
    for (first, second), literal in sat.orders.items():
        if literal in true:
            earlier[second].append(first)
    try:
        order = list(TopologicalSorter(earlier).static_order())
    except CycleError as cycle:  # among jobs that are shorter than a step
        forbid_cycle(sat, cycle.args[1])
        return None
    starts = list(project.release)
    chains = {job: [job] for job in project.jobs}
    for job in order:
        for other in earlier[job]:
            if starts[other] + durations[other] > starts[job]:
                starts[job] = starts[other] + durations[other]
                chains[job] = [*chains[other], job]
    late = [job for job in order if starts[job] + durations[job] > project.deadline]
    for job in late:
        if set(late).isdisjoint(chains[job][:-1]):
            forbid_late_chain(sat, *_least_late_chain(project, chains[job], durations))
    overloads = list(_overloads(project, chosen, starts))
    for resource, held in overloads:
        separate_overloading_jobs(sat, resource, _least_overload(sat, resource, held))
    if late or overloads:
        return None
    return [each.row.replace(start=t, end=t + each.duration) for each, t in zip(chosen, starts, strict=True)]


def _least_late_chain(
    project: Project, chain: list[int], durations: list[int]
) -> tuple[list[int], dict[int, int]]:
    """The shortest tail of a late chain that is late too, with the lowest durations that keep it so."""

    def lateness(jobs: list[int]) -> int:
        return project.release[jobs[0]] + sum(durations[job] for job in jobs) - project.deadline

    tails = (chain[first:] for first in reversed(range(len(chain))))
    tail = next(jobs for jobs in tails if lateness(jobs) > 0)
    excess = lateness(tail)
    least = {}
    for job in tail:
        possible = (each.duration for each in project.modes[job])
        least[job] = next(ticks for ticks in possible if durations[job] - ticks < excess)
        excess -= durations[job] - least[job]
    return tail, least


def _overloads(
    project: Project, chosen: list[Mode], starts: list[int]
) -> Iterator[tuple[Resource, dict[int, int]]]:
    """Each resource that is overfilled when some job starts, with the amounts on it by job."""
    for now in sorted(set(starts)):
        holders: dict[Resource, dict[int, int]] = defaultdict(dict)
        for job, mode in enumerate(chosen):
            if starts[job] <= now < starts[job] + mode.duration:
                for resource, amount in mode.held.items():
                    holders[resource][job] = amount
        for resource, held in holders.items():
            if sum(held.values()) > project.capacity[resource]:
                yield resource, held
