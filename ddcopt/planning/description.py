"""`describe`: an instance's hardware, its load, its likely bottleneck and its least flexible jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, reduce
from itertools import accumulate, islice
from math import prod
from operator import and_
from random import Random
from typing import Any

import pandas as pd

from ddcopt.bounds.critical_path import earliest_starts
from ddcopt.catalog import Source
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.objectives.makespan import first_release
from ddcopt.planning.scarcity import Scarcity, node_type, scarcity_of
from ddcopt.problem.datacenter import Node, Pool, Switch
from ddcopt.problem.infeasibility import unplaceable_jobs
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import Pools, placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape
from ddcopt.problem.topology import NONE, UNLIMITED, in_kind_order

_CLASSES_WALKED = 60_000  # over all shapes
_MOST_PAIRS_TO_TIME = 200_000  # of a host and a memory pool that differ from the others, over all shapes
_AS_BUSY = 0.98  # of the area LP's bound, counted from the first release
_MEMORY_NAMES = {"memory, local": "local memory", "memory, pooled": "pooled memory"}
_LOAD_COLUMNS = ["resource", "capacity", "jobs", "peak_load", "mean_load", "busy_until"]


@dataclass(frozen=True, eq=False)
class Description:
    """What `describe` finds, without solving. docs/sizing.md explains the columns."""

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


def describe(instance: Source, *, datacenter: DatacenterSource | None = None) -> Description:
    """The hardware, the offered load by kind, the likely bottleneck and the jobs with the fewest options.

    With `datacenter`, the jobs are described on that hardware instead of their own.
    """
    instance = load_on(instance, datacenter)
    problem = Problem(instance)
    infeasible = {instance.jobs[job].name: cause for job, cause in unplaceable_jobs(problem).items()}
    if infeasible:
        placeable = [
            job.replace(after=[name for name in job.after if name not in infeasible]) if job.after else job
            for job in instance.jobs
            if job.name not in infeasible
        ]
        problem = Problem(instance.replace(jobs=placeable))
    most = max(8, _CLASSES_WALKED // max(1, len(problem.shapes)))
    classes = [list(islice(placements_of(problem).classes(shape), most + 1)) for shape in problem.shapes]
    starts = earliest_starts(problem)
    ends = [
        start + least for start, least in zip(starts, placements_of(problem).least_durations, strict=True)
    ]
    offered = _offered_load(problem, classes, starts, ends)
    scarcity = _limiting_resources(problem, offered, max(ends, default=0)) if not infeasible else None
    site = instance.datacenter
    return Description(
        _summary(instance),
        _hardware((*site.pools, *site.switches)),
        offered,
        _bottleneck(problem, offered, ends, scarcity, len(infeasible)),
        _options(problem, classes, most, infeasible),
        infeasible,
        {} if scarcity is None else scarcity.weights,
    )


def _summary(instance: Instance) -> str:
    def counted(items: Sized, one: str, several: str) -> str:
        return f"{len(items):,} {one if len(items) == 1 else several}"

    site = instance.datacenter
    hardware = f"{counted(site.pools, 'pool', 'pools')} and {counted(site.switches, 'switch', 'switches')}"
    if not instance.jobs:
        return f"{instance.name}: {hardware}; no jobs"
    first, last = (extreme(job.release for job in instance.jobs) for extreme in (min, max))
    arrivals = f"at {first:,}" if first == last else f"from {first:,} to {last:,}"
    jobs = counted(instance.jobs, "job", "jobs")
    return f"{instance.name}: {jobs} released {arrivals}; {hardware}; a tick is {instance.tick:f} s"


def node_traits(node: Node) -> list[str]:
    """All that sets a node apart, but for its name, kind, capacity and uplink."""
    if isinstance(node, Switch):
        stated = {
            f"{node.latency} ns": node.latency is not None,
            f"{node.ports} ports": node.ports is not None,
        }
    else:
        assert isinstance(node, Pool)
        stated = {
            f"speed {node.speed}": node.speed != 1,
            f"{node.local_memory} GB local at {node.local_latency} ns": node.local_memory > 0,
            f"+{node.latency} ns": node.latency > 0,
            f"labelled {', '.join(node.labels)}": bool(node.labels),
            "for nearby hosts only": node.within is not None,
        }
    return [trait for trait, holds in stated.items() if holds]


def pool_size(pool: Pool, count: int = 1) -> str:
    """The capacity of `count` such pools, with its unit."""
    unit = {"cpu": " cores", "memory": " GB", "storage": " GB"}.get(pool.kind, "")
    return f"{Decimal(pool.capacity * count).normalize():,f}{unit}"


def uplink_text(node: Node) -> str:
    """A node's uplink and its background load as text; empty if the link has no limit."""
    if node.bandwidth is None:
        return ""
    return f"{node.bandwidth} Gb/s" + (f" ({node.background} taken)" if node.background else "")


