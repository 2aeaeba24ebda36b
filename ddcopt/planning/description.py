"""`describe`: an instance's hardware, its load, its likely bottleneck and its least flexible jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from math import prod
from operator import itemgetter, mul

import pandas as pd

from ddcopt.bounds.critical_path import critical_path, earliest_starts
from ddcopt.catalog import Source
from ddcopt.comparing.gaps import span_text
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.objectives.makespan import first_release
from ddcopt.planning.capacity_lp import uses_with_traffic
from ddcopt.planning.dimensions import UNITS, amount_text
from ddcopt.planning.scarcity import (
    Scarcity,
    critical_job_text,
    earliest_ends,
    node_type,
    placeable_part,
    scarcity_of,
)
from ddcopt.planning.wiring import hosts_of_wired_pools
from ddcopt.problem.datacenter import Node, Pool, Switch
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.lookalikes import lookalikes
from ddcopt.problem.placements import Pools, placements_of
from ddcopt.problem.tables import Footprint, Problem, Shape, split_at
from ddcopt.problem.timeline import Timeline
from ddcopt.problem.topology import NONE, UNLIMITED, Topology, in_kind_order

_Classes = dict[Shape, list[Footprint]]  # by the first of some lookalikes
_MOST_CLASSES = 60_000  # of placements that are listed, over all shapes
_LP_SECONDS = 10.0  # the area LP of most instances takes far less than one
_MOST_PAIRS_TO_TIME = 200_000  # of a host and a memory pool that differ from the others, over all shapes
_AS_BUSY = 0.98  # a resource is "about as busy" if it is busy for this share of the bottleneck's time
_MEMORY_NAMES = {"memory, local": "local memory", "memory, pooled": "pooled memory"}


@dataclass(frozen=True, eq=False)
class Description:
    """What `describe` finds, without solving. docs/hardware.md explains the columns."""

    summary: str
    hardware: pd.DataFrame
    load: pd.DataFrame
    bottleneck: str
    options: pd.DataFrame  # every job, by rising number of allowed placements
    infeasible: dict[str, str]  # by job, why it fits nowhere
    weights: dict[str, float] = field(default_factory=dict)  # of the resources that make the bottleneck

    def __repr__(self) -> str:
        tables = (self.hardware, self.load.round(2), self.options.head(5))
        shown = [table.to_string(index=False) for table in tables if len(table)]
        return "\n\n".join([self.summary, *shown, self.bottleneck])


@rare_garbage_collection()
def describe(instance: Source, *, datacenter: DatacenterSource | None = None) -> Description:
    """The hardware, the offered load by kind, the likely bottleneck and the jobs with the fewest placements.

    With `datacenter`, the jobs are described on that hardware instead of their own.
    """
    instance = load_on(instance, datacenter)
    problem = Problem(instance)
    infeasible = {instance.jobs[job].name: cause for job, cause in unplaceable_jobs(problem).items()}
    problem = placeable_part(problem)
    most = max(8, _MOST_CLASSES // max(1, len(problem.shapes)))
    classes = {
        shape: list(islice(placements_of(problem).classes(shape), most + 1))
        for shape in dict.fromkeys(lookalikes(problem))
    }
    offered = _offered_load(problem, classes)
    counts = _placement_counts(problem, classes, most, infeasible)
    classes.clear()  # the LP needs their memory
    bottleneck = f"The instance is infeasible: no placement is allowed for {len(infeasible):,} of its jobs."
    weights: dict[str, float] = {}
    if not infeasible:
        bottleneck, weights = _bottleneck(problem, offered)
    return Description(
        _summary(instance),
        _hardware(problem.topology),
        offered,
        bottleneck,
        counts,
        infeasible,
        weights,
    )


def node_traits(topology: Topology) -> list[list[str]]:
    """By node, all that sets it apart, but for its name, kind, capacity and uplink."""
    traits = [_own_traits(node) for node in topology.nodes]
    wired = hosts_of_wired_pools(topology)
    for pool, hosts in wired.items():
        traits[pool].append(f"wired to {_counted(hosts, 'host')}")
    reach: dict[tuple[str, int], list[int]] = defaultdict(list)
    for pool, hosts in wired.items():
        for host in hosts:
            reach[topology.pools[pool].kind, host].append(pool)
    for (kind, host), pools in sorted(reach.items()):
        traits[host].append(f"reaches {_counted(pools, f'wired {kind} pool')}")
    return traits


def _own_traits(node: Node) -> list[str]:
    traits = []
    if isinstance(node, Switch):
        traits = [
            node.latency is not None and f"{node.latency} ns",
            node.ports is not None and f"{node.ports} ports",
        ]
    if isinstance(node, Pool):
        traits = [
            node.speed != 1 and f"speed {node.speed}",
            node.local_memory > 0 and f"{node.local_memory} GB local at {node.local_latency} ns",
            node.latency > 0 and f"+{node.latency} ns",
            bool(node.labels) and f"labelled {', '.join(node.labels)}",
            isinstance(node.within, str) and "for nearby hosts only",
        ]
    return [trait for trait in traits if trait]


def pool_size(pool: Node, count: int = 1) -> str:
    """The capacity of `count` such pools, with its unit; empty for a switch."""
    return amount_text(pool.capacity * count, UNITS.get(pool.kind, "")) if isinstance(pool, Pool) else ""


def uplink_text(node: Node) -> str:
    """A node's uplink and its background load as text; empty if the link has no limit."""
    if node.bandwidth is None:
        return ""
    return f"{node.bandwidth} Gb/s" + (f" ({node.background} taken)" if node.background else "")


