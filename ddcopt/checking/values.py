"""The second reading of the objectives: each value from its definition, and a result's claims about it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from fractions import Fraction
from functools import cache
from math import ceil, log2

from ddcopt.checking.schedules import _part, _remote_accesses, _Site, check_schedule, wrong_digest
from ddcopt.errors import InputError
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import CUSTOM, Result, ScheduledJob

CHECKED_OBJECTIVES = ("makespan", "flow", "late", "inter-rack", "latency", "energy")


def check_values(instance: Instance, result: Result) -> list[str]:
    """Every way in which a result breaks the rules or its deadline, or misstates a value or its status."""
    found = wrong_digest(instance, result)
    if result.then is not None and result.then not in CHECKED_OBJECTIVES:
        return [*found, f"the second objective {result.then!r} is none of {', '.join(CHECKED_OBJECTIVES)}"]
    if result.dropped:
        found.append(f"a result for {result.objective} can have no dropped jobs")
    if result.then is None and (result.second_value is not None or result.second_bound):
        found.append("there is a second value or a second bound, but no second objective")
    try:
        energy = energy_of(result)
    except (InputError, TypeError) as flaw:
        return [*found, f"options.energy does not hold the parameters of the energy model: {flaw}"]
    if result.status in ("infeasible", "unknown"):
        if result.schedule or {result.makespan, result.value, result.second_value} != {None}:
            found.append(f"the status is {result.status}, but there is a schedule or a value")
        return found
    if faults := check_schedule(instance, result.schedule):
        return found + faults
    return found + list(_false_claims(Values(instance, energy), result))


def energy_of(result: Result) -> Energy:
    """The parameters of the energy model that a result was made with."""
    return Energy(**result.options.get("energy", {}))


def _false_claims(values: "Values", result: Result) -> Iterator[str]:
    last_end = values.of("makespan", result.schedule)
    if result.makespan != last_end:
        yield f"the makespan is given as {result.makespan}, but the last job ends at {last_end}"
    if (result.lower_bound or 0) > last_end:
        yield f"the lower bound {result.lower_bound} is above the schedule's end {last_end}"
    if result.finish_by is not None and last_end > result.finish_by:
        yield f"the last job ends at {last_end}, after the deadline {result.finish_by}"
    claims = [(result.objective, result.value, result.value_bound)]
    if result.then is not None:
        claims.append((result.then, result.second_value, result.second_bound))
    for objective, claimed, bound in claims:
        # A result does not hold the definition of a custom objective.
        value = claimed if objective == CUSTOM else values.of(objective, result.schedule)
        if value is None:
            yield f"there is a schedule, but no value for {objective}"
            return
        if claimed != value:
            yield f"the value for {objective} is given as {claimed}, but the schedule has {value}"
        if bound is not None and bound > value:
            yield f"the bound {bound} for {objective} is above the schedule's value {value}"
    if (result.status == "optimal") != all(claimed == bound for _, claimed, bound in claims):
        figures = " and ".join(f"{name} {claimed} with the bound {bound}" for name, claimed, bound in claims)
        yield f"the status is {result.status} for {figures}; it is optimal exactly when they are equal"


class Values:
    """The value of a valid schedule under each objective, in that objective's whole unit."""

    def __init__(self, instance: Instance, energy: Energy) -> None:
        self._site = _Site(instance.datacenter)
        self._jobs = {job.name: job for job in instance.jobs}
        self._switches = {switch.name: switch for switch in instance.datacenter.switches}
        self._tick = Fraction(instance.tick)
        self._optics = {name: Fraction(repr(value)) for name, value in asdict(energy).items()}
        self._draw = cache(self._draw_of_flow)
        self.of_job: dict[str, Callable[[Job, ScheduledJob], int]] = {
            "flow": lambda job, row: row.end - job.release,
            "late": lambda job, row: int(job.due is not None and row.end > job.due),
            "inter-rack": self._inter_rack,
            "latency": self._picoseconds,
            "energy": self._millijoules,
        }

    def of(self, objective: str, schedule: Iterable[ScheduledJob]) -> int:
        """The value of the schedule."""
        if objective == "makespan":
            return max((row.end for row in schedule), default=0)
        return sum(self.of_job[objective](self._jobs[row.job], row) for row in schedule)

    def _inter_rack(self, job: Job, row: ScheduledJob) -> int:
        racks = set()
        for kind, name in row.pools.items():
            lineage = self._site.lineage[name]
            if kind == "cpu" or len(lineage) > 1:  # any other root pool serves all racks
                labelled = (switch for switch in lineage[1:] if self._switches[switch].level == "rack")
                racks.add(next(labelled, lineage[-1]))
        return int(len(racks) > 1)

    def _picoseconds(self, job: Job, row: ScheduledJob) -> int:
        if "memory" not in job.demand:
            return 0
        return ceil(1000 * self._site._latency(job, row, self._site.pools[row.pools["cpu"]]))

    def _millijoules(self, job: Job, row: ScheduledJob) -> int:
        total = 0
        pools = row.pools
        ticks = row.end - row.start
        for kind in job.bandwidth.keys() & pools.keys() if ticks else ():
            source = pools["memory" if kind == "storage" and "memory" in pools else "cpu"]
            remote = _remote_accesses(row.remote_share, job.hot_share, job.hot_access)
            if megabits := _part(job.bandwidth[kind], remote if kind == "memory" else 1):
                links = self._site._uplinks_between(source, pools[kind])
                switches = {str(self._site.nodes[name].parent) for name in links}
                radices = sorted(self._switches[name].ports or 0 for name in switches)
                once, per_tick = self._draw(tuple(radices), len(links) * megabits)
                total += ceil(once + per_tick * ticks)
        return total

    def _draw_of_flow(self, radices: tuple[int, ...], megabits: int) -> tuple[Fraction, Fraction]:
        """The millijoules to set a flow up and those for each tick, given its Mb/s summed over its links."""
        optics = self._optics
        cells = sum((2 * round(Fraction(log2(ports)), 9) - 1 for ports in radices if ports), Fraction(0))
        switching = cells / 2 * optics["switching_mw"] * optics["switching_ns"] / 10**9
        milliwatts = (
            optics["sharing"] * cells * optics["trimming_mw"] + optics["pj_per_bit"] * megabits / 1000
        )
        return switching, milliwatts * self._tick
