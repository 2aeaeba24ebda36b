"""The search for a worst case: a Metropolis walk over lists of jobs, each with the hints that pack it.

Packing gives a quick, good schedule. The optimum is no longer, so a ratio against it is never overstated.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from functools import lru_cache
from itertools import cycle, islice
from math import log
from random import Random
from string import ascii_uppercase
from typing import Any, NamedTuple

from ddcopt.errors import InputError, PolicyError
from ddcopt.heuristics.lookup import Policy
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.gangs import every_gang, sample_gang
from ddcopt.problem.instance import Instance, Job
from ddcopt.problem.limits import MAX_TIME
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Pace, Problem, Shape, Split, makespan_of
from ddcopt.problem.topology import UNLIMITED, Topology, in_kind_order
from ddcopt.simulation.loop import EventLoop

JobCode = tuple[int, ...]  # a job, as the position of each field's value among those allowed
Loads = tuple[tuple[int, int], ...]  # (resource, amount)
Modes = list[tuple[int, list[Loads]]]  # a job's placements by duration, the shortest first

_MOST_WORK = 10  # ticks
_PARTS = 8  # demands and bandwidths are eighths of a pool or a link
_MOST_SIZES = 3  # of pools or links, whose parts become values
_ONE_DIGIT = Context(prec=1, rounding=ROUND_FLOOR)

_MOST_PLACEMENTS = 40  # that packing tries for a job
_MOST_SHAPES = 5000  # in the cache of placements

# A move changes a field of a job, moves a job, copies one or draws a new one. These are cumulative chances.
_CHANGE_BELOW = 0.65
_MOVE_BELOW = 0.8
_COPY_BELOW = 0.92
_LAST_MOVE_CHANCE = 0.65  # that a neighbour gets no further move
_FRESH_MOVES = 2000  # in a round that starts afresh
_POLISHING_MOVES = 1000  # in the other rounds; counted and not timed, so that a seed repeats
_TEMPERATURE = 0.025  # as a fraction of the ratio
_SHORT_WORK = 3  # the most work of a job in a round that starts afresh
_REPACKINGS = 3  # further packings of each candidate, each with one new hint


class PolicyFailed(PolicyError):
    """A policy's fault, with the generated `instance` that the user needs in order to mend it."""

    instance: Instance


class PackingHint(NamedTuple):
    """How a job is packed: jobs go by rising `priority`, and `pick` chooses among equal placements."""

    priority: float
    pick: float


HintedJob = tuple[JobCode, PackingHint]


class Candidate(NamedTuple):
    """A list of jobs with their packing hints, and the policy's makespan over the reference's."""

    jobs: Sequence[HintedJob]
    ratio: float  # against the optimum, the true ratio is at least this

    @property
    def codes(self) -> list[JobCode]:
        return [code for code, _ in self.jobs]


class JobSpace:
    """The jobs that can be made of the allowed values of each field. A `JobCode` names one of them."""

    def __init__(self, datacenter: Datacenter, gang_size: int = 1) -> None:
        self.datacenter = datacenter
        self.fields = [_JobField("work", None, range(1, _MOST_WORK + 1)), *_fields(datacenter, gang_size)]
        self.job = lru_cache(maxsize=2**14)(self._job)

    def instance(self, codes: Iterable[JobCode]) -> Instance:
        """These jobs on the data centre, named A, B, C and so on."""
        jobs = [self.job(code, name) for code, name in zip(codes, ascii_uppercase, strict=False)]
        return Instance(datacenter=self.datacenter, jobs=jobs)

    def plainest(self) -> JobCode:
        """The job that asks for as little as possible."""
        return (0,) * len(self.fields)

    def draw(self, rng: Random) -> JobCode:
        """A job drawn uniformly."""
        return tuple(rng.randrange(len(field.values)) for field in self.fields)

    def _job(self, code: JobCode, name: str) -> Job:
        given: dict[str, Any] = {"demand": {}, "bandwidth": {}, "requires": {}}
        for (field, kind, values), position in zip(self.fields, code, strict=True):
            # Demands come first. Any other field means nothing without the demand that it is about.
            if values[position] is None or (kind and field != "demand" and kind not in given["demand"]):
                continue
            if field in ("traffic", "cross_rack_slowdown") and "workers" not in given:
                continue
            if field in ("demand", "bandwidth", "requires"):
                given[field][kind] = values[position]
            else:
                given[field] = values[position]
        return Job(name=name, **given)