def _hardware(nodes: Iterable[Node]) -> pd.DataFrame:
    alike: dict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node in nodes:
        size = pool_size(node) if isinstance(node, Pool) else ""
        alike[node_type(node), size, uplink_text(node), "; ".join(node_traits(node))].append(node)
    rows: list[tuple[Any, ...]] = []
    for (what, size, *rest), group in alike.items():
        total = pool_size(group[0], len(group)) if isinstance(group[0], Pool) else ""
        rows.append((what, len(group), size, total, *rest))
    place = {what: at for at, what in enumerate(dict.fromkeys(row[0] for row in rows))}
    rows.sort(key=lambda row: (place[row[0]], -row[1]))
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


def _offered_load(
    problem: Problem, classes: list[list[Footprint]], starts: list[int], ends: list[int]
) -> pd.DataFrame:
    """Each job counts with the least that any of its placements takes of a group."""
    groups = _groups(problem)
    groups_of: dict[int, list[str]] = defaultdict(list)
    for group, resources in groups.items():
        for resource in resources:
            groups_of[resource].append(group)

    placements = placements_of(problem)
    topology = problem.topology
    unlike = [len({topology.orbit[p] for p in topology.pools_of_kind.get(k, ())}) for k in ("cpu", "memory")]
    has_every_pace = len(problem.shapes) * unlike[0] * max(1, unlike[1]) <= _MOST_PAIRS_TO_TIME

    def examples(shape: Shape) -> Iterable[Footprint]:
        if has_every_pace:
            return placements.paced(shape)
        return filter(None, (placements.sample(split, Random(0)) for split in shape.splits))

    @cache
    def least_by_pace(shape: Shape) -> dict[Pace, Counter[str]]:
        least: dict[Pace, Counter[str]] = {}
        for footprint in (*classes[shape.number], *examples(shape)):
            use: Counter[str] = Counter()
            for resource, amount in footprint.uses.items():
                for group in groups_of[resource]:
                    use[group] += amount
            least[footprint.pace] = least.get(footprint.pace, use) & use
        return least

    @cache
    def unavoidable(shape: Shape) -> list[tuple[str, int]]:
        uses = list(least_by_pace(shape).values())
        return list(reduce(and_, uses).items())  # `&` of counters keeps the least of each

    users: dict[str, list[tuple[int, int, int, int]]] = defaultdict(list)
    for job, shape in enumerate(problem.shape_of):
        timed = [(problem.duration(job, pace), use) for pace, use in least_by_pace(shape).items()]
        for group, amount in unavoidable(shape):
            if has_every_pace:
                area = min(duration * use[group] for duration, use in timed)
            else:
                area = (ends[job] - starts[job]) * amount
            users[group].append((starts[job], ends[job], amount, area))
    span = max(1, max(ends, default=0) - min(starts, default=0))
    rows = []
    for group, resources in groups.items():
        capacity = sum(problem.capacity[resource] for resource in resources)
        if capacity and (users[group] or group in problem.topology.pools_of_kind):
            rows.append(_load_row(group, capacity, users[group], span))
    return pd.DataFrame(rows, columns=_LOAD_COLUMNS)


