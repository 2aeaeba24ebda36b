"""Instances cut from a perfect packing, so that the optimum is known at any size.

Each cpu pool, over the whole horizon, is a rectangle of units by ticks. The largest piece is cut in two
until there is one for each job. A job's duration inside its rack is its piece's length, and none can run
faster, so the cores are never idle.
"""

from decimal import Decimal
from heapq import heappop, heappush
from math import isqrt
from typing import Annotated, NamedTuple

from ddcopt.errors import InputError
from ddcopt.generators.recipe import UNIT, Count, Draws, JobCount, Recipe, Seed, parameter
from ddcopt.problem.datacenter import Datacenter, Pool, Switch
from ddcopt.problem.fields import whole_between
from ddcopt.problem.instance import Job
from ddcopt.problem.result import ScheduledJob

_SHORTEST = 20  # ticks of the shortest piece, which must exceed the stall
_RACK_LATENCY = 110  # ns, as in the RISA data centre
_CORE_LATENCY = 330
_SENSITIVITY = Decimal("0.1")
_STALL = int(_SENSITIVITY * _RACK_LATENCY)  # the ticks that latency adds to a job inside its rack
_FLOW = 5  # Gb/s for each unit of a job's memory
_POOL_UPLINKS = {"cpu": 5, "memory": 6}  # Gb/s for each unit, enough for a full pool's flows
_RACK_UPLINK = 3  # Gb/s for each unit of one pool
_POOLS_IN_A_RACK = 2
_CUTS_ALONG_TIME = 0.6  # the share of cuts that divide the units and keep the length
_Horizon = Annotated[int, whole_between(_SHORTEST, 10**9)]


class _Rectangle(NamedTuple):
    """The part of a cpu pool that becomes one job: so many units, for so many ticks from its start."""

    rack: int
    pool: int
    start: int
    ticks: int
    units: int

    @property
    def area(self) -> int:
        return self.ticks * self.units


class Planted(Recipe):
    """The parameters of an instance that is cut from a perfect packing."""

    jobs: JobCount = parameter(100, "Jobs.")
    seed: Seed = parameter(0, "Seed of all random draws.")
    racks: Count | None = parameter(None, "Racks of two cpu and two memory pools; by default √(jobs / 7.5).")
    units: Count = parameter(32, "Units in a pool; a unit is 4 cores or 4 GB.")
    horizon: _Horizon = parameter(600, "The optimal makespan.")

    @property
    def rack_count(self) -> int:
        return self.racks or max(1, isqrt(self.jobs * 2 // 15))

    def pool_count(self) -> int:
        return 2 * _POOLS_IN_A_RACK * self.rack_count

    def datacenter(self) -> Datacenter:
        switches = [Switch(name="core", latency=_CORE_LATENCY)]
        pools = list[Pool]()
        for rack in (f"r{r}" for r in range(self.rack_count)):
            switches.append(
                Switch(
                    name=rack,
                    level="rack",
                    latency=_RACK_LATENCY,
                    parent="core",
                    bandwidth=_RACK_UPLINK * self.units,
                )
            )
            for kind, rate in _POOL_UPLINKS.items():
                pools += (
                    Pool(
                        name=f"{rack}-{kind}{number}",
                        kind=kind,
                        parent=rack,
                        capacity=UNIT[kind] * self.units,
                        bandwidth=rate * self.units,
                    )
                    for number in range(_POOLS_IN_A_RACK)
                )
        return Datacenter(switches=switches, pools=pools)

    def build(self) -> list[Job]:
        limits = Draws(self.seed, "limit")
        return [
            Job(
                name=f"j{number}",
                work=piece.ticks - _STALL,
                demand={kind: piece.units * UNIT[kind] for kind in ("cpu", "memory")},
                bandwidth={"memory": piece.units * _FLOW},
                sensitivity=_SENSITIVITY,
                max_latency=limits.choice((300, 600)),
            )
            for number, piece in enumerate(self._pieces())
        ]

    def schedule(self) -> list[ScheduledJob]:
        """The packing that the jobs were cut from."""
        return [
            ScheduledJob(
                job=f"j{number}",
                start=piece.start,
                end=piece.start + piece.ticks,
                pools={kind: f"r{piece.rack}-{kind}{piece.pool}" for kind in ("cpu", "memory")},
                remote_share=1,
            )
            for number, piece in enumerate(self._pieces())
        ]

    def _pieces(self) -> list[_Rectangle]:
        cuts = Draws(self.seed, "cuts")
        pools = [
            _Rectangle(rack, pool, 0, self.horizon, self.units)
            for rack in range(self.rack_count)
            for pool in range(_POOLS_IN_A_RACK)
        ]
        if self.jobs < len(pools):
            raise InputError(f"planted: jobs must be at least {len(pools)}, one for each cpu pool")
        largest_first = [(-piece.area, piece) for piece in pools]
        uncuttable: list[_Rectangle] = []
        while len(largest_first) + len(uncuttable) < self.jobs:
            if not largest_first:
                raise InputError(
                    f"planted: these pools give only {len(uncuttable)} pieces of at least {_SHORTEST} ticks; "
                    "ask for fewer jobs, or more racks or units"
                )
            _, piece = heappop(largest_first)
            if piece.units == 1 and piece.ticks < 2 * _SHORTEST:
                uncuttable.append(piece)
                continue
            for half in _halves(piece, cuts):
                heappush(largest_first, (-half.area, half))
        return cuts.shuffled(sorted([piece for _, piece in largest_first] + uncuttable))


def _halves(piece: _Rectangle, cuts: Draws) -> tuple[_Rectangle, _Rectangle]:
    if piece.ticks < 2 * _SHORTEST or (piece.units > 1 and cuts.uniform() < _CUTS_ALONG_TIME):
        units = cuts.integer(1, piece.units - 1)
        return piece._replace(units=units), piece._replace(units=piece.units - units)
    ticks = cuts.integer(_SHORTEST, piece.ticks - _SHORTEST)
    return piece._replace(ticks=ticks), piece._replace(start=piece.start + ticks, ticks=piece.ticks - ticks)
