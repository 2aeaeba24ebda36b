"""The outcome of a simulation. Each figure is worked out when it is first asked for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache, cached_property
from importlib.metadata import version
from math import ceil, inf, log2
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddcopt.errors import InputError
from ddcopt.files import PathLike, write_json
from ddcopt.problem.fields import ZERO, thousandths
from ddcopt.problem.optics import Energy
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.tables import Footprint, Problem, makespan_of, row_of
from ddcopt.problem.timeline import Timeline
from ddcopt.problem.topology import NONE, in_kind_order
from ddcopt.simulation.running import Trace

if TYPE_CHECKING:
    import pandas as pd

_FORMAT = "ddcopt-simulation/1"
SETTINGS = ("order", "queue", "durations", "used_durations")
_POINTS_IN_JSON = 1000
_FIGURES = (
    *("offered", "admitted", "blocking", "inter_rack", "inter_rack_jobs", "mean_latency", "mean_duration"),
    *("mean_wait", "makespan", "rescued", "qos_violations", "memory_efficiency", "mean_power", "energy"),
    *("switch_energy", "energy_per_core_second", "decisions", "decision_seconds", "seconds"),
)
_USAGES = ("utilisation", "offered_load", "link_utilisation", "offered_link_load")


class Usage(NamedTuple):
    """The highest and the time-averaged load of a group of resources, as fractions of its capacity."""

    peak: float
    mean: float


class Simulation:
    """The metrics of one run of a policy, or of one schedule.

    Shares are fractions, times are ticks, latencies ns, power W and energy J. A mean of nothing is 0.
    """

    # The rules of the queue; None for the schedule of a method that has no queue.
    order: str | None = None
    queue: str | None = None
    durations: str | None = None
    used_durations: bool | None = None
    rescued = 0
    decisions = 0  # calls of the policy
    decision_seconds = 0.0  # wall time of one call, on average
    seconds = 0.0  # wall time of the whole run

    def __init__(
        self,
        trace: Trace,
        policy: str,
        on_block: str,
        energy_model: Energy,
        dynamics: Mapping[str, Any] | None = None,
    ) -> None:
        self._trace = trace
        self._problem = trace.problem
        self._energy_model = energy_model
        self._dynamics = dict(dynamics or {})
        self.instance = trace.problem.instance
        self.policy = policy
        self.on_block = on_block
        self.offered = len(self.instance.jobs)
        self.admitted = len(trace.bookings)
        self.blocking = _ratio(len(trace.dropped), self.offered)
        self.makespan = makespan_of(trace.bookings.values())
        self.dynamics: dict[str, float] = trace.counts  # migrations, resizes; empty in the exact problem

    @cached_property
    def dropped(self) -> dict[str, str]:
        """The cause, by the name of each dropped job."""
        return {self.instance.jobs[job].name: cause for job, cause in sorted(self._trace.dropped.items())}

    @cached_property
    def blocking_by_cause(self) -> dict[str, float]:
        return {
            cause: jobs / self.offered for cause, jobs in Counter(self._trace.dropped.values()).most_common()
        }

    @cached_property
    def schedule(self) -> tuple[ScheduledJob, ...]:
        """The admitted jobs, each with the placement that it started on."""
        return tuple(row_of(self._problem, *booked) for booked in sorted(self._trace.bookings.items()))

    @property
    def inter_rack_jobs(self) -> int:
        return len(self._across_racks)

    @property
    def inter_rack(self) -> float:
        return _ratio(self.inter_rack_jobs, self.admitted)

    @cached_property
    def mean_latency(self) -> float:
        return fmean(self._trace.latencies.values() or [0])

    @cached_property
    def mean_duration(self) -> float:
        return _ratio(sum(end - start for start, end, _ in self._trace.bookings.values()), self.admitted)

    @cached_property
    def mean_wait(self) -> float:
        release = self._problem.release
        waits = (booking.start - release[job] for job, booking in self._trace.bookings.items())
        return _ratio(sum(waits), self.admitted)

    @property
    def qos_violations(self) -> int:
        """The admitted jobs that end after their `due`."""
        return len(self._late)

    @property
    def utilisation(self) -> dict[str, Usage]:
        """By kind. "memory" is Eq. 7: local and pooled memory together."""
        return self._groups.usage(self._held, self._window)[0]

    @property
    def link_utilisation(self) -> dict[str, Usage]:
        """By level, over the uplinks with a bandwidth, background included. "pool": the pools' own."""
        return self._groups.usage(self._held, self._window)[1]

    @property
    def offered_load(self) -> dict[str, Usage]:
        """As `utilisation`, if no job were dropped or delayed. Above 1, some job must be."""
        return self._groups.usage(self._offers, self._window)[0]

    @property
    def offered_link_load(self) -> dict[str, Usage]:
        return self._groups.usage(self._offers, self._window)[1]

    @property
    def memory_efficiency(self) -> float:
        """Eq. 11 over the running jobs, as a time mean."""
        return self.utilisation.get("memory", Usage(0.0, 0.0)).mean

    @property
    def energy(self) -> float:
        """Of switches and transceivers, over the whole life of each admitted job."""
        return float(self._joules.sum())

    @property
    def switch_energy(self) -> float:
        return float(self._joules[:, 0].sum())

    @property
    def mean_power(self) -> float:
        """Over the same time as the mean utilisation."""
        return float(self._power.mean(*self._window))

    @cached_property
    def energy_per_core_second(self) -> float:
        jobs = self.instance.jobs
        bookings = self._trace.bookings.items()
        cores = [job.workers * job.demand.get("cpu", 0) for job in jobs]
        core_ticks = sum(cores[job] * (end - start) for job, (start, end, _) in bookings)
        return _ratio(self.energy, float(core_ticks * self.instance.tick))

    def speed_up(self, baseline: "Simulation | Result") -> float:
        """Eq. 10: the baseline's makespan over this one, both from the first release."""
        if baseline.makespan is None or self.blocking or getattr(baseline, "blocking", 0):
            raise InputError("a speed-up compares runs that finish every job; use on_block='wait' for both")
        first_release = min(self._problem.release, default=0)
        if self.makespan == first_release:
            return inf if baseline.makespan > first_release else 1.0
        return (baseline.makespan - first_release) / (self.makespan - first_release)

    def summary(self) -> dict[str, Any]:
        """Every figure under a flat name, such as "utilisation.cpu.mean": a row for a DataFrame."""
        row = self._head() | self.dynamics
        row |= {f"blocking.{cause}": share for cause, share in self.blocking_by_cause.items()}
        for name in _USAGES:
            for group, usage in getattr(self, name).items():
                row |= {f"{name}.{group}.peak": usage.peak, f"{name}.{group}.mean": usage.mean}
        return row

    def to_frame(self) -> "pd.DataFrame":
        """A row for each job, admitted or not. A gang has its workers' mean share, and a list of pools."""
        import pandas as pd

        trace = self._trace
        energy = np.bincount([held.job for held in trace.holdings], self._joules.sum(axis=1), self.offered)
        kinds = in_kind_order(kind for shape in self._problem.shapes for kind in shape.job.demand)
        types = {"start": "Int64", "end": "Int64", "wait": "Int64", "remote_share": "float"}
        types |= {"latency": "float", "inter_rack": "boolean", "late": "boolean", "energy": "float"}
        rows = []
        for number, job in enumerate(self.instance.jobs):
            row = [job.name, job.release, number in trace.bookings, trace.dropped.get(number)]
            if number in trace.bookings:
                start, end, footprint = trace.bookings[number]
                workers = footprint.placements
                share = fmean(worker.split.share for worker in workers)
                row += [start, end, start - job.release, share, trace.latencies[number]]
                row += [number in self._across_racks, number in self._late, energy[number]]
                pools = [self._problem.pool_names(worker.split, worker.pools) for worker in workers]
                row += [", ".join(named[kind] for named in pools if kind in named) or None for kind in kinds]
            rows.append(row + [None] * (4 + len(types) + len(kinds) - len(row)))
        columns = ["job", "release", "admitted", "cause", *types, *(f"{kind}_pool" for kind in kinds)]
        return pd.DataFrame(rows, columns=columns).astype(types)

    def time_series(self, points: int | None = None) -> "pd.DataFrame":
        """The state from each tick at which it changes, or at `points` evenly spaced ticks if fewer."""
        import pandas as pd

        return pd.DataFrame(self._series(points))

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            **self._head(),
            "blocking_by_cause": self.blocking_by_cause,
            **{
                name: {group: usage._asdict() for group, usage in getattr(self, name).items()}
                for name in _USAGES
            },
            "dynamics": self.dynamics,
            "digest": self.instance.digest,
            "options": {"energy": asdict(self._energy_model)} | self._dynamics,
            "versions": {"ddcopt": version("ddcopt")},
            "series": {name: values.tolist() for name, values in self._series(_POINTS_IN_JSON).items()},
            "schedule": [row.model_dump() for row in self.schedule],
            "dropped": [{"job": job, "cause": cause} for job, cause in self.dropped.items()],
        }

    def write(self, path: PathLike) -> None:
        """Save as JSON, atomically."""
        write_json(path, self.to_dict())

    def __repr__(self) -> str:
        return (
            f"<Simulation of {self.policy!r} on {self.instance.name!r}: {self.admitted} of {self.offered} "
            f"jobs admitted, {self.inter_rack:.1%} inter-rack, makespan {self.makespan}>"
        )

    def _head(self) -> dict[str, Any]:
        names = {"instance": self.instance.name, "policy": self.policy, "on_block": self.on_block}
        return names | {name: getattr(self, name) for name in (*_FIGURES, *SETTINGS)}

    @cached_property
    def _window(self) -> tuple[float, float]:
        """The time over which means are taken."""
        release = self._problem.release or [0]
        return float(min(release)), float(max(release) if self.on_block == "drop" else self.makespan)

    @cached_property
    def _groups(self) -> "_ResourceGroups":
        return _ResourceGroups(self._problem)

    @cached_property
    def _held(self) -> Timeline:
        return self._groups.timeline(
            (held.start, held.end, self._groups.amounts(held.footprint)) for held in self._trace.holdings
        )

    @cached_property
    def _offers(self) -> Timeline:
        return self._groups.timeline(self._groups.offers(self._problem))

    @cached_property
    def _joules(self) -> np.ndarray:
        return _joules_by_holding(self._trace, self._energy_model)

    @cached_property
    def _power(self) -> Timeline:
        tick = float(self.instance.tick)
        spent = zip(self._trace.holdings, self._joules.sum(axis=1).tolist(), strict=True)
        return Timeline(
            ((start, end, energy / (max(1, end - start) * tick)) for (_, start, end, _, _), energy in spent),
            float,
        )

    @cached_property
    def _across_racks(self) -> set[int]:
        rack = self._problem.topology.rack
        holdings = self._trace.holdings
        return {
            held.job for held in holdings if len({rack[pool] for pool in held.footprint.pools} - {NONE}) > 1
        }

    @cached_property
    def _late(self) -> set[int]:
        ends = ((job, self.instance.jobs[job].due, end) for job, (_, end, _) in self._trace.bookings.items())
        return {job for job, due, end in ends if due is not None and end > due}

    def _series(self, points: int | None) -> dict[str, np.ndarray]:
        if points is not None and points < 2:
            raise InputError(f"a time series needs at least 2 points, not {points}")
        trace = self._trace
        groups = self._groups
        release = self._problem.release
        times = np.unique([*release, *self._held.times[1:]]).astype(np.int64)
        if points is not None and len(times) > points:
            times = np.unique(np.linspace(times[0], times[-1], points).round().astype(np.int64))

        def so_far(ticks: list[int]) -> np.ndarray:
            return np.searchsorted(np.sort(ticks), times, side="right")

        offered = so_far(release)
        dropped = so_far([release[job] for job in trace.dropped])
        started = so_far([booking.start for booking in trace.bookings.values()])
        series = {
            "time": times,
            "offered": offered,
            "dropped": dropped,
            "blocking": dropped / np.maximum(offered, 1),
            "waiting": offered - dropped - started,
            "running": started - so_far([booking.end for booking in trace.bookings.values()]),
            "power": self._power.at(times),
        }
        names = [f"utilisation.{kind}" for kind in groups.kinds]
        names += [f"link_utilisation.{level}" for level in groups.levels]
        return series | dict(zip(names, groups.shares(self._held.at(times)).T, strict=True))


