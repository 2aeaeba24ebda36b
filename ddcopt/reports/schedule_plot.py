"""A schedule as a Gantt chart with a band for each pool, above the use of pools and links over time."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ddcopt.catalog import load
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.tables import Problem, schedule_of
from ddcopt.problem.timeline import Hold, Timeline, holds_of
from ddcopt.problem.topology import UNLIMITED, Topology, in_kind_order
from ddcopt.reports.history_plot import draw_history
from ddcopt.reports.style import FIRST_COLOUR, PALETTE, as_text, drawing

_MOST_LANES_FOR_ALL_POOLS = 90  # with more, a job shows in its first pool alone
_LANE_INCHES = 0.17
_MOST_INCHES = 11.0  # the height of a Gantt chart, which must fit a page
_LABEL_INCHES = 0.12  # the least height of a line of small text
_LETTER_INCHES = 0.062  # the mean width of a letter in the name on a bar
_MOST_TIES = 60  # with more gangs, colour and time alone show which bars belong together
_MOST_STRIPS = 36  # with more resources in use, those of one sort share a strip
_STRIP_SHARE = 0.8  # of a row, from empty to full
_WIDTH = 10.0  # inches, as are the next two
_LABEL_WIDTH = 2.0
_HISTORY_HEIGHT = 2.4
_COLOURS = PALETTE[:-1]

# A band holds the jobs of one pool. Jobs that run at the same time lie in different lanes of it.
_Lanes = list[list[ScheduledJob]]


def plot(
    instance: Instance | PathLike,
    result: Result | PathLike,
    path: PathLike | None = None,
    *,
    title: str | None = None,
    usage: bool = True,
    history: bool = False,
) -> Figure:
    """A Gantt chart by pool, with the use of pools and links against capacity unless `usage` is False.

    `history` adds a panel with the best value and the bound against the solve's wall time.
    With a `path` (.png, .pdf or .svg) the figure is saved too.
    """
    instance = load(instance)
    result = _drawable(instance, result)
    gantt = _Gantt(instance, result.schedule)
    use = UsageChart(Problem(instance), result.schedule if usage else ())
    heights = [gantt.inches, *([use.inches] if use.strips else [])]
    heights += [_HISTORY_HEIGHT] if history else []
    height = sum(heights) + 0.6 + 0.4 * len(heights)
    with drawing(_WIDTH, height, path, len(heights), height_ratios=heights) as (figure, panels):
        if use.strips:
            panels[1].sharex(panels[0])
        gantt.draw(panels[0], result.makespan or 0, _WIDTH - _LABEL_WIDTH, gantt.inches)
        panels[0].set_title(as_text(title or f"{instance.name}: {_headline(result)}", 110))
        if not gantt.every_pool:
            panels[0].set_ylabel("each job in its first pool (cpu, if it has one)")
        if result.lower_bound and result.status != "optimal":
            panels[0].axvline(result.lower_bound, color=PALETTE[3], linestyle=":")
        if use.strips:
            use.draw(panels[1])
        label_time(panels[1 if use.strips else 0], instance)
        if history:
            draw_history(panels[-1], [result])
            panels[-1].set_title("Best schedule (solid) and lower bound (dashed) during the solve")
    return figure


def plot_side_by_side(instance: Instance, left: Result, right: Result, titles: tuple[str, str]) -> Figure:
    """Two schedules on one time scale, each job in its first pool and in the same colour on both sides."""
    results = [_drawable(instance, result) for result in (left, right)]
    charts = [_Gantt(instance, result.schedule, every_pool=False) for result in results]
    horizon = max(result.makespan or 0 for result in results)
    height = min(6.0, max(chart.inches for chart in charts))
    with drawing(_WIDTH, height + 0.9, panels=2, columns=2) as (figure, panels):
        for axes, chart, result, title in zip(panels, charts, results, titles, strict=True):
            chart.draw(axes, horizon, (_WIDTH - _LABEL_WIDTH) / 2, height)
            axes.axvline(result.makespan or 0, color="#333", linewidth=0.8, linestyle="--")
            axes.set_title(as_text(title, 55))
            label_time(axes, instance)
    return figure


def label_time(axes: Axes, instance: Instance) -> None:
    """Make the horizontal axis one of time, in the instance's ticks."""
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlabel("time (s)" if instance.tick == 1 else f"time (ticks of {instance.tick:f} s)")


