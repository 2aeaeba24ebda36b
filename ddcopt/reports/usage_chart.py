"""The use of pools and links over time, against their capacity."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ddcopt.problem.result import ScheduledJob
from ddcopt.problem.tables import Problem, schedule_of
from ddcopt.problem.timeline import Hold, Timeline, holds_of
from ddcopt.problem.topology import UNLIMITED, Topology
from ddcopt.reports.fitting import name_rows
from ddcopt.reports.style import FIRST_COLOUR, PALETTE, as_text, tint

MOST_STRIPS = 20  # with more resources in use, those of one sort share a strip
_STRIP_SHARE = 0.8  # of a row, from empty to full


class UsageChart:
    """One strip for each resource in use or, where they are many, for each sort of resource."""

    def __init__(self, problem: Problem, schedule: Sequence[ScheduledJob], most: float = MOST_STRIPS) -> None:
        topology = problem.topology
        holds = holds_of(problem, schedule_of(problem, schedule))
        self.grouped = len(holds) > most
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
        return len(self.strips) * (0.28 if self.grouped or len(self.strips) < 8 else 0.16)

    def draw(self, axes: Axes, letters: int) -> None:
        """A strip's name has at most so many `letters`."""
        names = {}
        peaks = {}
        for row, strip in enumerate(self.strips):
            layers = [(strip.overall, FIRST_COLOUR, "all together" if self.grouped else "in use")]
            if self.grouped:
                layers.insert(0, (strip.fullest, tint(PALETTE[1], 0.7), "the fullest"))
            for use, colour, label in layers:
                top = _STRIP_SHARE * use - row
                axes.fill_between(strip.times, -row, top, step="post", color=colour, lw=0, label=label)
            axes.axhline(-row, color="#bbb", linewidth=0.5)
            axes.axhline(_STRIP_SHARE - row, color="#333", lw=0.5, ls=(0, (4, 3)), label="capacity")
            names[_STRIP_SHARE / 2 - row] = as_text(strip.label, letters)
            peaks[_STRIP_SHARE / 2 - row] = f"{strip.fullest.max():.0%}"
        axes.set_ylim(0.9 - len(self.strips), 1)
        name_rows(axes, names)
        right = axes.secondary_yaxis("right")
        right.spines["right"].set_visible(False)
        name_rows(right, peaks)
        axes.set_title("Use and its peak")


class _Strip(NamedTuple):
    """Fractions of capacity in use, each from one time to the next."""

    label: str
    times: np.ndarray
    overall: np.ndarray
    fullest: np.ndarray


def _sort_of(topology: Topology, resource: int) -> str:
    node = topology.node_of(resource)
    if node >= topology.pool_count:
        return f"{topology.datacenter.switches[node - topology.pool_count].level or 'switch'} uplinks"
    if resource == topology.local_memory(node):
        return "local memory"
    return f"{topology.pools[node].kind} " + ("pools" if resource == node else "uplinks")


def _strip(label: str, members: list[tuple[int, list[Hold]]]) -> _Strip:
    """`members` has the capacity of each resource of the strip, and the holds on it."""
    total = Timeline((hold[1:] for _, holds in members for hold in holds), float)
    fullest = np.zeros_like(total.loads)
    for capacity, holds in members:
        own = Timeline((hold[1:] for hold in holds), float)
        fullest = np.maximum(fullest, own.at(total.times) / capacity)
    return _Strip(label, total.times, total.loads / sum(capacity for capacity, _ in members), fullest)
