"""A schedule as a Gantt chart with one band for each pool."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from ddcopt.objectives.makespan import first_release
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.topology import in_kind_order
from ddcopt.reports.style import PALETTE, as_text

_MOST_LANES_FOR_ALL_POOLS = 90
_LANE_INCHES = 0.17
_MOST_INCHES = 11.0
_LABEL_INCHES = 0.12  # the least height of a line of small text
_LETTER_INCHES = 0.062
_COLOURS = PALETTE[:-1]


class Band(NamedTuple):
    """The jobs of one pool in a Gantt chart."""

    pool: str
    lanes: list[list[ScheduledJob]]  # jobs that run at the same time lie in different lanes


class Gantt:
    """The layout of a Gantt chart.

    A job shows in each of its pools or, where that would be too crowded to read, in its first alone.
    """

    def __init__(self, instance: Instance, schedule: Sequence[ScheduledJob], *, every_pool: bool = True):
        self.colour = {job.name: _colour(number) for number, job in enumerate(instance.jobs)}
        self.origin = first_release(instance)
        self.bands = _bands(instance, schedule, every_pool)
        self.every_pool = every_pool and self.lane_count <= _MOST_LANES_FOR_ALL_POOLS
        if every_pool and not self.every_pool:
            self.bands = _bands(instance, schedule, every_pool=False)

    @property
    def lane_count(self) -> int:
        return sum(len(band.lanes) for band in self.bands)

    @property
    def inches(self) -> float:
        return min(_MOST_INCHES, max(0.8, _LANE_INCHES * (self.lane_count + len(self.bands) / 2)))

    def draw(self, axes: Axes, horizon: int, width: float, height: float) -> None:
        """Draw on axes of about `width` by `height` inches, which decides the labels that fit."""
        span = max(1, horizon - self.origin)
        margin = max(0.25, 0.06 * self.lane_count / max(1, len(self.bands)))
        total = max(1.0, self.lane_count + 2 * margin * len(self.bands))
        top = 0.0
        centres = []
        bars: list[tuple[ScheduledJob, float]] = []
        for number, band in enumerate(self.bands):
            bottom = top + len(band.lanes) + 2 * margin
            if number % 2 == 0:
                axes.axhspan(top, bottom, color="#f1f1f1", linewidth=0, zorder=0)
            bars += [(row, top + margin + lane) for lane, rows in enumerate(band.lanes) for row in rows]
            centres.append((top + bottom) / 2)
            top = bottom
        self._draw_bars(axes, bars, height / total)
        if height / total >= _LABEL_INCHES:
            _name_bars(axes, bars, width / span)
        step = max(1, ceil(len(self.bands) * 1.2 * _LABEL_INCHES / height))
        axes.set_yticks(centres[::step], [as_text(band.pool, 28) for band in self.bands[::step]], fontsize=8)
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(self.origin, self.origin + span * 1.01), ylim=(total, 0))
        if not self.bands:
            axes.text(0.5, 0.5, "no jobs", ha="center", va="center", transform=axes.transAxes)

    def _draw_bars(self, axes: Axes, bars: list[tuple[ScheduledJob, float]], lane_inches: float) -> None:
        roomy = lane_inches > 0.04
        thickness = 0.9 if roomy else 1
        corners = [
            [(row.start, y), (row.end, y), (row.end, y + thickness), (row.start, y + thickness)]
            for row, y in bars
        ]
        fills = [to_rgba(self.colour[row.job], 0.55 if roomy else 0.85) for row, _ in bars]
        outline = 0.5 if roomy else 0
        axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors="#333", linewidths=outline))
        if instants := [(row.start, y + 0.45) for row, y in bars if row.start == row.end]:
            times, heights = zip(*instants, strict=True)
            axes.scatter(times, heights, marker="D", s=12, color="#333", clip_on=False)


def _colour(number: int) -> str:
    """Each round of the colours starts one further on, or a round robin could paint a pool in one."""
    return _COLOURS[sum(divmod(number, len(_COLOURS))) % len(_COLOURS)]


def _name_bars(axes: Axes, bars: list[tuple[ScheduledJob, float]], tick_inches: float) -> None:
    for row, y in bars:
        letters = int((row.end - row.start) * tick_inches / _LETTER_INCHES)
        if letters >= min(len(row.job), 7):
            name = as_text(row.job, letters)
            axes.text((row.start + row.end) / 2, y + 0.5, name, ha="center", va="center", fontsize=7)


def _bands(instance: Instance, schedule: Sequence[ScheduledJob], every_pool: bool) -> list[Band]:
    held: dict[str | None, list[ScheduledJob]] = defaultdict(list)
    for row in schedule:
        for kind in in_kind_order(row.pools)[: None if every_pool else 1]:
            held[row.pools[kind]].append(row)
        if not row.pools:
            held[None].append(row)
    pools = instance.datacenter.pools
    kinds = in_kind_order(pool.kind for pool in pools)
    names = [pool.name for pool in sorted(pools, key=lambda pool: kinds.index(pool.kind))]
    return [Band(name or "(no pool)", _lanes(held[name])) for name in (*names, None) if name in held]


def _lanes(rows: list[ScheduledJob]) -> list[list[ScheduledJob]]:
    lanes: list[list[ScheduledJob]] = []
    busy: list[tuple[int, int]] = []  # (end, lane)
    free: list[int] = []
    for row in sorted(rows, key=lambda row: (row.start, -row.end)):
        while busy and busy[0][0] <= row.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(lanes))
            lanes.append([])
        lane = heapq.heappop(free)
        lanes[lane].append(row)
        heapq.heappush(busy, (max(row.end, row.start + 1), lane))
    return lanes
