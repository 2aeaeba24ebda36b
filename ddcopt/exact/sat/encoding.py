"""The clauses that say "all jobs end by the deadline". Each function is a heading of models/sat.md."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations, count, pairwise
from math import gcd
from statistics import median_low

from ddcopt.checking.schedules import Resource
from ddcopt.exact.sat.project import Project, amounts_in

Clause = list[int]
TRUE = 1
_STEPS_IN_A_JOB = 12  # finer steps slow the solver more than they save replays
_MOST_STEPS = 400  # up to the deadline; each pair of jobs takes a clause for each step


class Encoding:
    """The literals of a project. `add` takes each clause as it is made.

    Time is counted in steps from the first release. Where a step is longer than a tick, all times are
    rounded down, so the clauses hold for every true schedule but allow some false ones too.
    """

    def __init__(self, project: Project, add: Callable[[Clause], object]) -> None:
        self.project = project
        self.add = add
        self._literals: dict[Hashable, int] = defaultdict(count(TRUE + 1).__next__)
        self.origin = min(project.release)
        self.step = _step_of(project, self.origin)
        self.steps = (project.deadline - self.origin) // self.step
        self.amounts = [amounts_in(modes) for modes in project.modes]
        self.orders: dict[tuple[int, int], int] = {}
        add([TRUE])
        for job in project.jobs:
            choose_a_mode(self, job)
            last_as_chosen(self, job)
        for earlier, later in sorted(project.precedences):
            add([self.before(earlier, later)])
        fix_direction_of_time(self)
        order_equal_jobs(self)
        order_equal_subtrees(self)

    def literal(self, *name: Hashable) -> int:
        """The literal of this name, which is new at its first use."""
        return self._literals[name]

    def chosen(self, job: int, mode: int) -> int:
        """The job runs in this mode."""
        return self.literal("chosen", job, mode)

    def holds(self, job: int, resource: Resource, amount: int) -> int:
        """The job holds at least this amount, which must be one of its `amounts`."""
        return self.literal("holds", job, resource, amount)

    def lasts(self, job: int, ticks: int) -> int:
        """The job lasts at least this long, which must be the duration of one of its modes."""
        return self.literal("lasts", job, ticks)

    def starts_from(self, job: int, step: int) -> int:
        """The job starts at this step or later."""
        if step <= (self.project.release[job] - self.origin) // self.step:
            return TRUE
        return self.literal("starts", job, step) if step <= self.steps else -TRUE

    def ends_from(self, job: int, step: int) -> int:
        """The job ends at this step or later."""
        return self.literal("ends", job, step) if step <= self.steps else -TRUE

    def before(self, earlier: int, later: int) -> int:
        """One job ends by the other's start. Of two jobs of no duration at one tick, only one is first."""
        if (earlier, later) not in self.orders:
            literal = self.orders[earlier, later] = self.literal("before", earlier, later)
            for step in range(1, self.steps + 1):
                self.add([-literal, -self.ends_from(earlier, step), self.starts_from(later, step)])
            if (later, earlier) in self.orders:
                self.add([-literal, -self.orders[later, earlier]])
        return self.orders[earlier, later]

    def apart(self, one: int, other: int) -> int:
        """The two jobs do not overlap."""
        name = ("apart", min(one, other), max(one, other))
        if name not in self._literals:
            orders = [self.before(one, other), self.before(other, one)]
            self.add([-self.literal(*name), *orders])
            for order in orders:
                self.add([-order, self.literal(*name)])
        return self.literal(*name)


def choose_a_mode(sat: Encoding, job: int) -> None:
    """A job runs in exactly one mode, and holds what that one holds."""
    modes = sat.project.modes[job]
    chosen = [sat.chosen(job, number) for number in range(len(modes))]
    sat.add(chosen)
    for number, literal in enumerate(chosen):
        some_earlier = sat.literal("among", job, number)
        up_to_here = sat.literal("among", job, number + 1)
        sat.add([-literal, -some_earlier])
        sat.add([-literal, up_to_here])
        sat.add([-some_earlier, up_to_here])
    for resource, amounts in sat.amounts[job].items():
        levels = {amount: sat.holds(job, resource, amount) for amount in amounts}
        _at_least(sat, levels, chosen, [each.held.get(resource, 0) for each in modes])
    durations = [each.duration for each in modes]
    _at_least(sat, {ticks: sat.lasts(job, ticks) for ticks in sorted(set(durations))}, chosen, durations)


