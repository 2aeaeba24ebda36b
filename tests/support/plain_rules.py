"""The rules of a placement in fractions, by the definition. It shares no code with checker or tables."""

from collections import Counter
from fractions import Fraction
from functools import cache
from math import ceil, log2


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


def workers_of(row):
    return getattr(row, "workers", None) or [row]


class PlainSite:
    """A data centre by name. A row is anything with `pools` by kind and a `remote_share`, or a gang's."""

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

    def reaches(self, within, above_host):
        listed = [within] if isinstance(within, str) else within
        return within is None or any(name in above_host for name in listed)

    def racks(self, pools):
        return {
            next((node for node in above if self.nodes[node].level == "rack"), [name, *above][-1])
            for name, *above in (self.lineage[pool] for pool in pools if not self.serves_every_tree(pool))
        }

    def spans_racks(self, row):
        return len(self.racks(name for worker in workers_of(row) for name in worker.pools.values())) > 1

    def may_use(self, job, pools):
        """Whether the pools lie in one tree, have the job's labels and keep `within`."""
        trees = {self.lineage[name][-1] for name in pools.values() if not self.serves_every_tree(name)}
        above_host = self.lineage[pools["cpu"]] if "cpu" in pools else []
        return (
            len(trees) <= 1
            and all(self.reaches(self.pools[name].within, above_host) for name in pools.values())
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
        hosts = [worker.pools["cpu"] for worker in workers_of(row) if "cpu" in worker.pools]
        work = Fraction(job.work)
        if len(hosts) > 1 and len(self.racks(hosts)) > 1:
            work += work * Fraction(job.cross_rack_slowdown)
        speeds = [Fraction(self.pools[host].speed) for host in hosts] or [1]
        stalls = [Fraction(job.sensitivity) * self.latency(job, worker) for worker in workers_of(row)]
        return ceil(max(work / speed + stall for speed, stall in zip(speeds, stalls, strict=True)))

    def flows(self, job, row):
        """The links and the rate, in thousandths, of each flow of each worker."""
        for worker in workers_of(row):
            pools, share = worker.pools, worker.remote_share
            for kind in job.bandwidth.keys() & pools.keys():
                rate = thousandths(
                    job.bandwidth[kind], remote_accesses(job, share) if kind == "memory" else 1
                )
                yield self.path(pools["memory" if kind == "storage" and share else "cpu"], pools[kind]), rate

    def ring(self, job, row):
        """The links that carry a gang's traffic: those on the way from some worker to another."""
        hosts = [worker.pools["cpu"] for worker in workers_of(row)] if job.traffic and job.workers > 1 else []
        links = {link for host in hosts for link in self.path(hosts[0], host)}
        return {link for link in links if self.nodes[link].parent is not None}

    def holdings(self, job, row):
        """The load on each limited resource, in thousandths."""
        held = Counter()
        for worker in workers_of(row):
            for kind, name in worker.pools.items():
                held["pool", name] += thousandths(
                    job.demand[kind], worker.remote_share if kind == "memory" else 1
                )
            if memory := job.demand.get("memory"):
                local = thousandths(memory) - thousandths(memory, worker.remote_share)
                held["local memory of", worker.pools["cpu"]] += local
        for links, rate in [*self.flows(job, row), (self.ring(job, row), thousandths(job.traffic))]:
            for link in links:
                held["uplink of", link] += rate
        return {resource: load for resource, load in held.items() if load and resource in self.capacity}

    def millijoules(self, job, row, seconds, model):
        """The optical energy under the parameters of `model`, with each flow's rounded up."""
        optics = {name: Fraction(str(value)) for name, value in vars(model).items()}
        per_megabit = optics["pj_per_bit"] / 1000 * seconds
        total = ceil(per_megabit * thousandths(job.traffic) * len(self.ring(job, row)))
        for links, rate in self.flows(job, row):
            radices = [self.nodes[switch].ports for switch in {self.nodes[link].parent for link in links}]
            cells = sum(2 * round(Fraction(log2(ports)), 9) - 1 for ports in radices if ports)
            per_cell = optics["switching_mw"] * optics["switching_ns"] / (2 * 10**9)
            per_cell += optics["sharing"] * optics["trimming_mw"] * seconds
            total += ceil(cells * per_cell + per_megabit * rate * len(links)) if rate and seconds else 0
        return total


def placement_cost(site, objective, job, row, tick, model):
    """A job's term in an objective that does not depend on when it starts."""
    if objective == "inter-rack":
        return int(site.spans_racks(row))
    if objective == "latency":
        return max(ceil(1000 * site.latency(job, worker)) for worker in workers_of(row))
    assert objective == "energy"
    return site.millijoules(job, row, (row.end - row.start) * Fraction(tick), model)


def waiting_cost(objective, job, end, tick):
    """A job's term in an objective on waiting."""
    if objective == "flow":
        return job.weight * (end - job.release)
    if objective == "slowdown":
        run_time = max(Fraction(job.work), 10 / Fraction(tick))
        return job.weight * ceil(1000 * max(1, (end - job.release) / run_time))
    overdue = 0 if job.due is None else max(0, ceil(end - Fraction(job.due)))
    return job.weight * {"late": min(1, overdue), "tardiness": overdue}[objective]