class _ResourceGroups:
    """The resources that are reported together: each kind, and the limited uplinks of each level."""

    def __init__(self, problem: Problem) -> None:
        topology = problem.topology
        kinds = topology.pools_of_kind
        local = [topology.local_memory(pool) for pool in kinds.get("cpu", ())]
        if any(problem.capacity[resource] for resource in local):
            pooled = kinds.get("memory", [])
            kinds = {"memory (local)": local, "memory (pooled)": pooled} | kinds | {"memory": local + pooled}
        present = (kind for kind in kinds if any(problem.capacity[resource] for resource in kinds[kind]))
        self.kinds = sorted(present, key=lambda kind: (kind != "cpu", kind))
        levels: dict[str, list[int]] = {}
        for number in reversed(range(len(topology.nodes))):
            if (node := topology.nodes[number]).bandwidth is not None:
                level = getattr(node, "level", "pool") or f"depth {len(topology.lineage[number]) - 1}"
                levels.setdefault(level, []).append(topology.uplink(number))
        self.levels = list(reversed(levels))
        members = [*(kinds[kind] for kind in self.kinds), *reversed(levels.values())]
        free = [sum(problem.capacity[resource] for resource in group) for group in members]
        whole = [sum(topology.bandwidth.get(r, problem.capacity[r]) for r in group) for group in members]
        self.capacity = np.array(whole, float)
        self.background = self.capacity - np.array(free, float)
        self._columns: dict[int, list[int]] = {}
        for column, group in enumerate(members):
            for resource in group:
                self._columns.setdefault(resource, []).append(column)

    def amounts(self, footprint: Footprint) -> list[int]:
        """What the footprint takes of each group: the kinds, and then the levels."""
        row = [0] * len(self.capacity)
        for resource, amount in footprint.uses.items():
            for column in self._columns.get(resource, ()):
                row[column] += amount
        return row

    def timeline(self, spans: Iterable[tuple[int, int, list[int]]]) -> Timeline:
        """The load of each group over time. The empty span gives it its columns even without jobs."""
        return Timeline([(0, 0, [0] * len(self.capacity)), *spans], float)

    def shares(self, loads: np.ndarray) -> np.ndarray:
        """The loads of the groups, with their background, as fractions of their capacity."""
        return (loads + self.background) / self.capacity

    def usage(
        self, timeline: Timeline, window: tuple[float, float]
    ) -> tuple[dict[str, Usage], dict[str, Usage]]:
        """By kind and by level."""
        peaks = self.shares(timeline.peak)
        means = self.shares(timeline.mean(*window))
        found = [Usage(float(peak), float(mean)) for peak, mean in zip(peaks, means, strict=True)]
        by_level = dict(zip(self.levels, found[len(self.kinds) :], strict=True))
        return dict(zip(self.kinds, found, strict=False)), by_level

    def offers(self, problem: Problem) -> Iterable[tuple[int, int, list[int]]]:
        """Each job from its release, on its fastest allowed placement as if it were alone."""
        placements = placements_of(problem)
        rows: dict[object, list[int]] = {}
        for number, job in enumerate(problem.jobs):
            if (fastest := placements.fastest(number)) is None:
                row = [job.workers * thousandths(job.demand.get(kind, ZERO)) for kind in self.kinds]
                yield job.release, job.release + ceil(job.work), row + [0] * len(self.levels)
                continue
            key = tuple((worker.split, worker.pools) for worker in fastest.placements)
            if key not in rows:
                rows[key] = self.amounts(fastest)
            yield job.release, job.release + problem.duration(number, fastest.pace), rows[key]


