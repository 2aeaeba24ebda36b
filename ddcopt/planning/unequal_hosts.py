"""The total memory where the hosts' part may be divided among them in any way. See models/sizing.md.

A size then stands for many data centres. Each function takes the *ample* one, in which every host has all of
the hosts' part. Amounts are in thousandths of a GB, and by the number of the host's local memory.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import islice
from math import inf

from ddcopt.backends.run import Run
from ddcopt.planning.dimensions import pools_of, with_values
from ddcopt.planning.requirement import Requirement
from ddcopt.problem.datacenter import Datacenter, Pool
from ddcopt.problem.fields import ZERO
from ddcopt.problem.gangs import every_gang
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.rounding import with_parts
from ddcopt.problem.tables import DROPPED, Booking, Footprint, Problem, Schedule, Shape, shared_by_methods
from ddcopt.problem.topology import UNLIMITED, Topology

_ALL_MEMORY = "all memory together"
_MOST_PLACEMENTS = 5000  # of all jobs together, in the exact model


def local_memories(topology: Topology) -> list[int]:
    """The resources that are the hosts' memory."""
    return [topology.local_memory(host) for host in topology.pools_of_kind["cpu"]]


def with_all_memory(ample: Datacenter) -> Datacenter:
    """With one more pool, which stands for the memory of all hosts and pools together."""
    total = pools_of(ample, "cpu")[0].local_memory + sum(pool.capacity for pool in pools_of(ample, "memory"))
    return ample.replace(pools=[*ample.pools, Pool(name=_ALL_MEMORY, kind=_ALL_MEMORY, capacity=total)])


def relaxation(ample: Instance) -> Problem:
    """It keeps every schedule of every division: a job also takes its memory from `with_all_memory`."""
    jobs = (
        job.replace(demand={**job.demand, _ALL_MEMORY: job.demand["memory"]})
        if job.demand.get("memory", ZERO)
        else job
        for job in ample.jobs
    )
    return Problem(with_parts(ample, jobs, with_all_memory(ample.datacenter)))


