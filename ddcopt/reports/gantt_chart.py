"""A schedule's jobs as bars over time: by the pools that they run in, or by job with their waits."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.topology import in_kind_order
from ddcopt.reports.fitting import name_bar, name_rows
from ddcopt.reports.style import PALETTE, as_text, tint

LANE_INCHES = 0.13
_MOST_LANES_WITH_OUTLINES = 90  # thinner bars would be all outline, and could hold no name
_MOST_NAMES = 250  # of more bars, only a scattered few would be long enough for theirs
_MOST_TIES = 60  # with more gangs, colour and time alone show which bars belong together
_COLOURS = PALETTE[:-1]

# A band holds the jobs of one pool. Jobs that run at the same time lie in different lanes of it.
_Lanes = list[list[ScheduledJob]]
_Bar = tuple[ScheduledJob, float]  # with its upper edge


class Gantt:
    """The layout of a Gantt chart.

    A job shows in each of its pools or, where that takes a height above `most_inches`, in its first alone.
    Each worker of a gang has its own bars, and a line ties them together.
    """

    def __init__(self, instance: Instance, schedule: Sequence[ScheduledJob], most_inches: float) -> None:
        self.colour = {job.name: job_colour(number) for number, job in enumerate(instance.jobs)}
        self.bands = _bands(instance, schedule, every_pool=True)
        if self.inches > most_inches:
            self.bands = _bands(instance, schedule, every_pool=False)
        self.hides_pools = any(
            pool not in self.bands
            for row in schedule
            for each in row.placements
            for pool in each.pools.values()
        )

    @property
    def lane_count(self) -> int:
        return sum(map(len, self.bands.values()))

    @property
    def inches(self) -> float:
        return max(0.6, LANE_INCHES * (self.lane_count + len(self.bands) / 2))

    def draw(self, axes: Axes, letters: int) -> None:
        """A pool's name has at most so many `letters`."""
        margin = max(0.25, 0.06 * self.lane_count / max(1, len(self.bands)))
        top = 0.0
        names = {}
        bars: list[_Bar] = []
        for number, (pool, lanes) in enumerate(self.bands.items()):
            bottom = top + len(lanes) + 2 * margin
            if number % 2 == 0:
                axes.axhspan(top, bottom, color="#f1f1f1", linewidth=0, zorder=0)
            bars += [(row, top + margin + lane) for lane, rows in enumerate(lanes) for row in rows]
            names[(top + bottom) / 2] = as_text(pool or "(no pool)", letters)
            top = bottom
        self._draw_bars(axes, bars)
        self._tie_gangs(axes, bars)
        name_rows(axes, names)
        axes.set_ylim(max(1, top), 0)
        if self.hides_pools:
            axes.set_ylabel("first pool")
        if not self.bands:
            axes.text(0.5, 0.5, "no jobs", ha="center", va="center", transform=axes.transAxes)

    def _draw_bars(self, axes: Axes, bars: list[_Bar]) -> None:
        roomy = self.lane_count <= _MOST_LANES_WITH_OUTLINES
        corners = [_corners(row.start, row.end, y, 0.9 if roomy else 1) for row, y in bars]
        fills = [tint(self.colour[row.job], 0.55 if roomy else 0.85) for row, _ in bars]
        outline = 0.4 if roomy else 0
        axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors="#333", linewidths=outline))
        for row, y in bars if roomy and len(bars) <= _MOST_NAMES else ():
            name_bar(axes, row.job, row.start, y, row.end, y + 0.9)
        if instants := [(row.start, y + 0.45) for row, y in bars if row.start == row.end]:
            times, heights = zip(*instants, strict=True)
            axes.scatter(times, heights, marker="D", s=12, color="#333", clip_on=False)

    def _tie_gangs(self, axes: Axes, bars: list[_Bar]) -> None:
        """Draw a line with a dot on each bar of a gang. Very many lines would hide the bars."""
        gangs = defaultdict(list)
        for row, y in bars:
            if row.workers:
                gangs[row.job, row.start, row.end].append(y + 0.45)
        for number, ((job, start, end), heights) in enumerate(
            gangs.items() if len(gangs) <= _MOST_TIES else ()
        ):
            # Gangs that run at the same time get their lines side by side.
            time = start + (end - start) * (0.03 + 0.04 * (number % 7))
            axes.plot(
                [time] * len(heights),
                heights,
                color=np.multiply(to_rgb(self.colour[job]), 0.6),
                linewidth=0.7,
                marker="o",
                markersize=min(2.5, 150 / self.lane_count),
                clip_on=False,
            )


def draw_waits(axes: Axes, instance: Instance, result: Result, letters: int) -> None:
    """A row for each job in the order of release, with its wait, its run and any due date that counts."""
    booked = {row.job: row for row in result.schedule}
    jobs = sorted(instance.jobs, key=lambda job: job.release)
    waits = [_corners(job.release, booked[job.name].start, row, 0.8) for row, job in enumerate(jobs)]
    runs = [_corners(booked[job.name].start, booked[job.name].end, row, 0.8) for row, job in enumerate(jobs)]
    waiting: dict[str, Any] = {
        "facecolors": tint(PALETTE[3], 0.25),
        "edgecolors": PALETTE[3],
        "hatch": "/////",
    }
    axes.add_collection(PolyCollection(waits, linewidths=0, label="waits since its release", **waiting))
    axes.add_collection(PolyCollection(runs, facecolors="#555555", linewidths=0, label="runs"))
    dues = [(float(job.due), row + 0.4) for row, job in enumerate(jobs) if job.due is not None]
    if dues and result.objective in ("late", "tardiness"):
        axes.plot(*zip(*dues, strict=True), "d", color="black", mfc="white", label="due")
    name_rows(axes, {row + 0.4: as_text(job.name, letters) for row, job in enumerate(jobs)})
    axes.set_ylim(max(1, len(jobs)), -0.2)


def job_colour(number: int) -> str:
    """Each round of the colours starts one further on, or a round robin could paint a pool in one."""
    return _COLOURS[sum(divmod(number, len(_COLOURS))) % len(_COLOURS)]


def _corners(start: int, end: int, top: float, thickness: float) -> list[tuple[float, float]]:
    return [(start, top), (end, top), (end, top + thickness), (start, top + thickness)]


def _bands(
    instance: Instance, schedule: Sequence[ScheduledJob], every_pool: bool
) -> dict[str | None, _Lanes]:
    held: dict[str | None, list[ScheduledJob]] = defaultdict(list)
    for row in schedule:
        for worker in row.placements:
            for kind in in_kind_order(worker.pools)[: None if every_pool else 1]:
                held[worker.pools[kind]].append(row)
            if not worker.pools:
                held[None].append(row)
    pools = instance.datacenter.pools
    kinds = in_kind_order(pool.kind for pool in pools)
    names = [pool.name for pool in sorted(pools, key=lambda pool: kinds.index(pool.kind))]
    return {name: _lanes(held[name]) for name in (*names, None) if name in held}


def _lanes(rows: list[ScheduledJob]) -> _Lanes:
    """Greedy colouring of an interval graph: each job takes the first lane that is free at its start."""
    lanes: dict[int, list[ScheduledJob]] = defaultdict(list)
    busy: list[tuple[int, int]] = []  # (end, lane)
    free = list(range(len(rows)))
    for row in sorted(rows, key=lambda row: (row.start, -row.end)):
        while busy and busy[0][0] <= row.start:
            heappush(free, heappop(busy)[1])
        lane = heappop(free)
        lanes[lane].append(row)
        heappush(busy, (max(row.end, row.start + 1), lane))
    return list(lanes.values())
