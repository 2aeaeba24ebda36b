"""A few promising placements of a whole gang, for policies that weigh one against another."""

from collections.abc import Mapping
from itertools import chain, islice

from ddcopt.heuristics import Blocked, FreeCapacity, Option
from ddcopt.heuristics.consolidating import consolidate, in_fewest_racks, in_one_rack, walk
from ddcopt.problem.instance import Job


def whole_options(job: Job, free: FreeCapacity, per_share: int = 4) -> list[Option]:
    """`free.options`, but of whole gangs: in few racks, on the fastest hosts first, and all at one share.

    Their durations include the slowdown across racks, and their needs the traffic.
    """
    if job.workers == 1:
        return free.options(job, per_share)
    islands = free.room_for_workers(job)
    fastest = [_fastest_hosts(job, island, free) for island in islands]
    orders: list[list[str]] = []
    for hosts in [islands] if fastest == islands else [fastest, islands]:
        fewest_racks_first = chain(in_one_rack(job, hosts, free), in_fewest_racks(job, hosts, free))
        orders += islice(fewest_racks_first, 2)
    tried = [
        free.try_gang(job, walk(order, [request], in_own_rack=False))
        for request in free.requests(job)
        for order in orders[:per_share]
    ]
    if islands and not any(tried):
        tried = [free.try_gang(job, consolidate)]
    return [option for option in tried if not isinstance(option, Blocked)]


def _fastest_hosts(job: Job, island: Mapping[str, int], free: FreeCapacity) -> dict[str, int]:
    """The island without the hosts that would slow the gang down needlessly."""
    speeds = sorted(
        free.pool(host).speed for host, most in island.items() for _ in range(min(most, job.workers))
    )
    return {host: most for host, most in island.items() if free.pool(host).speed >= speeds[-job.workers]}