@dataclass
class WorstCaseSearch:
    """A random walk towards jobs on which `policy` does badly against the optimum, or against `rival`.

    Once `should_stop` says so, no candidate is rated any more.
    """

    space: JobSpace
    policy: Policy
    rival: Policy | None
    seed: int
    should_stop: Callable[[], bool]

    def __post_init__(self) -> None:
        self.rng = Random(self.seed)
        self._placements = PlacementCache()
        self._topology = Topology(self.space.datacenter)
        self._run = lru_cache(maxsize=64)(self._run_policy)

    def first(self, count: int) -> Candidate:
        """Jobs that ask for as little as possible, not yet rated."""
        return Candidate([(self.space.plainest(), random_hint(self.rng)) for _ in range(count)], 0)

    def candidates(self, fresh: Candidate) -> Iterator[Candidate]:
        """The current candidate after each move, without end.

        Rounds take turns: one starts afresh with short jobs, where a tick gained moves the ratio far, and
        the next lets the best candidate so far have jobs of any length.
        """
        best = fresh
        for afresh in cycle((True, False)):
            current, most_work = (fresh, _SHORT_WORK) if afresh else (best, _MOST_WORK)
            for _ in range(_FRESH_MOVES if afresh else _POLISHING_MOVES):
                needed = current.ratio * (1 + _TEMPERATURE * log(1 - self.rng.random()))
                current = self.rate(self._neighbour(current.jobs, most_work), needed) or current
                if current.ratio > best.ratio:
                    best = current
                yield current

    def rate(self, jobs: Sequence[HintedJob], needed: float = 0) -> Candidate | None:
        """None if the jobs are infeasible, or their ratio is not shown to reach `needed`."""
        codes = tuple(code for code, _ in jobs)
        if (run := self._run(codes)) is None:
            return None
        problem, modes, makespan = run
        least = max(by_duration[0][0] for by_duration in modes)  # no schedule beats its longest job
        if makespan < needed * least:
            return None
        hints = [hint for _, hint in jobs]
        if self.rival is not None:
            reference = self._makespan(problem, self.rival)
        else:
            reference = pack(problem.capacity, modes, hints)
            for _ in range(_REPACKINGS if reference > least else 0):
                other = hints.copy()
                other[self.rng.randrange(len(other))] = random_hint(self.rng)
                if (length := pack(problem.capacity, modes, other)) <= reference:
                    reference = length
                    hints = other
        if reference is None or makespan < needed * reference:
            return None
        return Candidate(list(zip(codes, hints, strict=True)), makespan / reference)

    def _run_policy(self, codes: tuple[JobCode, ...]) -> tuple[Problem, list[Modes], int] | None:
        problem = Problem(self.space.instance(codes))
        problem.topology = self._topology  # an equal one, whose paths are already worked out
        modes = [self._placements.modes(problem, job) for job in range(len(codes))]
        makespan = self._makespan(problem, self.policy) if all(modes) else None
        return None if makespan is None else (problem, modes, makespan)

    def _makespan(self, problem: Problem, policy: Policy) -> int | None:
        with naming_the_instance(problem.instance):
            loop = EventLoop(problem, policy, ask_about_all=True)
            return makespan_of(loop.schedule()) if loop.run(self.should_stop) else None

    def _neighbour(self, jobs: Sequence[HintedJob], most_work: int) -> list[HintedJob]:
        rng = self.rng
        changed = list(jobs)
        while True:
            job = rng.randrange(len(changed))
            other = rng.randrange(len(changed))
            move = rng.random()
            code, hint = changed[job]
            if move < _CHANGE_BELOW:
                changed[job] = (self._change_a_field(code), hint)
            elif move < _MOVE_BELOW:
                changed.insert(other, changed.pop(job))
            elif move < _COPY_BELOW:  # bad cases repeat a pattern
                changed[job] = (changed[other][0], PackingHint(changed[other][1].priority, rng.random()))
            else:
                changed[job] = (self.space.draw(rng), random_hint(rng))
            if rng.random() < _LAST_MOVE_CHANCE:
                return [(with_value(code, 0, min(code[0], most_work - 1)), hint) for code, hint in changed]

    def _change_a_field(self, code: JobCode) -> JobCode:
        rng = self.rng
        field_number = rng.randrange(len(code))
        last = len(self.space.fields[field_number].values) - 1
        position = rng.choice((0, last, code[field_number] - 1, code[field_number] + 1, rng.randint(0, last)))
        return with_value(code, field_number, min(last, max(0, position)))


