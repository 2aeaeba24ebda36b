"""The usual rule of GPU clusters: a gang takes the fewest racks, and in them the hosts that fit best."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from ddcopt.heuristics import (
    Answer,
    Blocked,
    FreeCapacity,
    GangPlacement,
    Placement,
    Request,
    filter_queue,
    ignores_durations,
)
from ddcopt.heuristics.best_fit import bf
from ddcopt.problem.instance import Job


@filter_queue
@ignores_durations
def consolidate(job: Job, free: FreeCapacity) -> Answer | GangPlacement:
    """The fewest racks, then best fit. A worker's other pools lie in its host's rack if they can."""
    requests = free.requests(job)
    if "cpu" not in job.demand:
        return bf(job, free)
    if job.workers == 1:
        hosts = {host for request in requests for host in request.pools_with_room("cpu")}
        ranked = _best_fit_first(hosts, requests, free)
        answer = walk(ranked, requests, True)(job, free)
        return answer or walk(ranked, requests, False)(job, free)
    islands = free.room_for_workers(job)
    for host_orders, in_own_rack in product((in_one_rack, in_fewest_racks), (True, False)):
        for order in host_orders(job, islands, free):
            option = free.try_gang(job, walk(order, requests, in_own_rack))
            if not isinstance(option, Blocked):
                return option.placement
    # Worker by worker, the attempt either succeeds after all or meets the cause of blocking.
    hosts = {host for request in requests for host in request.pools_with_room("cpu")}
    option = free.try_gang(job, walk(_best_fit_first(hosts, requests, free), requests, False))
    return option if isinstance(option, Blocked) else option.placement


def in_one_rack(job: Job, islands: Sequence[Mapping[str, int]], free: FreeCapacity) -> Iterator[list[str]]:
    """The hosts of each rack that may hold the whole gang, the rack with the least room first."""
    racks = [rack for island in islands for rack in _by_rack(island, free)]
    for rack in sorted(racks, key=_room):
        if _room(rack) >= job.workers:
            yield _best_fit_first(rack, free.requests(job), free)


def in_fewest_racks(
    job: Job, islands: Sequence[Mapping[str, int]], free: FreeCapacity
) -> Iterator[list[str]]:
    """For each island of several racks, its hosts rack by rack, the roomiest first.

    As soon as one rack can hold all the workers that are left, the tightest such rack comes next.
    """
    for island in islands:
        racks = sorted(_by_rack(island, free), key=_room, reverse=True)
        missing = job.workers
        for position, rack in enumerate(racks):
            if _room(rack) >= missing:
                tightest = min((later for later in racks[position:] if _room(later) >= missing), key=_room)
                racks.remove(tightest)
                racks.insert(position, tightest)
                break
            missing -= _room(rack)
        if len(racks) > 1:
            yield [host for rack in racks for host in _best_fit_first(rack, free.requests(job), free)]


def walk(
    hosts: Iterable[str], requests: Sequence[Request], in_own_rack: bool
) -> Callable[[Job, FreeCapacity], Answer]:
    """A policy for one attempt. It fills the hosts in turn, at the first request that is usable."""
    remaining = deque(hosts)

    def place(job: Job, free: FreeCapacity) -> Answer:
        while remaining:
            host = remaining[0]
            rack = free.rack_of(host) if in_own_rack else None
            key = free.amount if in_own_rack else partial(_nearest_then_fullest, free, host)
            for request in requests:
                if request.has_room("cpu", host):
                    for chosen in request.usable_choices(rack, key, {"cpu": host}):
                        return Placement(chosen, request.share)
            remaining.popleft()
        return Blocked(requests[-1].cause())

    return place


def _nearest_then_fullest(free: FreeCapacity, host: str, pool: str) -> tuple[int, float]:
    return free.distances(host).get(pool, 0), free.amount(pool)


def _best_fit_first(hosts: Iterable[str], requests: Sequence[Request], free: FreeCapacity) -> list[str]:
    """By the least that is free of the accelerators that the job could use there, and then of the cores."""
    with_accelerators = [request for request in requests if "accelerator" in request.kinds]

    def leftovers(host: str) -> tuple[float, float, int]:
        pools = (request.pools_with_room("accelerator", {"cpu": host}) for request in with_accelerators)
        accelerators = min((free.amount(free.fullest(found)) for found in pools if found), default=0)
        return accelerators, free.amount(host), free.position(host)

    return sorted(hosts, key=leftovers)


def _by_rack(island: Mapping[str, int], free: FreeCapacity) -> list[dict[str, int]]:
    racks = defaultdict[str | None, dict[str, int]](dict)
    for host, workers in island.items():
        racks[free.rack_of(host)][host] = workers
    return list(racks.values())


def _room(rack: Mapping[str, int]) -> int:
    return sum(rack.values())
