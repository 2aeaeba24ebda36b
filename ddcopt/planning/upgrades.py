"""Upgrades of an instance. Each only adds options or shortens jobs, so no schedule is lost."""

from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Decimal
from functools import partial
from typing import NamedTuple, TypeVar

from ddcopt.problem.datacenter import Node
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.instance import Instance
from ddcopt.problem.limits import MAX_AMOUNT
from ddcopt.problem.result import Result
from ddcopt.problem.schedule import makespan_of, rows_of, schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import in_kind_order

SomeNode = TypeVar("SomeNode", bound=Node)


class Upgrade(NamedTuple):
    """A change to an instance that can only help, such as more memory."""

    name: str
    apply: Callable[[Instance], Instance]


def upgrades_of(instance: Instance, more: Decimal) -> list[Upgrade]:
    """The upgrades by the fraction `more` that can matter to this instance's jobs."""
    datacenter = instance.datacenter
    plus = f"+{(more * 100).normalize():f}%"
    nodes = (*datacenter.pools, *datacenter.switches)
    found = []
    for kind in in_kind_order({kind for job in instance.jobs for kind in job.demand}):
        if kind == "memory" and any(pool.local_memory for pool in datacenter.pools):
            found.append(Upgrade(f"{plus} local memory", partial(_enlarged, "local_memory", None, more)))
        if any(pool.kind == kind and pool.capacity for pool in datacenter.pools):
            name = "pooled memory" if kind == "memory" else kind
            found.append(Upgrade(f"{plus} {name}", partial(_enlarged, "capacity", kind, more)))
    has_flows = any(job.bandwidth for job in instance.jobs)
    if any(node.bandwidth and (has_flows or node.background) for node in nodes):
        found.append(Upgrade(f"{plus} bandwidth", partial(_enlarged, "bandwidth", None, more)))
    if any(job.max_latency is not None for job in instance.jobs):
        found.append(Upgrade("no latency limits", _without_latency_limits))
    return found


def all_of(upgrades: Sequence[Upgrade]) -> Upgrade:
    """One upgrade that applies all of these."""

    def apply(instance: Instance) -> Instance:
        for upgrade in upgrades:
            instance = upgrade.apply(instance)
        return instance

    return Upgrade("all of these", apply)


def carried_over(result: Result, upgraded: Instance) -> Result:
    """The same starts and placements on an upgraded instance, where wider links can end jobs earlier."""
    problem = Problem(upgraded)
    bookings = schedule_of(problem, result.schedule)
    schedule = [problem.book(job, booking.start, booking.footprint) for job, booking in enumerate(bookings)]
    return Result(status="feasible", makespan=makespan_of(schedule), schedule=rows_of(problem, schedule))


def _enlarged(field: str, kind: str | None, more: Decimal, instance: Instance) -> Instance:
    def enlarge(node: SomeNode) -> SomeNode:
        amount = getattr(node, field, None)
        if not amount or kind not in (None, getattr(node, "kind", None)):
            return node
        larger = min(Decimal(MAX_AMOUNT), (amount * (1 + more)).quantize(THOUSANDTH, ROUND_FLOOR))
        return node.replace(**{field: larger})

    site = instance.datacenter
    pools = list(map(enlarge, site.pools))
    switches = list(map(enlarge, site.switches))
    return instance.replace(datacenter=site.replace(pools=pools, switches=switches))


def _without_latency_limits(instance: Instance) -> Instance:
    jobs = [job if job.max_latency is None else job.replace(max_latency=None) for job in instance.jobs]
    return instance.replace(jobs=jobs)