def _counted(items: Sized, noun: str, ending: str = "s") -> str:
    return f"{len(items):,} {noun}{'' if len(items) == 1 else ending}"


def _summary(instance: Instance) -> str:
    site = instance.datacenter
    hardware = f"{_counted(site.pools, 'pool')} and {_counted(site.switches, 'switch', 'es')}"
    releases = {job.release for job in instance.jobs}
    if not releases:
        return f"{instance.name}: {hardware}; no jobs"
    arrivals = (
        f"at {min(releases):,}" if len(releases) == 1 else f"from {min(releases):,} to {max(releases):,}"
    )
    jobs = _counted(instance.jobs, "job")
    if gangs := [job.workers for job in instance.jobs if job.workers > 1]:
        sizes = span_text(min(gangs), max(gangs), ",")
        jobs += f" ({_counted(gangs, 'gang')} of {sizes} workers, {sum(gangs):,} in all)"
    return f"{instance.name}: {jobs} released {arrivals}; {hardware}; a tick is {instance.tick:f} s"


def _hardware(topology: Topology) -> pd.DataFrame:
    """A row for each set of equal nodes, by type and then by falling count."""
    by_type: dict[str, dict[tuple[str, ...], list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node, traits in zip(topology.nodes, node_traits(topology), strict=True):
        looks = pool_size(node), uplink_text(node), "; ".join(traits)
        by_type[node_type(node)][looks].append(node)
    rows = [
        (what, len(group), size, pool_size(group[0], len(group)), *rest)
        for what, alike in by_type.items()
        for (size, *rest), group in sorted(alike.items(), key=lambda item: -len(item[1]))
    ]
    return pd.DataFrame(rows, columns=["node", "count", "each", "total", "uplink", "details"])


def _groups(problem: Problem) -> dict[str, list[int]]:
    """Sets of resources that jobs draw on together."""
    topology = problem.topology
    groups = {}
    for kind in in_kind_order([*topology.pools_of_kind, "memory"]):
        pools = topology.pools_of_kind.get(kind, [])
        local = [topology.local_memory(host) for host in topology.pools_of_kind.get("cpu", ())]
        groups[kind] = pools + local * (kind == "memory")
        if kind == "memory" and pools and any(problem.capacity[r] for r in local):
            groups |= {"memory, local": local, "memory, pooled": pools}
        wanted = Counter(frozenset(j.requires[kind]) for j in problem.jobs if kind in j.requires)
        for labels, _ in wanted.most_common(5):
            matching = [pool for pool in pools if labels & set(topology.pools[pool].labels)]
            groups[f"{kind} labelled {' or '.join(sorted(labels))}"] = matching
    for number, node in enumerate(topology.nodes):
        link = topology.uplink(number)
        if problem.capacity[link] < UNLIMITED:
            groups.setdefault(f"uplink of {node_type(node)}", []).append(link)
    return groups


def _offered_load(problem: Problem, classes: _Classes) -> pd.DataFrame:
    """Each job counts with the least that any of its placements takes of a group, for each of its workers."""
    groups = _groups(problem)
    groups_of: dict[int, list[str]] = defaultdict(list)
    for group, resources in groups.items():
        for resource in resources:
            groups_of[resource].append(group)

    starts = earliest_starts(problem)
    ends = earliest_ends(problem)
    topology = problem.topology
    unlike = [len({topology.orbit[p] for p in topology.pools_of_kind.get(k, ())}) for k in ("cpu", "memory")]
    has_every_pace = len(problem.shapes) * unlike[0] * max(1, unlike[1]) <= _MOST_PAIRS_TO_TIME

    @cache
    def examples(shape: Shape) -> Iterable[Footprint]:
        """The listed classes and some more placements, but only one of those that load the groups alike."""
        more = placements_of(problem).paced(shape) if has_every_pace else _compact_placements(problem, shape)
        distinct = {}
        for footprint in (*classes[shape], *more):
            pools = footprint.pools
            paths = (topology.links(pools[one], pools[other]) for one, other, _ in footprint.split.flows)
            loaded = (uses_with_traffic(problem, footprint), *paths)
            groups_met = (tuple(tuple(groups_of[resource]) for resource in part) for part in loaded)
            distinct[footprint.split, has_every_pace and footprint.pace, *groups_met] = footprint
        return distinct.values()

    def use_by_group(job: Job, example: Footprint) -> dict[str, int]:
        split = split_at(job, example.split.share)
        placed = Footprint(split, example.pools, example.pace, problem.uses(split, example.pools))
        use: dict[str, int] = defaultdict(int)
        for resource, amount in uses_with_traffic(problem, placed).items():
            for group in groups_of[resource]:
                use[group] += amount * job.workers
        return use

    jobs_of: dict[Shape, list[int]] = defaultdict(list)
    for job, shape in enumerate(problem.shape_of):
        jobs_of[shape].append(job)
    users: dict[str, list[tuple[int, int, int, int]]] = defaultdict(list)
    for shape, first in zip(problem.shapes, lookalikes(problem), strict=True):
        uses = [use_by_group(shape.job, example) for example in examples(first)]
        unavoidable = {group: min([use.get(group, 0) for use in uses]) for group in uses[0]}
        for job in jobs_of[shape]:
            shortest = ends[job] - starts[job]  # a gang can be slower than its fastest worker
            durations = [
                max(shortest, problem.duration(job, example.pace))
                for example in (examples(first) if has_every_pace else ())
            ]
            for group, amount in unavoidable.items():
                if amount:
                    area = shortest * amount
                    if has_every_pace:
                        area = min(map(mul, durations, map(itemgetter(group), uses)))
                    users[group].append((starts[job], ends[job], amount, area))
    span = max(1, max(ends, default=0) - min(starts, default=0))
    rows = []
    for group, resources in groups.items():
        capacity = sum(problem.capacity[resource] for resource in resources)
        if capacity and (users[group] or group in topology.pools_of_kind):
            peak = Timeline(user[:3] for user in users[group]).peak
            total = busy_until = 0
            for start, *_, area in sorted(users[group], reverse=True):
                total += area
                busy_until = max(busy_until, start - (-total // capacity))
            loads = peak / capacity, total / capacity / span
            rows.append((group, capacity / 1000, len(users[group]), *loads, busy_until))
    return pd.DataFrame(
        rows, columns=["resource", "capacity", "jobs", "peak_load", "mean_load", "busy_until"]
    )


def _compact_placements(problem: Problem, shape: Shape) -> Iterator[Footprint]:
    """For each share that is allowed, a placement within the smallest subtree around its first pool."""
    empty = placements_of(problem).empty
    for fit in map(empty.fit, shape.splits):
        for first in islice(fit.usable({}), 1):
            start = dict(islice(first.items(), 1))
            above = (node for pool in start.values() for node in problem.topology.lineage[pool][1:])
            near = (fit.usable(start, empty.sets.below(node) | empty.sets.root_pools) for node in above)
            yield fit.footprint(next(chain.from_iterable(near), first))


def _bottleneck(problem: Problem, offered: pd.DataFrame) -> tuple[str, dict[str, float]]:
    """Sentences on the likely bottleneck of a feasible problem, and the weights of its resources."""
    last_end = critical_path(problem)
    if not last_end:
        return "No job takes any time, so there is no bottleneck.", {}
    scarcity = scarcity_of(problem, _LP_SECONDS)
    origin = first_release(problem.instance)
    busy_time = offered.replace(_MEMORY_NAMES).set_index("resource").busy_until - origin
    # The LP rounds unequal hosts and jobs, and may be cut short, so one resource alone can prove more.
    if len(offered) and busy_time.max() > 1.01 * (scarcity.bound - origin):
        scarcity = Scarcity(origin + int(busy_time.max()), {str(busy_time.idxmax()): 1.0})
    bound, weights = scarcity
    if bound > last_end and weights:
        text = (
            f"Likely bottleneck: {scarcity.names()}. Even perfectly packed, "
            f"{'it is' if len(weights) == 1 else 'they are'} busy until {bound:,}; "
            f"with room for everything the last job would end at {last_end:,}."
        )
        # Of two resources that are equally short, the LP may price only one.
        priced = {*weights, *(name.partition(" labelled")[0] for name in weights)}
        if priced & set(_MEMORY_NAMES.values()):
            priced.add("memory")
        others = [
            name for name in busy_time.index[busy_time >= _AS_BUSY * (bound - origin)] if name not in priced
        ]
        return text + (f" About as busy: {', '.join(others)}." if others else ""), weights
    queueing = "No kind of resource is overloaded as a whole, so this instance may not tell heuristics apart"
    if (offered.peak_load > 1).any():
        fullest = offered.loc[offered.peak_load.idxmax()]
        queueing = f"Jobs also queue for {fullest.resource}, whose load peaks at {fullest.peak_load:.0%}"
    return f"Likely bottleneck: {critical_job_text(problem)}. {queueing}.", {}


def _placement_counts(
    problem: Problem, classes: _Classes, most: int, infeasible: dict[str, str]
) -> pd.DataFrame:
    topology = problem.topology

    def seen_from(chosen: Pools, pool: int) -> tuple[int, int]:
        """This is equal for the pools that a symmetry which keeps the chosen ones can exchange."""
        marked = {node for other in chosen for node in topology.lineage[other]}
        return next((node for node in topology.lineage[pool] if node in marked), NONE), topology.orbit[pool]

    @cache
    def counts(chosen: Pools, kind: str) -> Counter[tuple[int, int]]:
        reachable = placements_of(problem).reachable_pools(chosen, kind)
        return Counter(seen_from(chosen, pool) for pool in reachable)

    @cache
    def alike(chosen: Pools, pool: int) -> int:
        return counts(chosen, topology.pools[pool].kind)[seen_from(chosen, pool)]

    by_shape = {
        shape: (
            sum(prod(alike(f.pools[:at], pool) for at, pool in enumerate(f.pools)) for f in footprints),
            len(footprints) <= most,
            ", ".join(str(share) for share in sorted({f.split.share for f in footprints})),
        )
        for shape, footprints in classes.items()
    }
    firsts = lookalikes(problem)
    rows = [(name, 0, True, "") for name in infeasible]
    for job, shape in zip(problem.jobs, problem.shape_of, strict=True):
        rows.append((job.name, *by_shape[firsts[shape.number]]))
    rows.sort(key=lambda row: (not row[2], row[1]))
    return pd.DataFrame(rows, columns=["job", "placements", "all_counted", "remote_shares"])
