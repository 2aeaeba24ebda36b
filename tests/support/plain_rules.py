"""The rules of a placement in fractions, by the definition. It shares no code with checker or tables."""

from collections import Counter
from fractions import Fraction
from functools import cache
from math import ceil


def thousandths(amount, part=1):
    return ceil(1000 * Fraction(amount) * Fraction(part))


def remote_accesses(job, share):
    """Cold pages move first, and within the cold and the hot pages accesses are spread evenly."""
    share = Fraction(share)
    if job.hot_share is None:
        return share
    hot, hot_access = Fraction(job.hot_share), Fraction(job.hot_access)
    hot_moved = max(0, share - (1 - hot))
    return (1 - hot_access) * (share - hot_moved) / (1 - hot) + hot_access * hot_moved / hot


class PlainSite:
    """A data centre by name. A row is anything with `pools` by kind and a `remote_share`."""

    def __init__(self, datacenter):
        self.shares = datacenter.remote_shares
        self.pools = {pool.name: pool for pool in datacenter.pools}
        self.switches = datacenter.switches
        self.nodes = {switch.name: switch for switch in self.switches} | self.pools
        self.lineage = {name: list(self.upwards(name)) for name in self.nodes}
        self.round_trip = cache(self.round_trip_through)
        self.capacity = {}
        for name, pool in self.pools.items():
            self.capacity["pool", name] = thousandths(pool.capacity)
            self.capacity["local memory of", name] = thousandths(pool.local_memory)
        for name, node in self.nodes.items():
            if node.bandwidth is not None:
                self.capacity["uplink of", name] = thousandths(node.bandwidth - node.background)

    def upwards(self, name):
        while name is not None:
            yield name
            name = self.nodes[name].parent

    def round_trip_through(self, name):
        if self.nodes[name].latency is not None:
            return Fraction(self.nodes[name].latency)
        return max(
            (self.round_trip(below.name) for below in self.switches if below.parent == name), default=0
        )

    def serves_every_tree(self, name):
        return self.pools[name].parent is None and self.pools[name].kind != "cpu"

    def path(self, one, other):
        return set() if self.serves_every_tree(other) else set(self.lineage[one]) ^ set(self.lineage[other])

    def may_use(self, job, pools):
        """Whether the pools lie in one tree, have the job's labels and keep `within`."""
        trees = {self.lineage[name][-1] for name in pools.values() if not self.serves_every_tree(name)}
        above_host = self.lineage[pools["cpu"]] if "cpu" in pools else []
        return (
            len(trees) <= 1
            and all(self.pools[name].within in (None, *above_host) for name in pools.values())
            and all(
                set(job.requires[k]) & set(self.pools[pools[k]].labels) for k in pools if k in job.requires
            )
        )

    def latency(self, job, row):
        if "memory" not in job.demand:
            return 0
        host = row.pools["cpu"]
        local = Fraction(self.pools[host].local_latency)
        if not row.remote_share:
            return local
        memory = row.pools["memory"]
        turn = next(name for name in self.lineage[memory] if name in self.lineage[host])
        remote = self.round_trip(turn) + Fraction(self.pools[memory].latency)
        links = [self.nodes[name] for name in self.path(host, memory) if self.nodes[name].background]
        congestion = max((Fraction(link.background) / Fraction(link.bandwidth) for link in links), default=0)
        return (local + (remote - local) * remote_accesses(job, row.remote_share)) * (1 + congestion)

    def duration(self, job, row):
        speed = Fraction(self.pools[row.pools["cpu"]].speed) if "cpu" in row.pools else 1
        return ceil(Fraction(job.work) / speed + Fraction(job.sensitivity) * self.latency(job, row))

    def holdings(self, job, row):
        """The load on each limited resource, in thousandths."""
        pools, share, held = row.pools, row.remote_share, Counter()
        for kind, name in pools.items():
            held["pool", name] = thousandths(job.demand[kind], share if kind == "memory" else 1)
            if kind in job.bandwidth:
                rate = thousandths(
                    job.bandwidth[kind], remote_accesses(job, share) if kind == "memory" else 1
                )
                for link in self.path(pools["memory" if kind == "storage" and share else "cpu"], name):
                    held["uplink of", link] += rate
        if "memory" in job.demand:
            remote = held["pool", pools.get("memory")]
            held["local memory of", pools["cpu"]] = thousandths(job.demand["memory"]) - remote
        return {resource: load for resource, load in held.items() if load and resource in self.capacity}