class PlacementCache:
    """The placements of the shapes met so far, which hold for every problem on one data centre."""

    def __init__(self) -> None:
        self._known: dict[Hashable, dict[Pace, list[Loads]]] = {}

    def modes(self, problem: Problem, number: int) -> Modes:
        """The modes of one job. There are none if it has no allowed placement."""
        job = problem.jobs[number]
        gang = (job.workers, job.traffic, job.cross_rack_slowdown)
        key = (job.demand, job.bandwidth, job.requires, job.max_latency, gang)
        if key not in self._known:
            if len(self._known) == _MOST_SHAPES:
                self._known.clear()
            by_pace = self._known[key] = {}
            for footprint in _placements(problem, problem.shape_of[number]):
                loads = tuple(use for use in footprint.uses.items() if problem.capacity[use[0]] < UNLIMITED)
                by_pace.setdefault(footprint.pace, []).append(loads)
        by_duration: dict[int, list[Loads]] = {}
        for pace, placements in self._known[key].items():
            by_duration.setdefault(problem.duration(number, pace), []).extend(placements)
        return sorted(by_duration.items())


def pack(capacity: Sequence[int], modes: Sequence[Modes], hints: Sequence[PackingHint]) -> int:
    """The makespan when each job in turn ends as early as it can, and none starts before the last did."""
    free = list(capacity)
    now = 0
    makespan = 0
    running: list[tuple[int, Loads]] = []
    for job in sorted(range(len(hints)), key=hints.__getitem__):
        now, end, loads = _earliest_end(modes[job], hints[job].pick, free.copy(), running, now)
        while running and running[0][0] <= now:
            _give_back(free, running.pop(0)[1])
        for resource, amount in loads:
            free[resource] -= amount
        running = sorted([*running, (end, loads)])
        makespan = max(makespan, end)
    return makespan


def random_hint(rng: Random) -> PackingHint:
    """A hint drawn uniformly."""
    return PackingHint(rng.random(), rng.random())


def two_racks() -> Datacenter:
    """The default data centre: the smallest on which every built-in policy has a choice of its own."""
    switches = [Switch(name="core", latency=300)]
    pools = []
    for rack in ("r0", "r1"):
        switches.append(Switch(name=rack, parent="core", level="rack", latency=100, bandwidth=80))
        pools += [Pool(name=f"{rack}-cpu{number}", kind="cpu", capacity=8, parent=rack) for number in (0, 1)]
        pools.append(Pool(name=f"{rack}-mem", kind="memory", capacity=16, parent=rack))
    return Datacenter(switches=switches, pools=pools, remote_shares=[1])


def with_value(code: JobCode, field_number: int, position: int) -> JobCode:
    """A job's code with another value in one field."""
    return (*code[:field_number], position, *code[field_number + 1 :])


@contextmanager
def naming_the_instance(instance: Instance) -> Iterator[None]:
    """Turn a `PolicyError` within the block into a `PolicyFailed` that carries the instance."""
    try:
        yield
    except PolicyError as error:
        failed = PolicyFailed(str(error))
        failed.instance = instance
        raise failed from error.__cause__


class _JobField(NamedTuple):
    """One field of a job. The first value is the plainest, and None leaves the field out."""

    name: str
    kind: str | None
    values: Sequence[Any]


def _fields(datacenter: Datacenter, gang_size: int) -> list[_JobField]:
    sizes: dict[str, set[Decimal]] = {}
    for pool in datacenter.pools:
        for kind, amount in ((pool.kind, pool.capacity), ("memory", pool.local_memory)):
            if amount:
                sizes.setdefault(kind, set()).add(amount)
    if "cpu" not in sizes:
        sizes.pop("memory", None)
    if not sizes:
        raise InputError("the data centre has no pool that a job could use")
    kinds = in_kind_order(sizes)
    fields = [_JobField("demand", kind, [None] * (kind != "cpu") + _parts(sizes[kind])) for kind in kinds]
    nodes = (*datacenter.switches, *datacenter.pools)
    if "cpu" in kinds:
        rates = _parts(node.bandwidth - node.background for node in nodes if node.bandwidth)
        fields += [_JobField("bandwidth", kind, [None, *rates]) for kind in kinds[1:]]
        if gang_size > 1:
            fields.append(_JobField("workers", "cpu", [None, *range(2, gang_size + 1)]))
            fields.append(_JobField("traffic", "cpu", [None, *rates]))
            fields.append(_JobField("cross_rack_slowdown", "cpu", [None, Decimal("0.5"), 1]))
    for kind in kinds:
        labels = sorted({label for pool in datacenter.pools if pool.kind == kind for label in pool.labels})
        fields.append(_JobField("requires", kind, [None, *((label,) for label in labels)]))
    latencies = _latencies(datacenter) if "memory" in kinds else []
    if len(latencies) > 1:
        step = _ONE_DIGIT.divide(Decimal(_MOST_WORK) / 3, max(latencies[-1], Decimal(1)))
        fields.append(_JobField("sensitivity", "memory", [None, step, 2 * step, 3 * step]))
        fields.append(_JobField("max_latency", "memory", [None, *latencies[-2::-1]]))
    return [field for field in fields if len(field.values) > 1 or field.name == "demand"]


