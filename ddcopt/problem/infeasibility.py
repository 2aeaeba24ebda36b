"""Why a job has no allowed placement, in the user's terms."""

from fractions import Fraction
from math import ceil, inf

from ddcopt.errors import did_you_mean
from ddcopt.problem.fields import show_amount, thousandths
from ddcopt.problem.gang_search import ANY_PACE, GangSearch
from ddcopt.problem.instance import Job
from ddcopt.problem.ledger import Ledger
from ddcopt.problem.lookalikes import lookalikes
from ddcopt.problem.placements import STEPS_TO_PLACE, fastest_among, placements_of
from ddcopt.problem.pool_sets import PoolSet, pool_sets
from ddcopt.problem.tables import Footprint, Problem, Shape, shared_by_methods
from ddcopt.problem.topology import NONE, UNLIMITED

_JOBS_NAMED = 10
_TICKS_PER_NS = 10**8  # a job this sensitive, and without work, is fastest where its latency is least
_CLOSE_ENOUGH = Fraction(1001, 1000)  # the link that a message names is overloaded least, within this factor


def unplaceable_jobs(problem: Problem) -> dict[int, str]:
    """By job number, a sentence for each job that has no allowed placement.

    Raises `MethodRefused` for a gang that the search can neither place nor rule out.
    """
    return {job: _sentence(problem, job) for job in _without_placement(problem)}


def why_unplaceable(problem: Problem, job: Job) -> str | None:
    """For a job that need not be among the problem's: why it has no allowed placement, if that is proven."""
    shape = Shape(NONE, job, problem.shares)
    empty = placements_of(problem).empty
    fits_nowhere = _is_ruled_out(empty, shape) if job.workers > 1 else not _any_usable(empty, shape)
    return _cause(problem, shape) if fits_nowhere else None


def explain_infeasibility(problem: Problem) -> str | None:
    """None for a feasible instance; else one line a job, for the first few."""
    jobs = _without_placement(problem)
    lines = [_sentence(problem, job) for job in jobs[:_JOBS_NAMED]]
    if len(jobs) > _JOBS_NAMED:
        lines.append(f"and {len(jobs) - _JOBS_NAMED} more jobs have no allowed placement")
    return "\n".join(lines) or None


def _sentence(problem: Problem, job: int) -> str:
    return f"job {problem.jobs[job].name} {_cause_once(problem, problem.shape_of[job])}"


def _without_placement(problem: Problem) -> list[int]:
    placements = placements_of(problem)
    alike = lookalikes(problem)
    unplaceable = set()
    last: dict[object, Footprint] = {}  # by the kinds and labels that a shape asks for
    for shape in dict.fromkeys(alike):
        if shape.job.workers > 1:
            if placements.any_gang(shape) is None:
                unplaceable.add(shape)
            continue
        asks_for = (*shape.job.demand, shape.job.requires)
        # The pools that served the last such shape mostly serve this one too, which saves a search.
        if asks_for in last:
            footprint = problem.footprint(shape.split(last[asks_for].split.share), last[asks_for].pools)
            if footprint.pace.within_limit and placements.empty.overfull(footprint.uses) is None:
                continue
        found = _any_usable(placements.empty, shape)
        if found is None:
            unplaceable.add(shape)
        else:
            last[asks_for] = found
    return [job for job, shape in enumerate(problem.shape_of) if alike[shape.number] in unplaceable]


def _any_usable(ledger: Ledger, shape: Shape) -> Footprint | None:
    return fastest_among(ledger, shape, 0, 0, lambda pace: 0)


def _is_ruled_out(ledger: Ledger, gang: Shape) -> bool:
    return GangSearch(ledger, gang, ANY_PACE).prove(STEPS_TO_PLACE) == inf


def _least_latency(ledger: Ledger, shape: Shape) -> Footprint | None:
    """The usable placement of least latency, if the shape had no latency limit."""
    unlimited = Shape(NONE, shape.job.replace(max_latency=None), shape.shares)
    return fastest_among(ledger, unlimited, 0, _TICKS_PER_NS, lambda pace: ceil(pace.latency * _TICKS_PER_NS))


