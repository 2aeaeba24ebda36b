"""The fastest placement of a whole gang: greedily, then by counting, and then by a complete search.

Traffic and slowdown depend on the lowest node above the gang's hosts, so each such *domain* is tried apart.
Each try asks whether the workers fit into the domain so that none takes longer than some limit.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from heapq import merge
from itertools import accumulate, repeat
from math import inf
from typing import NamedTuple

from ddcopt.problem.fields import thousandths
from ddcopt.problem.ledger import Fit, Ledger
from ddcopt.problem.pool_sets import EVERY_POOL, PoolSet, members, set_of
from ddcopt.problem.tables import NO_STRETCH, Footprint, Pace, Problem, Shape, Split, shared_by_methods
from ddcopt.problem.tiers import tiers
from ddcopt.problem.topology import NONE

_GREEDY_TRIES = 4  # in one domain, each with another limit
_FEW_POOLS = 8  # a host that reaches no more of a kind has their room counted as its own
_MOST_WORKERS_TO_SEARCH = 2000  # the complete search holds an open choice for each of them


class Timing(NamedTuple):
    """Eq. 5 for one worker: in floats for bounds, and exactly from its pace and the stretch of its work."""

    work: float
    sensitivity: float
    duration: Callable[[Pace, Fraction], int]


ANY_PACE = Timing(0, 0, lambda pace, stretch: 0)


class Domain(NamedTuple):
    """Hosts at or below the node `top`, which is NONE for the whole forest."""

    top: int
    hosts: Sequence[int]
    crosses_racks: bool


class OutOfSteps(Exception):
    """The complete search found neither a placement nor that there is none."""


@shared_by_methods
def _domains(problem: Problem) -> list[Domain]:
    """From the bottom up, the hosts below each switch, and those of them that lie in its own rack."""
    topology = problem.topology
    hosts_below = defaultdict[int, list[int]](list)
    for host in topology.pools_of_kind.get("cpu", ()):
        for node in (*topology.lineage[host][1:], NONE):
            hosts_below[node].append(host)
    found: dict[tuple[int, ...], Domain] = {}
    for top in filter(hosts_below.__contains__, (*topology.bottom_up, NONE)):
        above = () if top == NONE else topology.lineage[top]
        in_rack = [host for host in hosts_below[top] if topology.rack[host] in above]
        for hosts in (in_rack, hosts_below[top]):
            found.setdefault(tuple(hosts), Domain(top, hosts, len(hosts) > len(in_rack)))
    return [domain for domain in found.values() if len(domain.hosts) > 1]


class GangSearch:
    """Looks for a gang's fastest usable placement, and leaves the ledger alone.

    `best` is the fastest so far, and takes `ticks`. By host, `room` is at least the workers that it can take.
    """

    def __init__(self, ledger: Ledger, shape: Shape, timing: Timing) -> None:
        self.ledger = ledger
        self.topology = ledger.topology
        self.shape = shape
        self.job = shape.job
        self.timing = timing
        self.traffic = thousandths(shape.job.traffic)
        self.best: Footprint | None = None
        self.ticks = inf
        self.steps = 0
        self._fits = [fit for fit in map(ledger.fit, shape.splits) if fit.wired()]
        self.splits = [fit.split for fit in self._fits]
        self._hosts = 0
        for fit in self._fits:
            self._hosts |= fit.with_room("cpu", {})
        self.room = {host: self._room_on(host) for host in members(self._hosts)}
        self._host_ticks: dict[Fraction, dict[int, int]] = {}
        self._hopeful = self._domains_by_bound() if sum(self.room.values()) >= self.job.workers else []

    def greedy(self) -> Footprint | None:
        """A fast placement, found without taking back any choice. None does not prove that there is none."""
        for least, domain in self._hopeful:
            limit: float = least
            for _ in range(_GREEDY_TRIES):
                if least >= self.ticks:
                    break
                if self._keep(_Packing(self, domain, limit).place(exhaustive=False)):
                    limit = (least + self.ticks) // 2
                else:
                    least = limit + 1
                    limit = self.ticks - 1
                if self.timing is ANY_PACE:
                    break
        return self.best

    def prove(self, steps: int) -> float:
        """Improve on `greedy`, and return a duration that no placement beats: infinite if there is none.

        It equals `ticks` unless the steps run out. The ledger must be as symmetric as the data centre.
        """
        self.greedy()
        self.steps = steps
        bounds = []
        seen = set()
        for least, domain in self._hopeful:
            alike = (NONE if domain.top == NONE else self.topology.orbit[domain.top], domain.crosses_racks)
            if alike not in seen:
                seen.add(alike)
                bounds.append(self._prove_in(domain, least))
        return min([self.ticks, *bounds])

    def shortage(self) -> tuple[int, str | None]:
        """The most workers that the hosts can take, and the kind that counting finds too little of."""
        everywhere = Domain(NONE, list(self.room), crosses_racks=True)
        packing = _Packing(self, everywhere, inf)
        return sum(map(self.room.__getitem__, packing.least_shares)), packing.shortage()

    def stretch(self, domain: Domain) -> Fraction:
        """What multiplies the work of a gang that is spread over the domain."""
        return self.shape.stretch if domain.crosses_racks else NO_STRETCH

    def hosts_in(self, domain: Domain) -> dict[int, int]:
        """The domain's hosts that have room and can send the traffic, with a bound on a worker's duration."""
        stretch = self.stretch(domain)
        if stretch not in self._host_ticks:
            self._host_ticks[stretch] = self._least_ticks(stretch)
        ticks = self._host_ticks[stretch]
        free = self.ledger.free
        return {
            host: ticks[host]
            for host in domain.hosts
            if host in ticks
            and self.room[host]
            and not (self.traffic and any(free[link] < self.traffic for link in self.links_up(host, domain)))
        }

    def links_up(self, host: int, domain: Domain) -> Iterator[int]:
        """The uplinks between a host and the top of its domain."""
        lineage = self.topology.lineage[host]
        return map(self.topology.uplink, lineage[: -1 if domain.top == NONE else lineage.index(domain.top)])

    def _prove_in(self, domain: Domain, least: float) -> float:
        halve = False  # every other try asks for any gain at all, which ends soon if the best is optimal
        while least < self.ticks:
            limit = (least + self.ticks) // 2 if halve else self.ticks - 1
            packing = _Packing(self, domain, limit)
            try:
                found = None if packing.shortage() else packing.place(exhaustive=True)
            except OutOfSteps:
                break
            if not self._keep(found):
                least = limit + 1
            halve = not halve
        return least

    def _keep(self, gang: Footprint | None) -> bool:
        if gang is None:
            return False
        ticks = max(self.timing.duration(pace, gang.pace.stretch) for pace in gang.pace.of_workers)
        if ticks < self.ticks:
            self.best = gang
            self.ticks = ticks
        return True

    def _domains_by_bound(self) -> list[tuple[float, Domain]]:
        """The domains that have room, each with the duration on the slowest host that it cannot spare."""
        job = self.job
        domains = [Domain(NONE, list(self.room), crosses_racks=True)]
        if job.traffic or job.cross_rack_slowdown:
            domains = [Domain(host, [host], False) for host, room in self.room.items() if room >= job.workers]
            domains += _domains(self.ledger.problem)
        bounded: list[tuple[float, Domain]] = []
        for domain in domains:
            ticks = self.hosts_in(domain)
            missing = job.workers
            for host in sorted(ticks, key=ticks.__getitem__):
                missing -= self.room[host]
                if missing <= 0:
                    bounded.append((ticks[host], domain))
                    break
        return sorted(bounded, key=lambda item: (item[0], item[1].crosses_racks))

    def _room_on(self, host: int) -> int:
        if not self.job.share_hosts:
            return 1
        free = self.ledger.free
        sets = self.ledger.sets
        split = self.splits[-1]  # it needs the least local memory
        room = [self.job.workers, free[host] // split.amounts[0]]
        if split.local_memory:
            room.append(free[self.topology.local_memory(host)] // split.local_memory)
        for kind, amount in zip(split.kinds[1:], split.amounts[1:], strict=True):
            pools = sets.companions(host) & sets.of_kind[kind]
            if kind != "memory" and pools.bit_count() <= _FEW_POOLS:
                room.append(sum(max(0, free[pool]) // amount for pool in members(pools)))
        return min(room)

    def _least_ticks(self, stretch: Fraction) -> dict[int, int]:
        """By host, a duration that no usable placement of a worker on it beats."""
        work = self.timing.work * float(stretch)
        found: dict[int, int] = {}
        untimed = self._hosts
        of_splits = (tiers(fit, work, self.timing.sensitivity, lambda: untimed) for fit in self._fits)
        for tier in merge(*of_splits):
            found.update(zip(members(tier.hosts & untimed), repeat(tier.duration)))
            untimed &= ~tier.hosts
            if not untimed:
                break
        return found


class _Packing:
    """One try to place all workers in a domain, each within `limit` ticks, on a copy of the ledger.

    The traffic is put on all uplinks from the hosts to the domain's top. That is too much only for a
    placement that lies in a lower domain as well.
    """

    def __init__(self, search: GangSearch, domain: Domain, limit: float) -> None:
        self.search = search
        self.domain = domain
        self.limit = limit
        self.job = search.job
        self.topology = search.topology
        self.ledger = Ledger(search.ledger.problem, search.ledger.free)
        self.stretch = search.stretch(domain)
        self.traffic = search.traffic
        self.hosts = [host for host, ticks in search.hosts_in(domain).items() if ticks <= limit]
        rack = self.topology.rack
        in_rack = Counter[int]()
        for host in self.hosts:
            in_rack[rack[host]] += search.room[host]
        self.hosts.sort(key=lambda host: (-min(in_rack[rack[host]], self.job.workers), rack[host]))
        self._room_from = list(accumulate(map(search.room.__getitem__, reversed(self.hosts))))[::-1]
        self._all_flows = max((sum(rate for *_, rate in split.flows) for split in search.splits), default=0)
        self._workers: list[Footprint] = []
        self._loaded_links: set[int] = set()  # those that hold the traffic
        # By node, the chosen pools at or below it. A symmetry must leave those nodes and the top in place.
        self._pinned = Counter(() if domain.top == NONE else self.topology.lineage[domain.top])
        self._refuted: set[tuple[Split, tuple[int, ...]]] = set()  # beside the workers so far

    def place(self, exhaustive: bool) -> Footprint | None:
        """The first placement in a depth-first search. Unless it is `exhaustive`, no choice is taken back."""
        if exhaustive and self.job.workers > _MOST_WORKERS_TO_SEARCH:
            raise OutOfSteps
        choices = [self._next_worker(0, exhaustive)]
        while choices and len(self._workers) < self.job.workers:
            position = next(choices[-1], None)
            if position is None or not exhaustive:
                choices.pop()
            if position is not None:
                choices.append(self._next_worker(position + (not self.job.share_hosts), exhaustive))
        return self.ledger.problem.gang(self._workers) if choices else None

    @cached_property
    def least_shares(self) -> dict[int, Split]:
        """By host that can take a worker, the split with the least remote share that it can use."""
        return {host: worker.split for host in self.hosts if (worker := next(self._options(host), None))}

    def shortage(self) -> str | None:
        """The kind of which too little can be reached for all workers, if counting shows one."""
        room = {host: self.search.room[host] for host in self.least_shares}
        if sum(room.values()) < self.job.workers:
            return "cpu"
        if "memory" in self.job.demand and self._lacks_memory():
            return "memory"
        for kind in self.job.demand:
            needy = room.copy()  # by host, the workers that cannot do without a pool of this kind
            for host, split in self.least_shares.items():
                if kind not in split.kinds:
                    local = self.ledger.free[self.topology.local_memory(host)]
                    needy[host] = max(0, room[host] - local // split.local_memory)
            missing = self.job.workers - sum(room.values()) + sum(needy.values())
            if kind != "cpu" and missing > 0:
                share = min(split.share for host, split in self.least_shares.items() if needy[host])
                splits = [each for each in self.search.splits if each.share >= share and kind in each.kinds]
                if not splits or self._most_served(kind, needy, list(map(self.ledger.fit, splits))) < missing:
                    return kind
        return None

    def _lacks_memory(self) -> bool:
        """Whether the pools and the best hosts' local memories together are too small."""
        free = self.ledger.free
        offers = [
            min(free[self.topology.local_memory(host)], self.search.room[host] * split.local_memory)
            for host, split in self.least_shares.items()
        ]
        local = sum(sorted(offers, reverse=True)[: self.job.workers])
        pooled = sum(free[pool] for pool in members(self._pools_for("memory")))
        return local + pooled < self.job.workers * thousandths(self.job.demand["memory"])

    def _pools_for(self, kind: str) -> PoolSet:
        """The pools of a kind that some of the hosts can use."""
        sets = self.ledger.sets
        return sets.eligible(kind, self.job.requires.get(kind)) & sets.serving(set_of(self.hosts))

    def _most_served(self, kind: str, needy: dict[int, int], fits: list[Fit]) -> int:
        """At most so many workers get a pool of a kind: a maximum flow in the tree, matched from below."""
        topology = self.topology
        free = self.ledger.free
        position = fits[0].split.kinds.index(kind)
        amount = fits[0].split.amounts[position]  # the smallest share needs the least
        own_rate = min(fit.own_traffic()[kind] for fit in fits)
        rate = min(sum(rate for *ends, rate in fit.flows if ends == ["cpu", kind]) for fit in fits)
        workers = Counter(needy)  # by node, those that are unmatched below it
        places = Counter[int]()
        for pool in members(self._pools_for(kind)):
            places[pool] = free[pool] // amount
            if own_rate:
                places[pool] = min(places[pool], free[topology.uplink(pool)] // own_rate)
        served = sum(count for pool, count in places.items() if topology.tree[pool] == NONE)
        loaded = {link for host in needy for link in self.search.links_up(host, self.domain)}
        nodes = {node for pool in (*workers, *places) for node in topology.lineage[pool]}
        for node in sorted(nodes, key=lambda node: -len(topology.lineage[node])):
            matched = min(workers[node], places[node])
            served += matched
            link = topology.uplink(node)
            for unmatched, traffic in ((workers, self.traffic * (link in loaded)), (places, 0)):
                # Flows to a root pool cross no link, but those are counted in full already.
                passing = (free[link] - traffic) // rate if rate else unmatched[node]
                unmatched[topology.parent[node]] += min(unmatched[node] - matched, passing)
        return served

    def _next_worker(self, first: int, exhaustive: bool) -> Iterator[int]:
        """Hold each placement of one more worker in turn, and yield the position of its host.

        To be resumed means that no gang has this worker beside the earlier ones. Then none has its image
        under a symmetry either, and later workers need not try them.
        """
        missing = self.job.workers - len(self._workers)
        patterns: set[Hashable] = set()
        refuted = set()
        for position in range(first, len(self.hosts)):
            host = self.hosts[position]
            if self._room_from[position] - self._pinned[host] * (host != self.domain.top) < missing:
                break
            self._count_step(exhaustive)
            links = (
                set(self.search.links_up(host, self.domain)) - self._loaded_links if self.traffic else set()
            )
            traffic = dict.fromkeys(links, self.traffic)
            if self.ledger.overfull(traffic) is not None or (patterns and self._pattern((host,)) in patterns):
                continue
            self._hold(traffic)
            self._loaded_links |= links
            for worker in self._options(host):
                self._count_step(exhaustive)
                choice = (worker.split, worker.pools)
                if choice in self._refuted:
                    continue
                pattern = exhaustive and (worker.split, self._pattern(worker.pools))
                if pattern not in patterns:
                    yield from self._holding(worker, position)
                    patterns.add(pattern)
                refuted.add(choice)
                self._refuted.add(choice)
            self._loaded_links -= links
            if traffic:
                self.ledger.give_back(traffic)
            if exhaustive:
                patterns.add(self._pattern((host,)))
        self._refuted -= refuted

    def _holding(self, worker: Footprint, position: int) -> Iterator[int]:
        nodes = [node for pool in worker.pools for node in self.topology.lineage[pool]]
        self._hold(worker.uses)
        self._workers.append(worker)
        self._pinned.update(nodes)
        yield position
        self._pinned.subtract(nodes)
        self._workers.pop()
        self.ledger.give_back(worker.uses)

    def _hold(self, uses: dict[int, int]) -> None:
        """Take amounts, but keep the ledger's sets of pools, which cost a pass over all pools to find again.

        They then hold too many pools, never too few. They are renewed once a link or a pool proves full.
        """
        free = self.ledger.free
        for resource, amount in uses.items():
            free[resource] -= amount
        if any(free[link] < self._all_flows for link in uses if link in self.topology.bandwidth):
            self.ledger.take({})

    def _options(self, host: int) -> Iterator[Footprint]:
        """A worker's usable placements on the host within the limit, small shares and near pools first."""
        ledger = self.ledger
        lineage = self.topology.lineage[host]
        for split in self.search.splits:
            if split.amounts[0] > ledger.free[host]:
                return
            if split.local_memory > ledger.free[self.topology.local_memory(host)]:
                continue
            fit = ledger.fit(split)
            for scope in self._scopes(fit, host):
                nearer = 0
                for node in lineage[1:] or lineage:
                    near = ledger.sets.below(node) | ledger.sets.root_pools
                    for chosen in fit.usable({"cpu": host}, scope & near):
                        if all(nearer >> pool & 1 for pool in chosen.values()):
                            continue
                        worker = fit.footprint(chosen)
                        if ledger.overfull(worker.uses) is not None:
                            ledger.take({})
                        elif self.search.timing.duration(worker.pace, self.stretch) <= self.limit:
                            yield worker
                    nearer = near

    def _scopes(self, fit: Fit, host: int) -> Iterator[PoolSet]:
        """Sets of pools that leave out most memory pools with which a worker on the host is too slow."""
        work, sensitivity, _ = self.search.timing
        if not sensitivity or not fit.split.has_memory_pool:
            yield EVERY_POOL
            return
        for tier in tiers(fit, work * float(self.stretch), sensitivity, lambda: 1 << host):
            if tier.duration > self.limit:
                return
            if tier.hosts:
                yield ~fit.sets.of_kind["memory"] | tier.memories & fit.sets.turning_at(host, tier.depth)

    def _pattern(self, pools: tuple[int, ...]) -> Hashable:
        """Equal for pools that a symmetry exchanges while the pinned nodes stay in place."""
        numbers: dict[int, int] = {}
        return tuple(
            node
            if self._pinned[node]
            else (self.topology.orbit[node], numbers.setdefault(node, len(numbers)))
            for pool in pools
            for node in self.topology.lineage[pool]
        )

    def _count_step(self, exhaustive: bool) -> None:
        self.search.steps -= exhaustive
        if exhaustive and self.search.steps < 0:
            raise OutOfSteps