def _joules_by_holding(trace: Trace, model: Energy) -> np.ndarray:
    """Kabir's model. For each holding of the trace, the energy in switches and that in transceivers."""
    topology = trace.problem.topology

    @cache
    def path(one: int, other: int) -> tuple[float, int]:
        """The Beneš cells and the links between two pools."""
        links = topology.links(one, other)
        switches = {topology.parent[topology.node_of(link)] for link in links}
        radices = (topology.datacenter.switches[node - topology.pool_count].ports for node in switches)
        return sum(2 * log2(ports) - 1 for ports in radices if ports), len(links)

    rows = []
    for _, start, end, footprint, migration in trace.holdings:
        flows = [
            (worker.pools[one], worker.pools[other], rate)
            for worker in footprint.placements
            for one, other, rate in worker.split.flows
        ]
        cells = 0.0
        carried = 0
        if footprint.workers:  # traffic has no one path through the switches, so only transceivers count
            hosts = [worker.pools[0] for worker in footprint.workers]
            carried = sum(trace.problem.traffic(footprint.split.job, hosts).values())
        for one, other, rate in [*flows, migration] if migration else flows:
            on_path, links = path(one, other)
            cells += on_path
            carried += rate * links
        rows.append((end - start, cells, carried) if end > start else (0, 0, 0))  # no time, no circuit
    ticks, cell_count, megabits = np.array(rows, dtype=float).reshape(-1, 3).T
    seconds = ticks * float(trace.problem.instance.tick)
    switching = cell_count / 2 * model.switching_mw * 1e-3 * model.switching_ns * 1e-9
    trimming = model.sharing * cell_count * model.trimming_mw * 1e-3 * seconds
    return np.column_stack([switching + trimming, model.pj_per_bit * 1e-12 * megabits * 1e6 * seconds])


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
