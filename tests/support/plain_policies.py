"""The policies and the event loop word for word as docs/policies.md has them, with no thought for speed.

It lists every placement, and reads the rules through `plain_rules` alone.
"""

from fractions import Fraction
from functools import cache
from itertools import product
from math import inf
from typing import NamedTuple

from tests.support.plain_rules import PlainSite, remote_accesses, thousandths, workers_of

KINDS = ["cpu", "memory", "storage", "accelerator"]


class Row(NamedTuple):
    pools: dict
    remote_share: object


class GangRow(NamedTuple):
    workers: list


class PlainRun:
    """`rows` is (start, end, pools, share) by job, and `dropped` the cause by job.

    A gang's row is (start, end, a Row for each worker). Its fastest placement is a matter of search, so
    `fastest_gang(job)` must give it.
    """

    def __init__(self, instance, policy, drop=False, max_congestion=1, fastest_gang=None):
        self.fastest_gang, self.taken_hosts = fastest_gang, []
        self.jobs, self.site, self.policy = instance.jobs, PlainSite(instance.datacenter), policy
        self.max_congestion = Fraction(str(max_congestion))
        self.free, self.last_rack = dict(self.site.capacity), -1
        self.racks = list(dict.fromkeys(filter(None, map(self.rack, self.site.pools))))
        self.rows, self.dropped, self.rescued = {}, {}, 0
        self.allowed = cache(self._allowed)
        self._run(drop)

    def _run(self, drop):
        order = self.by_score() if self.policy == "score" else sorted(self.jobs, key=lambda job: job.release)
        now, running = 0, []
        while len(self.rows) + len(self.dropped) < len(self.jobs):
            for entry in [entry for entry in running if entry[0] == now]:
                running.remove(entry)
                self.hold(entry[1], -1)
            again = True
            while again:
                again, ready = False, [job for job in order if self.is_ready(job, now)]
                for job in ready:
                    if not isinstance(answer := self.place_all(job), str):
                        again |= self.start(job, answer, now, running) == 0
                    elif drop:
                        self.dropped[job.name] = answer
                ready = [job for job in ready if self.is_ready(job, now)]
                if ready and not again and not running:
                    self.start(ready[0], self.fastest(ready[0]), now, running)
                    again, self.rescued = True, self.rescued + 1
            ticks = [end for end, _ in running] + [job.release for job in self.jobs if job.release > now]
            now = min(ticks, default=None)

    def is_ready(self, job, now):
        ended = all(name in self.rows and self.rows[name][1] <= now for name in job.after)
        return job.release <= now and ended and job.name not in self.rows and job.name not in self.dropped

    def start(self, job, row, now, running):
        self.rows[job.name] = (now, now + (ticks := self.duration(job, row)), *row)
        if ticks:
            running.append((now + ticks, self.site.holdings(job, row)))
            self.hold(running[-1][1], 1)
        return ticks

    def hold(self, holdings, sign):
        for holding, amount in holdings.items():
            self.free[holding] -= sign * amount

    # The terms

    def tree(self, pool):
        everywhere = self.site.pools[pool].parent is None and self.site.pools[pool].kind != "cpu"
        return None if everywhere else self.site.lineage[pool][-1]

    def rack(self, pool):
        racks = (name for name in self.site.lineage[pool][1:] if self.site.nodes[name].level == "rack")
        return next(racks, self.tree(pool))

    def path(self, one, other):
        apart = set(self.site.lineage[one]) ^ set(self.site.lineage[other])
        return apart if self.tree(one) and self.tree(other) else set()

    def shares(self, job):
        return sorted(set(self.site.shares)) if "memory" in job.demand else [0]

    def kinds(self, job, share):
        needed = [kind for kind in job.demand if kind != "memory" or share]
        return sorted(needed, key=lambda kind: (KINDS.index(kind) if kind in KINDS else 4, kind))

    def amount(self, job, share, kind):
        return thousandths(job.demand.get(kind, 0), share if kind == "memory" else 1)

    def with_room(self, job, share, kind):
        local = self.amount(job, 1, "memory") - self.amount(job, share, "memory") if kind == "cpu" else 0
        return [
            name
            for name, pool in self.site.pools.items()
            if pool.kind == kind
            and (kind not in job.requires or set(job.requires[kind]) & set(pool.labels))
            and ("cpu" in job.demand or not pool.within)
            and name not in self.taken_hosts
            and self.free["pool", name] >= self.amount(job, share, kind)
            and self.free["local memory of", name] >= local
        ]

    def room(self, job, share):
        """By kind the pools with room, reach included; or the first kind that leaves none."""
        room = {}
        trees = {*map(self.tree, self.site.pools)}
        for kind in self.kinds(job, share):
            room[kind] = self.with_room(job, share, kind)
            if None not in (served := {*map(self.tree, room[kind])}):
                trees &= served
            if not trees or ("cpu" in room and not self.in_reach(room)["cpu"]):
                return kind
        if "cpu" in room:
            room = self.in_reach(room)
        return {kind: [p for p in pools if self.tree(p) in {*trees, None}] for kind, pools in room.items()}

    def in_reach(self, room):
        """The hosts that may use some pool of each other kind, and the pools that such a host may use."""

        def may_use(host, kind, pool):
            return self.go_together({"cpu": host, kind: pool})

        others = [kind for kind in room if kind != "cpu"]
        hosts = [
            host
            for host in room["cpu"]
            if all(any(may_use(host, kind, pool) for pool in room[kind]) for kind in others)
        ]
        found = {"cpu": hosts}
        for kind in others:
            found[kind] = [pool for pool in room[kind] if any(may_use(host, kind, pool) for host in hosts)]
        return found

    def go_together(self, pools):
        limits = [self.site.pools[name].within for name in pools.values()] if "cpu" in pools else []
        kept = all(self.site.reaches(limit, self.site.lineage[pools["cpu"]]) for limit in limits)
        return kept and len({*map(self.tree, pools.values())} - {None}) <= 1

    def latency(self, job, row):
        if "memory" not in job.demand:
            return 0
        return max(self.site.latency(job, worker) for worker in workers_of(row))

    def duration(self, job, row):
        return self.site.duration(job, row)

    def obstacle(self, job, row):
        """For some or all of the pools. A limit counts once both of its ends are chosen."""
        pools, share = row
        timed = "cpu" in pools and ("memory" in pools or not share)
        if timed and job.max_latency is not None and self.latency(job, row) > job.max_latency:
            return "latency"
        loads = {}
        for kind, name in pools.items():
            source = "memory" if kind == "storage" and share else "cpu"
            if kind in job.bandwidth and source in pools:
                for link in self.path(pools[source], name):
                    loads[link] = loads.get(link, 0) + self.rate(job, share, kind)
        full = any(load > self.free.get(("uplink of", link), inf) for link, load in loads.items())
        return "network" if full else None

    def rate(self, job, share, kind):
        alpha = remote_accesses(job, share)
        return thousandths(job.bandwidth[kind], alpha if kind == "memory" else 1)

    def choices(self, room, share):
        rows = (Row(dict(zip(room, names, strict=True)), share) for names in product(*room.values()))
        return [row for row in rows if self.go_together(row.pools)]

    def usable(self, job):
        rooms = [(self.room(job, share), share) for share in self.shares(job)]
        rows = [
            row for room, share in rooms if not isinstance(room, str) for row in self.choices(room, share)
        ]
        return [row for row in rows if not self.obstacle(job, row)]

    def _allowed(self, job):
        free, self.free = self.free, self.site.capacity
        rows, self.free = self.usable(job), free
        return rows

    def fastest(self, job):
        if job.workers > 1:
            return self.fastest_gang(job)
        return min(self.allowed(job), key=lambda row: self.duration(job, row), default=None)

    # The policies

    def place_all(self, job):
        if job.workers == 1:
            return self.place(job)
        before, last_rack, workers = dict(self.free), self.last_rack, []
        while len(workers) < job.workers and not isinstance(answer := self.place(job), str):
            workers.append(answer)
            self.hold(self.site.holdings(job, answer), 1)
            self.taken_hosts += [] if job.share_hosts else [answer.pools["cpu"]]
        self.free, self.taken_hosts = before, []
        if len(workers) == job.workers:
            holdings = self.site.holdings(job, gang := GangRow(workers))
            answer = gang if all(load <= self.free[held] for held, load in holdings.items()) else "network"
        if isinstance(answer, str):
            self.last_rack = last_rack
        return answer

    def place(self, job):
        if self.policy == "score":
            return self.score(job)
        for share in self.shares(job):
            if not isinstance(answer := self.room(job, share), str):
                answer = getattr(self, self.policy.replace("-", "_"))(job, share, answer)
            if not isinstance(answer, str):
                break
        return answer

    def blind(self, job, share, room, key, chosen=()):
        chosen = dict(chosen)
        for kind in [kind for kind in room if kind not in chosen]:
            pools = [pool for pool in room[kind] if self.go_together(chosen | {kind: pool})]
            chosen[kind] = min(pools, key=key)
        return self.obstacle(job, Row(chosen, share)) or Row(chosen, share)

    def ff(self, job, share, room):
        return self.blind(job, share, room, lambda pool: 0)

    def bf(self, job, share, room):
        return self.blind(job, share, room, lambda pool: self.free["pool", pool])

    def anchors(self, job, share, room):
        def contention(kind):
            free = sum(self.free["pool", name] for name, pool in self.site.pools.items() if pool.kind == kind)
            return Fraction(self.amount(job, share, kind), free)

        for kind in sorted(room, key=lambda kind: -contention(kind)):
            if pools := [pool for pool in room[kind] if self.tree(pool) or len(room) == 1]:
                return [(kind, pool) for pool in pools]
        return []

    def nulb(self, job, share, room):
        for kind, anchor in self.anchors(job, share, room):
            return self.blind(
                job, share, room, lambda pool, a=anchor: len(self.path(a, pool)), {kind: anchor}
            )
        return self.ff(job, share, room)

    def nalb(self, job, share, room):
        met = []
        for kind, anchor in (anchors := self.anchors(job, share, room)):
            if row := self.grow(job, share, room, {kind: anchor}, met):
                return row
        if not anchors:
            return self.ff(job, share, room)
        return next(cause for cause in ("network", "latency", *met) if cause in met)

    def grow(self, job, share, room, chosen, met):
        (anchor,) = chosen.values()

        def nearest_then_widest(pool):
            path = self.path(anchor, pool)
            return len(path), -min((self.free.get(("uplink of", link), inf) for link in path), default=inf)

        if obstacle := self.obstacle(job, Row(chosen, share)):
            return met.append(obstacle)
        for kind in [kind for kind in room if kind not in chosen]:
            pools = [pool for pool in room[kind] if self.go_together(chosen | {kind: pool})]
            for pool in sorted(pools, key=nearest_then_widest):
                if not (obstacle := self.obstacle(job, Row(chosen | {kind: pool}, share))):
                    chosen[kind] = pool
                    break
                met.append(obstacle)
            else:
                return met.append(kind)
        return Row(chosen, share)

    def risa(self, job, share, room, key=lambda pool: 0):
        for step in range(1, len(self.racks) + 1):
            rack = self.racks[turn := (self.last_rack + step) % len(self.racks)]
            inside = {k: sorted((p for p in room[k] if self.rack(p) in (rack, None)), key=key) for k in room}
            for row in self.choices(inside, share):
                if not self.obstacle(job, row):
                    self.last_rack = turn
                    return row
        return self.nulb(job, share, room)

    def risa_bf(self, job, share, room):
        return self.risa(job, share, room, lambda pool: self.free["pool", pool])

    def by_score(self):
        pools = self.site.pools.values()
        totals = {
            kind: sum(p.capacity for p in pools if p.kind == kind) for kind in KINDS if kind != "storage"
        }
        totals["memory"] += sum(pool.local_memory for pool in pools)
        terms = [
            [
                job.workers * Fraction(job.demand.get(kind, 0)) / Fraction(total) if total else 0
                for job in self.jobs
            ]
            for kind, total in totals.items()
        ]
        terms.append([self.latency(job, row) if (row := self.fastest(job)) else 0 for job in self.jobs])
        weighed = [[value * len(term) / sum(term) for value in term] for term in terms if sum(term)]
        numbers = sorted(range(len(self.jobs)), key=lambda number: -sum(term[number] for term in weighed))
        return [self.jobs[number] for number in numbers]

    def load_factor(self, job, row):
        own, factors = self.site.holdings(job, row), [0]
        for link in self.path(row.pools["cpu"], row.pools["memory"]) if row.remote_share else ():
            if bandwidth := thousandths(self.site.nodes[link].bandwidth or 0):
                left = self.free["uplink of", link] - own.get(("uplink of", link), 0)
                factors.append(1 - Fraction(left, bandwidth))
        return max(factors)

    def score(self, job):
        if rows := [row for row in self.usable(job) if self.load_factor(job, row) <= self.max_congestion]:
            return min(rows, key=lambda row: (self.duration(job, row), self.load_factor(job, row)))
        if isinstance(room := self.room(job, share := self.shares(job)[-1]), str):
            return room
        met = {self.obstacle(job, row) or "network" for row in self.choices(room, share)}
        return "network" if "network" in met else "latency"
