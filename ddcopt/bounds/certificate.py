"""A bound's proof as JSON, and its verification in integers.

docs/checking.md has the format for the makespan, and models/objectives.md that for a sum over the jobs.
"""

import base64
import zlib
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, StrictInt, ValidationError

from ddcopt.bounds.critical_path import critical_path
from ddcopt.bounds.fluid import area_bound, fluid_bound
from ddcopt.bounds.prices import (
    MAX_CELLS,
    UPLINK,
    Block,
    Moments,
    Prices,
    grid_cells,
    resource_at,
    resource_groups,
)
from ddcopt.bounds.time_prices import LARGEST, SHARE_BITS, Items, JobModes, Presence, Supplies, TimePrices
from ddcopt.objectives.question import LEAST_MAKESPAN, Certificate, Question
from ddcopt.problem.classes import class_table
from ddcopt.problem.clock import Clock, on_clock, time_unit
from ddcopt.problem.rounding import Rounding, rounded_problem
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import UNLIMITED, Topology

_MOST_CELLS = 50_000_000  # so that a certificate cannot ask for all the memory
AREA = "area"
FLUID = "fluid model"
PRESENCE = "presence prices"
_MOST_PRESENCE_PRICES = 20_000_000  # likewise
_PARTS = ("pool", "local_memory", "uplink")
PartName = Literal["pool", "local_memory", "uplink"]
Whole = Annotated[StrictInt, Field(ge=0, lt=2**62)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Resource(_Entry):
    node: str
    part: PartName
    price: Whole


class _Block(_Entry):
    node: str
    parts: Annotated[list[PartName], Field(min_length=1)]
    units: list[Annotated[Whole, Field(ge=1)]]
    items: list[list[Whole]]  # an amount for each part, then the price


class _PriceList(_Entry):
    merged: bool = False
    resources: list[_Resource] = []
    blocks: list[_Block] = []


class _Rounding(_Entry):
    nodes: Whole | None = None
    jobs: Whole | None = None

    def relaxation_of(self, problem: Problem) -> Problem:
        return rounded_problem(problem, Rounding(self.nodes, self.jobs), relax=True)


class _Flaw(Exception):
    """Why a certificate proves nothing."""


class _MakespanCertificate(_Entry):
    kind: Literal["critical path", "area", "area LP", "pattern LP", "moment LP"]
    bound: Whole
    origin: Whole = 0
    unit: Annotated[Whole, Field(ge=1)] = 1
    rounding: _Rounding = _Rounding()
    since: Whole = 0
    moments: Whole = 0
    prices: list[_PriceList] = []

    def proven(self, problem: Problem, question: Question) -> int:
        if self.kind == "critical path":
            return critical_path(problem)
        if self.kind == AREA:
            return area_bound(problem)
        clock = Clock(self.origin, self.unit)
        problem = on_clock(problem, Clock(self.origin))
        if not problem.jobs and self.origin:
            raise _Flaw(f"no job is released at the origin {self.origin} or later")
        if self.unit > 1 and time_unit(problem) % self.unit:
            raise _Flaw(f"not every release and duration is a multiple of the unit {self.unit}")
        problem = on_clock(problem, Clock(0, self.unit))
        problem = self.rounding.relaxation_of(problem)
        price_lists = [_read(problem, listed) for listed in self.prices]
        if self.kind != "moment LP":
            return clock.to_instance(max((prices.bound(self.since) for prices in price_lists), default=0))
        moments = Moments((self.bound - 1 - clock.origin) // clock.unit, self.moments, self.since)
        if moments.horizon <= moments.since or not any(prices.refutes(moments) for prices in price_lists):
            raise _Flaw(
                f"it claims the bound {self.bound}, but at its prices the long jobs fit at the moments"
            )
        return clock.to_instance(moments.horizon + 1)


class _Knapsack(_Entry):
    node: str
    part: PartName
    unit: Annotated[Whole, Field(ge=1)]


class _Presence(_Entry):
    knapsacks: Annotated[list[_Knapsack], Field(min_length=1)]
    windows: list[tuple[Whole, Whole]]  # by job
    shift: Annotated[Whole, Field(le=60)]
    prices: Base64Bytes  # little-endian 32-bit numbers, compressed by zlib

    def packed(self, problem: Problem) -> list[int]:
        if not class_table(problem).complete:
            raise _Flaw("this instance has too many classes of placement for prices on presence")
        first_twin = problem.topology.resource_class
        packed = [first_twin[_resource(problem.topology, each.node, each.part)] for each in self.knapsacks]
        if len(set(packed)) < len(packed):
            raise _Flaw("two knapsacks are for the same nodes")
        return packed

    def read(self, modes: JobModes, periods: int) -> Presence:
        windows = np.array(self.windows, np.int64).reshape(-1, 2)
        if len(windows) != len(modes.heads) or (np.diff(windows) < 0).any() or windows.max() > periods:
            raise _Flaw("each job needs a window that lies within the periods")
        units = [each.unit for each in self.knapsacks]
        cells = sum(
            modes.problem.capacity[r] // unit + 1 for r, unit in zip(modes.packed, units, strict=True)
        )
        if cells * max(1, periods) > _MOST_CELLS:
            raise _Flaw(f"its periods and its knapsacks make a table of more than {_MOST_CELLS:,} cells")
        items = Items(modes, units, windows)
        size = 4 * int(items.firsts[-1])
        try:
            content = zlib.decompressobj().decompress(self.prices, 4 * _MOST_PRESENCE_PRICES)
        except zlib.error as error:
            raise _Flaw(f"the prices on presence are damaged: {error}") from None
        if len(content) != size:
            raise _Flaw("the prices on presence need an entry for each item and each period of its window")
        return Presence(items, np.frombuffer(content, "<u4"), self.shift)


class _CostCertificate(_Entry):
    kind: Literal["earliest ends", "fluid model", "area LP", "time-indexed LP", "presence prices"]
    bound: Annotated[int, Field(ge=0, strict=True)]
    rounding: _Rounding = _Rounding()
    supplies: tuple[_PriceList, ...] = ()
    times: Annotated[tuple[Annotated[Whole, Field(le=LARGEST)], ...], Field(min_length=1)] = (0,)
    bits: Annotated[Whole, Field(le=SHARE_BITS)] = 0
    divisor: Annotated[Whole, Field(ge=1, le=LARGEST)] = 1
    prices: tuple[list[Whole], ...] = ()  # by supply and period
    presence: _Presence | None = None

    def proven(self, problem: Problem, question: Question) -> int:
        cost = question.cost
        assert cost is not None
        if self.kind in ("earliest ends", FLUID) or not problem.jobs:
            return fluid_bound(problem, cost)
        times = np.array(self.times, np.int64)
        periods = len(self.times) - 1
        if (np.diff(times) <= 0).any():
            raise _Flaw("the times must rise")
        if [len(row) for row in self.prices] != [periods] * len(self.supplies):
            raise _Flaw("the prices need a row for each supply, with an entry for each period")
        problem = self.rounding.relaxation_of(problem)
        supplies = Supplies([_read(problem, each) for each in self.supplies])
        packed = [] if self.presence is None else self.presence.packed(problem)
        modes = JobModes(problem, cost, question.finish_by, supplies, packed)
        if len(modes.shares) * len(times) > _MOST_CELLS:
            raise _Flaw(
                f"its periods and the classes of placement make a table of more than {_MOST_CELLS:,} cells"
            )
        prices = np.array(self.prices, np.int64).reshape(len(self.supplies), periods).T
        presence = None if self.presence is None else self.presence.read(modes, periods)
        return TimePrices(modes, times, prices, self.bits, self.divisor, presence).bound()


def path_certificate(bound: int) -> dict[str, Any]:
    """The critical path needs no proof beyond the instance itself."""
    return {"kind": "critical path", "bound": bound}


def area_certificate(bound: int) -> dict[str, Any]:
    """This bound needs no proof beyond the instance itself."""
    return {"kind": AREA, "bound": bound}


def price_certificate(prices: Prices, rounding: Rounding, since: int) -> dict[str, Any]:
    """What the prices prove from the work after `since`. They belong to the relaxation with this rounding."""
    kind = "pattern LP" if prices.blocks else "area LP"
    return {"kind": kind, "bound": prices.bound(since), "since": since} | _price_fields(prices, rounding)


def moment_certificate(prices: Prices, rounding: Rounding, moments: Moments) -> dict[str, Any]:
    """For prices that refute the horizon of the moments."""
    claim = {"kind": "moment LP", "bound": moments.horizon + 1, "since": moments.since}
    return claim | {"moments": moments.number} | _price_fields(prices, rounding)


def _price_fields(prices: Prices, rounding: Rounding) -> dict[str, Any]:
    return _rounding_field(rounding) | {"prices": [_written(prices)]}


def _rounding_field(rounding: Rounding) -> dict[str, Any]:
    return {} if rounding == Rounding() else {"rounding": rounding._asdict()}


def fluid_certificate(bound: int) -> dict[str, Any]:
    """This bound needs no proof beyond the instance itself."""
    return {"kind": FLUID, "bound": bound}


def time_price_certificate(kind: str, prices: TimePrices, rounding: Rounding, bound: int) -> dict[str, Any]:
    """For prices that belong to the relaxation with this rounding."""
    priced = np.flatnonzero(prices.prices.any(axis=0)).tolist()
    return {
        "kind": kind,
        "bound": bound,
        **_rounding_field(rounding),
        "supplies": [_written(prices.modes.supplies.lists[number]) for number in priced],
        "times": prices.times.tolist(),
        "bits": prices.bits,
        "divisor": prices.divisor,
        "prices": prices.prices.T[priced].tolist(),
        **({} if prices.presence is None else {"presence": _written_presence(prices.modes, prices.presence)}),
    }


def _written_presence(modes: JobModes, presence: Presence) -> dict[str, Any]:
    units = zip(modes.packed, presence.items.units, strict=True)
    return {
        "knapsacks": [_named(modes.problem.topology, resource) | {"unit": unit} for resource, unit in units],
        "windows": presence.items.windows.tolist(),
        "shift": presence.shift,
        "prices": base64.b64encode(zlib.compress(presence.prices.astype("<u4").tobytes(), 1)).decode(),
    }


def _named(topology: Topology, resource: int) -> dict[str, Any]:
    node = topology.node_of(resource)
    return {"node": topology.nodes[node].name, "part": _PARTS[(resource - node) // topology.pool_count]}


def verify_certificate(
    problem: Problem, certificate: Certificate, question: Question = LEAST_MAKESPAN
) -> list[str]:
    """Why the certificate does not prove its bound for this feasible problem; empty if it does.

    Args:
        question: what the bound is about. A bound on a sum over the jobs may rest on its deadline.
    """
    try:
        claim = (_MakespanCertificate if question.cost is None else _CostCertificate).model_validate(
            certificate
        )
        proven = claim.proven(problem, question)
    except ValidationError as error:
        return [f"certificate.{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}" for flaw in error.errors()]
    except (_Flaw, OverflowError) as flaw:
        return [f"certificate: {flaw}"]
    if proven < claim.bound:
        return [f"certificate: it claims the bound {claim.bound}, but proves only {proven}"]
    return []


def _written(prices: Prices) -> dict[str, Any]:
    topology = prices.problem.topology
    resources = [
        _named(topology, resource) | {"price": price} for resource, price in prices.per_amount.items()
    ]
    blocks = [
        {
            "node": topology.nodes[node].name,
            "parts": [_PARTS[part] for part in block.parts],
            "units": list(block.units),
            "items": [[*item, price] for item, price in prices.per_item[node].items()],
        }
        for node, block in prices.blocks.items()
    ]
    return {"merged": prices.merged, "resources": resources, "blocks": blocks}


def _read(problem: Problem, listed: _PriceList) -> Prices:
    topology = problem.topology
    if listed.merged and (listed.blocks or any(entry.part == "uplink" for entry in listed.resources)):
        raise _Flaw("merged prices are for pools and local memory only")
    if not listed.merged and not class_table(problem).complete:
        raise _Flaw("this instance has too many classes of placement for prices that are not merged")
    groups = resource_groups(topology, listed.merged)
    per_amount = {groups[_resource(topology, e.node, e.part)]: e.price for e in listed.resources}
    blocks = {}
    per_item = {}
    for entry in listed.blocks:
        resources = [_resource(topology, entry.node, part) for part in entry.parts]
        node = topology.orbit[topology.node_of(resources[0])]
        block = blocks[node] = Block(node, tuple(map(_PARTS.index, entry.parts)), tuple(entry.units))
        if {len(entry.units), len(set(entry.parts)), *(len(item) - 1 for item in entry.items)} != {
            len(resources)
        }:
            raise _Flaw(
                f"the block of {entry.node} needs one unit, and one amount in each item, for each part"
            )
        if grid_cells(block.capacity(topology), block.units) > MAX_CELLS:
            raise _Flaw(f"the units of {entry.node} make a table of more than {MAX_CELLS:,} cells")
        per_item[node] = {tuple(item[:-1]): item[-1] for item in entry.items}
    return Prices(problem, listed.merged, per_amount, blocks, per_item)


def _resource(topology: Topology, name: str, part: str) -> int:
    node = topology.index.get(name)
    if node is None or (node >= topology.pool_count and _PARTS.index(part) != UPLINK):
        raise _Flaw(f"the data centre has no {part} named {name!r}")
    resource = resource_at(topology, node, _PARTS.index(part))
    if topology.capacity[resource] == UNLIMITED:
        raise _Flaw(f"the uplink of {name} is unlimited, so it has no price")
    return resource