def _parts(sizes: Iterable[Decimal]) -> list[Decimal]:
    """The eighths of the smallest, the middle and the largest size."""
    distinct = sorted(set(sizes))
    if len(distinct) > _MOST_SIZES:
        distinct = [distinct[0], distinct[len(distinct) // 2], distinct[-1]]
    parts = (size * count / _PARTS for size in distinct for count in range(1, _PARTS + 1))
    return sorted({part.quantize(THOUSANDTH, ROUND_FLOOR) for part in parts} - {0})


def _latencies(datacenter: Datacenter) -> list[Decimal]:
    """To local memory, and to each memory pool by way of each switch above it."""
    topology = Topology(datacenter)
    found = {pool.local_latency for pool in datacenter.pools if pool.local_memory}
    with_cpu = {node for pool in topology.pools_of_kind["cpu"] for node in topology.lineage[pool]}
    for pool in topology.pools_of_kind.get("memory", ()):
        for switch in with_cpu.intersection(topology.lineage[pool]):
            trip = topology.round_trip[switch]
            found.add(Decimal(trip.numerator) / trip.denominator + topology.pools[pool].latency)
    return sorted(latency for latency in found if latency <= MAX_TIME)


def _earliest_end(
    modes: Modes, pick: float, free: list[int], running: list[tuple[int, Loads]], now: int
) -> tuple[int, int, Loads]:
    best: tuple[int, int, Loads] = (now, UNLIMITED, ())
    for start, ended in ((now, ()), *running):
        if start + modes[0][0] >= best[1]:
            break
        _give_back(free, ended)
        for duration, placements in modes:
            if start + duration >= best[1]:
                break
            if (loads := _first_that_fits(placements, pick, free)) is not None:
                best = (start, start + duration, loads)
    return best


def _first_that_fits(placements: list[Loads], pick: float, free: list[int]) -> Loads | None:
    first = int(pick * len(placements))
    for loads in placements[first:] + placements[:first]:
        for resource, amount in loads:
            if amount > free[resource]:
                break
        else:
            return loads
    return None


def _give_back(free: list[int], loads: Loads) -> None:
    for resource, amount in loads:
        free[resource] += amount


def _placements(problem: Problem, shape: Shape) -> list[Footprint]:
    """All of them if they are few; else one of each pace, and others spread over the data centre."""
    placements = placements_of(problem)
    rng = Random(0)
    if shape.job.workers > 1:
        samples = (sample_gang(placements.empty, shape, rng) for _ in range(_MOST_PLACEMENTS))
        gangs = every_gang(problem, shape, _MOST_PLACEMENTS)
        return list(filter(None, samples)) if gangs is None else gangs
    paced = placements.paced(shape)
    every = list(islice(placements.every(shape), _MOST_PLACEMENTS + 1)) if paced else []
    if len(every) <= _MOST_PLACEMENTS:
        return every
    splits = list(dict.fromkeys(footprint.split for footprint in paced))
    drawn = (_near_one_another(problem, splits[n % len(splits)], rng) for n in range(_MOST_PLACEMENTS))
    return [*paced, *(footprint for found in drawn for footprint in found)]


def _near_one_another(problem: Problem, split: Split, rng: Random) -> Iterator[Footprint]:
    """A random first pool with the nearest pools of the other kinds, if that is allowed."""
    placements = placements_of(problem)
    topology = problem.topology
    pools: tuple[int, ...] = ()
    for kind in split.kinds:
        if not (candidates := placements.reachable_pools(pools, kind)):
            return
        for above in topology.lineage[pools[0]] if pools else ():
            if below := [pool for pool in candidates if above in topology.lineage[pool]]:
                candidates = below
                break
        pools += (rng.choice(candidates),)
        if not placements.fits_empty(split, pools):
            return
    footprint = problem.footprint(split, pools)
    if footprint.pace.within_limit:
        yield footprint