def _load_row(
    group: str, capacity: int, users: list[tuple[int, int, int, int]], span: int
) -> tuple[Any, ...]:
    events = sorted(e for start, end, use, _ in users if end > start for e in ((start, use), (end, -use)))
    peak = max(accumulate(change for _, change in events), default=0)
    area = busy_until = 0
    for start, _, _, job_area in sorted(users, reverse=True):
        area += job_area
        busy_until = max(busy_until, start - (-area // capacity))
    return group, capacity / 1000, len(users), peak / capacity, area / capacity / span, busy_until


def _limiting_resources(problem: Problem, offered: pd.DataFrame, last_end: int) -> Scarcity | None:
    """The resources that keep the jobs from ending by `last_end`, if any are known to."""
    found = scarcity_of(problem)
    origin = first_release(problem.instance)
    # The LP rounds unequal hosts and jobs, and may be cut short, so one resource alone can prove more.
    if len(offered) and offered.busy_until.max() - origin > 1.01 * (found.bound - origin):
        busiest = offered.loc[offered.busy_until.idxmax()]
        name = _MEMORY_NAMES.get(busiest.resource, busiest.resource)
        found = Scarcity(int(busiest.busy_until), {name: 1.0})
    return found if found.bound > last_end and found.weights else None


def _bottleneck(
    problem: Problem, offered: pd.DataFrame, ends: list[int], scarcity: Scarcity | None, unplaceable: int
) -> str:
    if unplaceable:
        return f"The instance is infeasible: no placement is allowed for {unplaceable:,} of its jobs."
    if not any(ends):
        return "No job takes any time, so there is no bottleneck."
    last = max(range(len(ends)), key=ends.__getitem__)
    name = problem.jobs[last].name
    cause = "its release and run time"
    if problem.predecessors[last]:
        cause = "the chain of jobs before it"
    chain = f"job {name} cannot end before {ends[last]:,}, because of {cause}"
    if scarcity is not None:
        subject = "it is" if len(scarcity.weights) == 1 else "they are"
        return (
            f"Likely bottleneck: {scarcity.names()}. Even perfectly packed, {subject} busy until "
            f"{scarcity.bound:,}; with room for everything the last job would end at {ends[last]:,}."
        ) + _just_as_busy(offered, scarcity, first_release(problem.instance))
    if (offered.peak_load > 1).any():
        fullest = offered.loc[offered.peak_load.idxmax()]
        return (
            f"Likely bottleneck: {chain}. Jobs also queue for {fullest.resource}, "
            f"whose load peaks at {fullest.peak_load:.0%}."
        )
    return (
        f"Likely bottleneck: {chain}. No kind of resource is overloaded as a whole, "
        "so this instance may not tell heuristics apart."
    )


def _just_as_busy(offered: pd.DataFrame, scarcity: Scarcity, origin: int) -> str:
    """Of two resources that are equally short, the LP may price only one."""
    busy = offered.resource[offered.busy_until - origin >= _AS_BUSY * (scarcity.bound - origin)]
    priced = {*scarcity.weights, *(name.partition(" labelled")[0] for name in scarcity.weights)}
    if priced & set(_MEMORY_NAMES.values()):
        priced.add("memory")
    others = [_MEMORY_NAMES.get(name, name) for name in busy if _MEMORY_NAMES.get(name, name) not in priced]
    return f" About as busy: {', '.join(others)}." if others else ""


def _options(
    problem: Problem, classes: list[list[Footprint]], most: int, infeasible: dict[str, str]
) -> pd.DataFrame:
    topology = problem.topology

    @cache
    def alike(chosen: Pools, pool: int) -> int:
        """How many pools a symmetry that keeps the chosen ones can put in this one's place."""
        marked = {node for other in chosen for node in topology.lineage[other]}

        def seen_as(other: int) -> tuple[int, int]:
            return next((n for n in topology.lineage[other] if n in marked), NONE), topology.orbit[other]

        reachable = placements_of(problem).reachable_pools(chosen, topology.pools[pool].kind)
        return list(map(seen_as, reachable)).count(seen_as(pool))

    by_shape = [
        (
            sum(prod(alike(f.pools[:at], pool) for at, pool in enumerate(f.pools)) for f in footprints),
            len(footprints) <= most,
            ", ".join(str(share) for share in sorted({f.split.share for f in footprints})),
        )
        for footprints in classes
    ]
    rows = [(name, 0, True, "") for name in infeasible]
    rows += [(job.name, *by_shape[s.number]) for job, s in zip(problem.jobs, problem.shape_of, strict=True)]
    rows.sort(key=lambda row: (not row[2], row[1]))
    return pd.DataFrame(rows, columns=["job", "placements", "all_counted", "remote_shares"])
