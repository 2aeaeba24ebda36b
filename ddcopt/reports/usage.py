"""The use of pools and links over time, against their capacity."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ddcopt.planning.loads import Hold, holds_of, load_steps
from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.schedule import schedule_of
from ddcopt.problem.tables import Problem
from ddcopt.problem.topology import UNLIMITED, Topology
from ddcopt.reports.style import PALETTE, as_text

_MOST_STRIPS = 36
_STRIP_SHARE = 0.8  # of a row, from empty to full


class Strip(NamedTuple):
    """Fractions of capacity in use, each from one time to the next."""

    label: str
    times: np.ndarray
    overall: np.ndarray
    fullest: np.ndarray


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
            for use, colour in ((strip.fullest, PALETTE[1]), (strip.overall, PALETTE[0]))[not self.grouped :]:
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
            keys = [Patch(color=PALETTE[0], label="all together"), Patch(color=PALETTE[1], label="fullest")]
            axes.legend(handles=keys, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def _sort_of(topology: Topology, resource: int) -> str:
    node = topology.node_of(resource)
    if node >= topology.pool_count:
        return f"{topology.datacenter.switches[node - topology.pool_count].level or 'switch'} uplinks"
    if resource == topology.local_memory(node):
        return "local memory"
    return f"{topology.pools[node].kind} " + ("pools" if resource == node else "pool uplinks")


def _strip(label: str, members: list[tuple[int, list[Hold]]]) -> Strip:
    """`members` has the capacity of each resource of the strip, and the holds on it."""
    steps = [(capacity, *load_steps(holds)) for capacity, holds in members if holds]
    times = np.unique(np.concatenate([own_times for _, own_times, _ in steps]))
    total = np.zeros(len(times))
    fullest = np.zeros(len(times))
    for capacity, own_times, loads in steps:
        load = np.array(loads, float)[np.searchsorted(own_times, times, side="right")]
        total += load
        fullest = np.maximum(fullest, load / capacity)
    return Strip(label, times, total / sum(capacity for capacity, _ in members), fullest)