class UsageChart:
    """One strip for each resource in use or, where they are many, for each sort of resource."""

    def __init__(self, problem: Problem, schedule: Sequence[ScheduledJob]) -> None:
        topology = problem.topology
        holds = holds_of(problem, schedule_of(problem, schedule))
        self.grouped = len(holds) > _MOST_STRIPS
        groups: dict[str, list[int]] = defaultdict(list)
        for resource, capacity in enumerate(problem.capacity):
            if 0 < capacity < UNLIMITED:
                label = _sort_of(topology, resource) if self.grouped else topology.resource_name(resource)
                groups[label].append(resource)
        self.strips = [
            _strip(label, [(problem.capacity[member], holds.get(member, [])) for member in members])
            for label, members in groups.items()
            if any(member in holds for member in members)
        ]

    @property
    def inches(self) -> float:
        return 0.3 + len(self.strips) * (0.45 if self.grouped or len(self.strips) < 8 else 0.2)

    def draw(self, axes: Axes) -> None:
        floors = -np.arange(len(self.strips), dtype=float)
        for floor, strip in zip(floors, self.strips, strict=True):
            for use, colour in ((strip.fullest, PALETTE[1]), (strip.overall, FIRST_COLOUR))[
                not self.grouped :
            ]:
                top = floor + _STRIP_SHARE * use
                axes.fill_between(strip.times, floor, top, step="post", color=colour, linewidth=0)
            axes.axhline(floor, color="#bbb", linewidth=0.5)
            axes.axhline(floor + _STRIP_SHARE, color="#333", linewidth=0.6, linestyle=(0, (4, 3)))
        middles = floors + _STRIP_SHARE / 2
        axes.set_yticks(middles, [as_text(strip.label, 36) for strip in self.strips], fontsize=8)
        axes.set_ylim(0.9 - len(self.strips), 1)
        peaks = axes.secondary_yaxis("right")
        peaks.set_yticks(middles, [f"peak {strip.fullest.max():.0%}" for strip in self.strips], fontsize=7)
        peaks.spines["right"].set_visible(False)
        for side in (axes, peaks):
            side.tick_params(axis="y", length=0)
        axes.set_title("Use of pools and links (dashed: capacity, less any background load)")
        if self.grouped:
            keys = [Patch(color=FIRST_COLOUR, label="all together"), Patch(color=PALETTE[1], label="fullest")]
            axes.legend(handles=keys, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


class _Gantt:
    """The layout of a Gantt chart.

    A job shows in each of its pools or, where that would be too crowded to read, in its first alone.
    Each worker of a gang has its own bars, and a line ties them together.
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
        return sum(map(len, self.bands.values()))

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
        for number, lanes in enumerate(self.bands.values()):
            bottom = top + len(lanes) + 2 * margin
            if number % 2 == 0:
                axes.axhspan(top, bottom, color="#f1f1f1", linewidth=0, zorder=0)
            bars += [(row, top + margin + lane) for lane, rows in enumerate(lanes) for row in rows]
            centres.append((top + bottom) / 2)
            top = bottom
        self._draw_bars(axes, bars, height / total)
        if height / total >= _LABEL_INCHES:
            _name_bars(axes, bars, width / span)
        self._tie_gangs(axes, bars, height / total)
        step = max(1, ceil(len(self.bands) * 1.2 * _LABEL_INCHES / height))
        axes.set_yticks(
            centres[::step], [as_text(pool or "(no pool)", 28) for pool in self.bands][::step], fontsize=8
        )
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

    def _tie_gangs(self, axes: Axes, bars: list[tuple[ScheduledJob, float]], lane_inches: float) -> None:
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
                markersize=min(3, 40 * lane_inches),
                clip_on=False,
            )


class _Strip(NamedTuple):
    """Fractions of capacity in use, each from one time to the next."""

    label: str
    times: np.ndarray
    overall: np.ndarray
    fullest: np.ndarray


def _colour(number: int) -> str:
    """Each round of the colours starts one further on, or a round robin could paint a pool in one."""
    return _COLOURS[sum(divmod(number, len(_COLOURS))) % len(_COLOURS)]


def _name_bars(axes: Axes, bars: list[tuple[ScheduledJob, float]], tick_inches: float) -> None:
    for row, y in bars:
        letters = int((row.end - row.start) * tick_inches / _LETTER_INCHES)
        if letters >= min(len(row.job), 7):
            name = as_text(row.job, letters)
            axes.text((row.start + row.end) / 2, y + 0.5, name, ha="center", va="center", fontsize=7)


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


def _sort_of(topology: Topology, resource: int) -> str:
    node = topology.node_of(resource)
    if node >= topology.pool_count:
        return f"{topology.datacenter.switches[node - topology.pool_count].level or 'switch'} uplinks"
    if resource == topology.local_memory(node):
        return "local memory"
    return f"{topology.pools[node].kind} " + ("pools" if resource == node else "pool uplinks")


def _strip(label: str, members: list[tuple[int, list[Hold]]]) -> _Strip:
    """`members` has the capacity of each resource of the strip, and the holds on it."""
    total = Timeline((hold[1:] for _, holds in members for hold in holds), float)
    fullest = np.zeros_like(total.loads)
    for capacity, holds in members:
        own = Timeline((hold[1:] for hold in holds), float)
        fullest = np.maximum(fullest, own.at(total.times) / capacity)
    return _Strip(label, total.times, total.loads / sum(capacity for capacity, _ in members), fullest)


def _drawable(instance: Instance, source: Result | PathLike) -> Result:
    result = source if isinstance(source, Result) else read_result(source)
    if result.makespan is None:
        raise InputError(f"there is no schedule to plot: the result's status is {result.status}")
    if violations := check_schedule(instance, result.schedule, result.dropped):
        raise InputError(f"the schedule is not valid for the instance {instance.name}: {violations[0]}")
    return result


def _headline(result: Result) -> str:
    dropped = f"{len(result.dropped)} jobs dropped"
    text = f"{result.method}, " + (
        dropped if result.objective == "blocking" else f"makespan {result.makespan}"
    )
    if result.constrained:
        text += " under side constraints"
    if result.status == "optimal":
        return text + " (optimal)"
    return text + (f", lower bound {result.lower_bound} (dotted)" if result.lower_bound else "")