def divided(ample: Topology, floors: Mapping[int, int], weights: Mapping[int, int]) -> Datacenter | None:
    """Each host gets its floor, and the rest raises the lowest in proportion to the weights, if it can."""
    hosts = local_memories(ample)
    total = ample.capacity[hosts[0]]
    scale = max(weights.values()) or 1

    def amounts(level: int) -> list[int]:
        return [max(floors.get(host, 0), level * weights[host] // scale) for host in hosts]

    level = bisect_right(range(total + 1), total, key=lambda level: sum(amounts(level))) - 1
    if level < 0:
        return None
    shares = amounts(level)
    shares[0] += total - sum(shares)
    names = (ample.pools[ample.node_of(host)].name for host in hosts)
    values = {name: Decimal(share) / 1000 for name, share in zip(names, shares, strict=True)}
    return with_values(ample.datacenter, "local_memory", values)


def divisions(ample: Problem, portions: Mapping[int, int], peaks: Mapping[int, int]) -> list[Datacenter]:
    """A few that are worth a run: like the `peaks` of a good schedule, if there is one, and like `portions`.

    Each comes with room for any one job, and with room for the k-th largest worker of every
    moment on the k-th host. The last is `portions` alone, so that no size is missed that equal hosts reach.
    """
    needs = _needs_by_rank(ample)
    cores = {host: ample.capacity[ample.topology.node_of(host)] for host in portions}
    found = []
    for weights in filter(None, (peaks, portions)):
        ranked = sorted(weights, key=lambda host: (weights[host], cores[host], host), reverse=True)
        for floors in needs:
            found.append(divided(ample.topology, dict(zip(ranked, floors, strict=False)), weights))
    found.append(divided(ample.topology, {}, portions))
    return [site for number, site in enumerate(found) if site is not None and site not in found[:number]]


def _needs_by_rank(ample: Problem) -> tuple[list[int], list[int]]:
    """The most local memory that the largest running worker needs, the second largest, and so on.

    The first list is for jobs that run alone, and the second for jobs that never wait.
    """
    room = max(ample.capacity[pool] for pool in ample.topology.pools_of_kind["memory"])
    most = [0] * len(ample.topology.pools_of_kind["cpu"])
    alone = most.copy()
    running: list[tuple[int, Decimal]] = []  # the need and the end of each worker, the largest first
    for job, shape in sorted(zip(ample.jobs, ample.shape_of, strict=True), key=lambda pair: pair[0].release):
        fitting = (split for split in shape.splits if not split.has_memory_pool or split.amounts[1] <= room)
        need = min((split.local_memory for split in fitting), default=0)
        workers = min(job.workers, len(most))
        alone[:workers] = [max(need, other) for other in alone[:workers]]
        running = [each for each in running if each[1] > job.release] + [
            (need, job.release + job.work)
        ] * workers
        running = sorted(running, reverse=True)[: 2 * len(most)]
        for rank, (need, _) in enumerate(running[: len(most)]):
            most[rank] = max(most[rank], need)
    return alone, most


def is_small(ample: Problem) -> bool:
    """Whether `decide` can list every placement of every job."""
    room = _MOST_PLACEMENTS
    for shape in ample.shape_of:
        every = _every_placement(ample, shape)
        if every is None or (room := room - len(every)) < 0:
            return False
    return True


@shared_by_methods
def _every_placement(problem: Problem, shape: Shape) -> list[Footprint] | None:
    """Those of the whole job. Of too many it gives None, or more than the model holds."""
    if shape.job.workers > 1:
        return every_gang(problem, shape, _MOST_PLACEMENTS)
    return list(islice(placements_of(problem).every(shape), _MOST_PLACEMENTS + 1))


def decide(run: Run, requirement: Requirement) -> tuple[Schedule | None, bool]:
    """CP-SAT with each host's memory as a variable. Gives a schedule, and whether none can exist.

    The problem must pass `is_small`.
    """
    from ortools.sat.python.cp_model import CpModel

    from ddcopt.backends.cpsat import Values, solve_cpsat

    problem = run.problem
    model = CpModel()
    hosts = local_memories(problem.topology)
    total = problem.capacity[hosts[0]]
    memory = {host: model.new_int_var(0, total, "") for host in hosts}
    model.add(sum(memory.values()) <= total)
    origin = min(problem.release, default=0)
    modes = [
        [
            (model.new_bool_var(""), problem.book(job, 0, each))
            for each in _every_placement(problem, shape) or ()
        ]
        for job, shape in enumerate(problem.shape_of)
    ]
    # Once shifted left, a schedule is never idle after the last release.
    horizon = max(problem.release, default=0) + sum(max([0, *(b.end for _, b in own)]) for own in modes)
    may_drop = requirement.objective.drops_jobs
    holds = defaultdict(list)
    starts = []
    ends = []
    for own, release, latest in zip(modes, problem.release, requirement.latest_ends(), strict=True):
        start = model.new_int_var(release - origin, (release if may_drop else horizon) - origin, "")
        starts.append(start)
        ends.append(start + sum(chosen * booking.end for chosen, booking in own))
        if latest < inf:
            model.add(ends[-1] <= latest - origin)
        model.add_at_most_one(chosen for chosen, _ in own)
        for chosen, (_, duration, footprint) in own:
            interval = model.new_optional_fixed_size_interval_var(start, duration, chosen, "")
            for resource, amount in footprint.uses.items():
                if resource in memory:
                    model.add(memory[resource] >= amount).only_enforce_if(chosen)
                if duration and problem.capacity[resource] < UNLIMITED:
                    holds[resource].append((interval, amount))
    for resource, held in holds.items():
        intervals, amounts = zip(*held, strict=True)
        model.add_cumulative(intervals, amounts, memory.get(resource, problem.capacity[resource]))
    for job, start in enumerate(starts):
        for earlier in problem.predecessors[job]:
            model.add(start >= ends[earlier])
    running = sum(chosen for own in modes for chosen, _ in own)
    model.add(running >= len(modes) - (requirement.limits.most_dropped or 0))
    if requirement.objective.name == "flow":
        model.add(sum(ends) <= requirement.limit + sum(release - origin for release in problem.release))
    found: list[Schedule] = []

    def bookings(value: Values) -> Iterator[Booking]:
        for job, (own, start) in enumerate(zip(modes, starts, strict=True)):
            footprint = next((booking.footprint for chosen, booking in own if value(chosen)), None)
            yield DROPPED if footprint is None else problem.book(job, origin + value(start), footprint)

    outcome = solve_cpsat(model, run, "", lambda value: found.append(list(bookings(value))))
    return next(iter(found), None), outcome.infeasible