def _with_wider_links(problem: Problem, factor: Fraction) -> Ledger:
    """The empty data centre with every uplink's capacity multiplied by a factor."""
    capacity = list(problem.capacity)
    for link in problem.topology.bandwidth:
        capacity[link] = min(UNLIMITED, (capacity[link] or 1) * factor.numerator // factor.denominator)
    return Ledger(problem, capacity)


def _cause(problem: Problem, shape: Shape) -> str:
    if shape.job.workers == 1:
        return _cause_for_one(problem, shape)
    if _any_usable(placements_of(problem).empty, shape):
        return f"has {shape.job.workers} workers{_cause_for_all(problem, shape)}"
    return f"has {shape.job.workers} workers, and each {_cause_for_one(problem, shape)}"


def _cause_for_all(problem: Problem, shape: Shape) -> str:
    """Why workers that fit one by one do not fit together. Limits on links are dropped to see which binds."""
    job = shape.job
    without_links = GangSearch(_with_wider_links(problem, Fraction(UNLIMITED)), shape, ANY_PACE)
    room, kind = without_links.shortage()
    if kind == "cpu":
        if job.share_hosts:
            return f"; the hosts have room for at most {room} of them"
        return f", each on a host of its own; only {room} of the hosts can take one"
    if kind is not None:
        amount = f"{job.demand[kind]} GB of memory" if kind == "memory" else f"{job.demand[kind]} {kind}"
        local = " and their local memory" * (kind == "memory")
        return f" of {amount} each; the {kind} pools that its hosts reach{local} are too small for them all"
    without_links.prove(STEPS_TO_PLACE)
    if without_links.best is None:
        return "; each fits alone, but the pools and links that its hosts reach cannot hold them all at once"
    link = max(without_links.best.uses.items(), key=lambda use: use[1] / (problem.capacity[use[0]] or 1))[0]
    load = without_links.best.uses[link]
    traffic = problem.traffic(job, [worker.pools[0] for worker in without_links.best.workers]).get(link)
    return (
        f", which overload a link in every placement that has room for them; one needs {show_amount(load)} "
        f"Gb/s{f' ({job.traffic} of it traffic)' if traffic else ''} on the "
        f"{problem.topology.resource_name(link)}, which has {show_amount(problem.capacity[link])} Gb/s free"
    )


def _cause_for_one(problem: Problem, shape: Shape) -> str:
    job = shape.job
    causes = [_lacking_pool(problem, job, kind) for kind in job.demand if kind != "memory"]
    if not any(causes) and "memory" in job.demand:
        causes = [_lacking_memory(problem, shape)]
    for cause in filter(None, causes):
        return cause
    without_links = _with_wider_links(problem, Fraction(UNLIMITED))
    near = _any_usable(without_links, shape)
    connected = _least_latency(placements_of(problem).empty, shape)
    if near and not connected:
        return _narrow_link(problem, shape, near)
    if best := connected or _least_latency(without_links, shape):
        which = "placement with enough bandwidth" if near else "placement"
        return f"needs at most {job.max_latency} ns; its best {which} has {float(best.pace.latency):.10g} ns"
    return (
        f"needs {', '.join(f'{amount} {kind}' for kind, amount in job.demand.items())}; pools that "
        "are large enough exist, but not together in one tree and within reach of one cpu pool"
    )


_cause_once = shared_by_methods(_cause)


def _narrow_link(problem: Problem, shape: Shape, footprint: Footprint) -> str:
    """Bisect for the least widening of all links that would do, and name the link that needs it."""

    def worst_link(footprint: Footprint) -> tuple[Fraction, int, int]:
        overloads = ((link, use) for link, use in footprint.uses.items() if use > problem.capacity[link])
        return max((Fraction(use, problem.capacity[link] or 1), use, link) for link, use in overloads)

    too_little = Fraction(1)
    enough, load, link = worst_link(footprint)
    while enough > too_little * _CLOSE_ENOUGH:
        factor = (too_little + enough) / 2
        if better := _any_usable(_with_wider_links(problem, factor), shape):
            enough, load, link = worst_link(better)
        else:
            too_little = factor
    return (
        f"needs {show_amount(load)} Gb/s on the {problem.topology.resource_name(link)} even in its best "
        f"placement; that link has {show_amount(problem.capacity[link])} Gb/s free"
    )


def _largest(problem: Problem, pools: PoolSet, first_resource: int = 0) -> int:
    """The largest capacity among the pools, or among their local memories if those start the resources."""
    empty = placements_of(problem).empty
    count = problem.topology.pool_count
    capacities = empty.free_array[first_resource : first_resource + count]
    return int(capacities[empty.sets.flags(pools)[:count]].max(initial=0))


def _eligible(problem: Problem, job: Job, kind: str) -> tuple[PoolSet, str]:
    """The pools of a kind that have the job's labels, and the words that say so."""
    labels = job.requires.get(kind)
    return pool_sets(problem).eligible(kind, labels), f" labelled {' or '.join(labels)}" if labels else ""


def _lacking_pool(problem: Problem, job: Job, kind: str) -> str | None:
    amount = job.demand[kind]
    kinds = problem.topology.pools_of_kind
    if kind not in kinds:
        return f"needs {amount} {kind}; the data centre has no {kind} pool" + did_you_mean(kind, kinds)
    pools, labelled = _eligible(problem, job, kind)
    if not pools:
        return f"needs {amount} {kind}; no {kind} pool is{labelled}"
    largest = _largest(problem, pools)
    if thousandths(amount) > largest:
        return f"needs {amount} {kind}; the largest {kind} pool{labelled} has {show_amount(largest)}"
    return None


def _lacking_memory(problem: Problem, shape: Shape) -> str | None:
    job = shape.job
    memory = thousandths(job.demand["memory"])
    hosts, _ = _eligible(problem, job, "cpu")
    hosts &= placements_of(problem).empty.with_capacity(thousandths(job.demand["cpu"]))
    pools, labelled = _eligible(problem, job, "memory")
    local = _largest(problem, hosts, problem.topology.local_memory(0))
    pooled = _largest(problem, pools)
    if any(split.local_memory <= local and memory - split.local_memory <= pooled for split in shape.splits):
        return None
    return (
        f"needs {job.demand['memory']} GB of memory; the largest memory pool{labelled} has "
        f"{show_amount(pooled)} GB and the largest local memory {show_amount(local)} GB, "
        f"and no remote share ({', '.join(map(str, shape.shares))}) fits it into them"
    )
