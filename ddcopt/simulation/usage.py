"""Load over time, by kind of pool and by level of uplink."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from ddcopt.problem.fields import thousandths
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Footprint, Problem
from ddcopt.simulation.trace import Holding

Window = tuple[int, int]


class Usage(NamedTuple):
    """The highest and the time-averaged load of a group of resources, as fractions of its capacity."""

    peak: float
    mean: float


class StepCurves:
    """Sums of amounts that are each held over [start, end), one column a quantity."""

    def __init__(self, starts: Sequence[int], ends: Sequence[int], amounts: np.ndarray) -> None:
        # Floats, because the ends of a long queue can pass 2**63.
        self.times, moment = np.unique(np.array([0, *starts, *ends], dtype=float), return_inverse=True)
        changes = np.zeros((len(self.times), amounts.shape[1]))
        np.add.at(changes, moment[1:], np.concatenate([amounts, -amounts]))
        self.values = np.maximum(changes.cumsum(axis=0), 0)
        self.values[-1] = 0  # nothing is held for ever, whatever the rounding

    def at(self, times: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.times, np.asarray(times, dtype=float), side="right") - 1]

    def mean(self, window: Window) -> np.ndarray:
        """Over a window of no length, the values at that tick."""
        first, last = map(float, window)
        if last <= first:
            return self.at([window[0]])[0]
        return np.diff(self.times.clip(first, last), append=last) @ self.values / (last - first)


class ResourceGroups:
    """The resources that are reported together: each kind, and the limited uplinks of each level."""

    def __init__(self, problem: Problem) -> None:
        topology = problem.topology
        kinds: dict[str, list[int]] = {kind: list(pools) for kind, pools in topology.pools_of_kind.items()}
        local = [topology.local_memory(pool) for pool in kinds.get("cpu", ())]
        if any(problem.capacity[resource] for resource in local):
            pooled = kinds.get("memory", [])
            kinds = {"memory (local)": local, "memory (pooled)": pooled} | kinds | {"memory": local + pooled}
        kinds = {kind: kinds[kind] for kind in sorted(kinds, key=lambda kind: (kind != "cpu", kind))}
        kinds = {kind: pools for kind, pools in kinds.items() if any(problem.capacity[p] for p in pools)}
        levels: dict[str, list[int]] = {}
        background: dict[int, int] = {}
        for number in reversed(range(len(topology.nodes))):
            if (node := topology.nodes[number]).bandwidth is not None:
                level = getattr(node, "level", "pool") or f"depth {len(topology.lineage[number]) - 1}"
                levels.setdefault(level, []).append(topology.uplink(number))
                background[topology.uplink(number)] = thousandths(node.background)
        self.kinds = list(kinds)
        self.levels = list(reversed(levels))
        members = [*kinds.values(), *reversed(levels.values())]
        self.background = np.array([sum(background.get(r, 0) for r in group) for group in members], float)
        self.capacity = self.background + [float(sum(problem.capacity[r] for r in g)) for g in members]
        self._columns: dict[int, list[int]] = {}
        for column, group in enumerate(members):
            for resource in group:
                self._columns.setdefault(resource, []).append(column)

    def amounts(self, footprint: Footprint) -> list[int]:
        row = [0] * len(self.capacity)
        for resource, amount in footprint.uses.items():
            for column in self._columns.get(resource, ()):
                row[column] += amount
        return row

    def held(self, holdings: Sequence[Holding]) -> StepCurves:
        return self._curves((s.start, s.end, self.amounts(s.footprint)) for s in holdings)

    def offered(self, problem: Problem) -> StepCurves:
        """Each job from its release, on its fastest allowed placement as if it were alone."""
        return self._curves(self._offers(problem))

    def shares(self, loads: np.ndarray) -> np.ndarray:
        return (loads + self.background) / self.capacity

    def usage(self, curves: StepCurves, window: Window) -> tuple[dict[str, Usage], dict[str, Usage]]:
        """By kind and by level."""
        peaks = self.shares(curves.values.max(axis=0))
        means = self.shares(curves.mean(window))
        found = [Usage(float(peak), float(mean)) for peak, mean in zip(peaks, means, strict=True)]
        by_level = dict(zip(self.levels, found[len(self.kinds) :], strict=True))
        return dict(zip(self.kinds, found, strict=False)), by_level

    def _offers(self, problem: Problem) -> Iterable[tuple[int, int, list[int]]]:
        placements = placements_of(problem)
        rows = dict[object, list[int]]()
        for number, job in enumerate(problem.jobs):
            if (fastest := placements.fastest(number)) is None:
                row = [thousandths(job.demand[kind]) if kind in job.demand else 0 for kind in self.kinds]
                yield job.release, job.release + ceil(job.work), row + [0] * len(self.levels)
                continue
            key = fastest.split, fastest.pools
            if key not in rows:
                rows[key] = self.amounts(fastest)
            yield job.release, job.release + problem.duration(number, fastest.pace), rows[key]

    def _curves(self, holdings: Iterable[tuple[int, int, list[int]]]) -> StepCurves:
        starts, ends, rows = tuple(zip(*holdings, strict=True)) or ((), (), ())
        return StepCurves(starts, ends, np.array(rows, dtype=float).reshape(len(rows), len(self.capacity)))
