"""The jobs that the search may build on a data centre: a few round values for each field."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from functools import lru_cache
from random import Random
from string import ascii_uppercase
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import THOUSANDTH
from ddcopt.problem.instance import Instance
from ddcopt.problem.job import Job
from ddcopt.problem.limits import MAX_TIME
from ddcopt.problem.topology import Topology, in_kind_order

MOST_WORK = 10
_PARTS = 8  # demands and bandwidths are eighths of a pool or a link
_MOST_SIZES = 3  # of pools or links, whose parts become values
_ONE_DIGIT = Context(prec=1, rounding=ROUND_FLOOR)

JobCode = tuple[int, ...]  # a job, as the position of each field's value among those allowed


class JobField(NamedTuple):
    """One field of a job. The first value is the plainest, and None leaves the field out."""

    name: str
    kind: str | None
    values: Sequence[Any]


def two_racks() -> Datacenter:
    """The default data centre: the smallest on which every built-in policy has a choice of its own."""
    switches = [Switch(name="core", latency=300)]
    pools = []
    for rack in ("r0", "r1"):
        switches.append(Switch(name=rack, parent="core", level="rack", latency=100, bandwidth=80))
        pools += [Pool(name=f"{rack}-cpu{number}", kind="cpu", capacity=8, parent=rack) for number in (0, 1)]
        pools.append(Pool(name=f"{rack}-mem", kind="memory", capacity=16, parent=rack))
    return Datacenter(switches=switches, pools=pools, remote_shares=[1])


class JobSpace:
    """The jobs that can be made of the allowed values of each field. A `JobCode` names one of them."""

    def __init__(self, datacenter: Datacenter) -> None:
        self.datacenter = datacenter
        self.fields = [JobField("work", None, range(1, MOST_WORK + 1)), *_fields(datacenter)]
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
            if field in ("demand", "bandwidth", "requires"):
                given[field][kind] = values[position]
            else:
                given[field] = values[position]
        return Job(name=name, **given)


def with_value(code: JobCode, field_number: int, position: int) -> JobCode:
    """A job's code with another value in one field."""
    return (*code[:field_number], position, *code[field_number + 1 :])


def _fields(datacenter: Datacenter) -> list[JobField]:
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
    fields = [JobField("demand", kind, [None] * (kind != "cpu") + _parts(sizes[kind])) for kind in kinds]
    nodes = (*datacenter.switches, *datacenter.pools)
    if "cpu" in kinds:
        rates = _parts(node.bandwidth - node.background for node in nodes if node.bandwidth)
        fields += [JobField("bandwidth", kind, [None, *rates]) for kind in kinds[1:]]
    for kind in kinds:
        labels = sorted({label for pool in datacenter.pools if pool.kind == kind for label in pool.labels})
        fields.append(JobField("requires", kind, [None, *((label,) for label in labels)]))
    latencies = _latencies(datacenter) if "memory" in kinds else []
    if len(latencies) > 1:
        step = _ONE_DIGIT.divide(Decimal(MOST_WORK) / 3, max(latencies[-1], Decimal(1)))
        fields.append(JobField("sensitivity", "memory", [None, step, 2 * step, 3 * step]))
        fields.append(JobField("max_latency", "memory", [None, *latencies[-2::-1]]))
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