def last_as_chosen(sat: Encoding, job: int) -> None:
    """A job ends no earlier than its start plus its duration, and no later than the deadline."""
    durations = sorted({each.duration for each in sat.project.modes[job]})
    for step in range(sat.steps + 1):
        sat.add([-sat.starts_from(job, step + 1), sat.starts_from(job, step)])
        sat.add([-sat.ends_from(job, step + 1), sat.ends_from(job, step)])
        for ticks in durations:
            if step + ticks // sat.step <= sat.steps + 1:
                end = sat.ends_from(job, step + ticks // sat.step)
                sat.add([-sat.starts_from(job, step), -sat.lasts(job, ticks), end])


def separate_overloading_jobs(sat: Encoding, resource: Resource, held: dict[int, int]) -> None:
    """If these jobs hold these amounts, which overfill the resource, then two of them do not overlap."""
    holding = [-sat.holds(job, resource, amount) for job, amount in held.items()]
    sat.add(holding + [sat.apart(one, other) for one, other in combinations(held, 2)])


def forbid_late_chain(sat: Encoding, chain: Sequence[int], durations: Mapping[int, int]) -> None:
    """These jobs cannot follow each other in this order, unless one of them runs faster.

    If they end too late whichever comes first, then two of them overlap.
    """
    faster = [-sat.lasts(job, durations[job]) for job in chain]
    sat.add(faster + [-sat.before(earlier, later) for earlier, later in pairwise(chain)])
    first_release = min(sat.project.release[job] for job in chain)
    if first_release + sum(durations[job] for job in chain) > sat.project.deadline:
        sat.add(faster + [-sat.apart(one, other) for one, other in combinations(chain, 2)])


def forbid_cycle(sat: Encoding, cycle: Sequence[int]) -> None:
    """No job comes before itself. The cycle ends with its first job."""
    sat.add([-sat.before(earlier, later) for earlier, later in pairwise(cycle)])


def fix_direction_of_time(sat: Encoding) -> None:
    """With equal releases and no precedences a schedule also works backwards, so one pair has one order."""
    project = sat.project
    twins = {job for jobs in project.equal_jobs() for job in jobs}
    unique = [job for job in _largest_first(project) if job not in twins]
    if len(unique) > 1 and len(set(project.release)) == 1 and not project.precedences:
        sat.add([-sat.before(unique[1], unique[0])])


def order_equal_jobs(sat: Encoding) -> None:
    """Of two jobs that can take each other's place, the first starts no later."""
    for jobs in sat.project.equal_jobs():
        for first, second in combinations(jobs, 2):
            sat.add([-sat.before(second, first)])
        for first, second in pairwise(jobs):
            for step in range(1, sat.steps + 1):
                sat.add([-sat.starts_from(first, step), sat.starts_from(second, step)])


def order_equal_subtrees(sat: Encoding) -> None:
    """Of the schedules that exchanges turn into each other, keep those with the lowest modes, job by job."""
    jobs = _largest_first(sat.project)
    for number, exchange in enumerate(sat.project.exchanges()):
        unchanged_so_far = TRUE
        for job in jobs:
            unchanged = sat.literal("unchanged", number, job)
            for mode, image in enumerate(exchange[job]):
                if image < mode:
                    sat.add([-unchanged_so_far, -sat.chosen(job, mode)])
                elif image == mode:
                    sat.add([-unchanged_so_far, -sat.chosen(job, mode), unchanged])
            unchanged_so_far = unchanged


def _step_of(project: Project, origin: int) -> int:
    """A step that is short beside a typical job, and a multiple of the unit that all times share."""
    durations = [each.duration for modes in project.modes for each in modes]
    unit = gcd(*durations, *(release - origin for release in project.release)) or 1
    typical = median_low(modes[0].duration for modes in project.modes)
    wanted = max(typical // _STEPS_IN_A_JOB, -(-(project.deadline - origin) // _MOST_STEPS))
    return unit * max(1, -(-wanted // unit))


def _at_least(sat: Encoding, levels: dict[int, int], chosen: list[int], values: list[int]) -> None:
    """Make the literal of each level, in rising order, true exactly when the chosen value reaches it."""
    for lower, higher in pairwise(levels.values()):
        sat.add([-higher, lower])
    for literal, value in zip(chosen, values, strict=True):
        if value in levels:
            sat.add([-literal, levels[value]])
    for level, reached in levels.items():
        pairs = list(zip(chosen, values, strict=True))
        sat.add([-reached, *(literal for literal, value in pairs if value >= level)])
        sat.add([reached, *(literal for literal, value in pairs if value < level)])


def _largest_first(project: Project) -> list[int]:
    def least_area(job: int) -> float:
        return min(
            each.duration * sum(amount / project.capacity[resource] for resource, amount in each.held.items())
            for each in project.modes[job]
        )

    return sorted(project.jobs, key=least_area, reverse=True)
