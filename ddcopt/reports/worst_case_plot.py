"""A worst case's two schedules side by side, with each job as tall as its part of a pool or link."""

from itertools import islice, pairwise, permutations
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ddcopt.comparing.worst_case import WorstCase
from ddcopt.files import PathLike
from ddcopt.problem.fields import show_amount
from ddcopt.problem.tables import Problem, schedule_of
from ddcopt.problem.timeline import Hold, holds_of
from ddcopt.problem.topology import Topology, in_kind_order
from ddcopt.reports.schedule_plot import label_time
from ddcopt.reports.style import PALETTE, as_text, drawing

_WIDTH = 10.0  # inches
_ROW_INCHES = 0.75
_LEAST_ROW_INCHES = 0.36  # two lines of a label
_USUAL_INCHES = 12.0  # rows get thinner to stay within this height, as far as their labels allow
_FULL = 0.88  # the share of a row's height that stands for the capacity
_MOST_POOLS_IF_IDLE = 8  # in a larger data centre, idle pools get no row
_MOST_ORDERS = 2000  # of the jobs, that are tried for a packing into rectangles
_COLOURS = (*PALETTE[:-1], "#999999")
_UNITS = {"cpu": " cores", "memory": " GB", "storage": " GB", "accelerator": " accelerators"}


class _BarPiece(NamedTuple):
    """A part of a job's bar, whose lower edge is at the amount `floor`."""

    start: int
    end: int
    floor: int


def plot_worst_case(case: WorstCase, path: PathLike | None = None) -> Figure:
    """The policy's schedule beside the better one. With a `path` (.png, .pdf or .svg) it is saved too."""
    problem = Problem(case.instance)
    sides = [(case.result, case.result.method), (case.reference, case.reference_name)]
    holds = [holds_of(problem, schedule_of(problem, result.schedule)) for result, _ in sides]
    rows = _rows(problem.topology, {resource for side in holds for resource in side})
    horizon = max(result.makespan or 1 for result, _ in sides)
    height = max(_LEAST_ROW_INCHES * len(rows), min(_USUAL_INCHES, _ROW_INCHES * len(rows)))
    with drawing(_WIDTH, height + 1.1, path, 2, 2, sharex=True, sharey=True) as (figure, panels):
        for axes, held, (result, name) in zip(panels, holds, sides, strict=True):
            for row, resource in enumerate(rows):
                axes.axhspan(-row, _FULL - row, color="#f1f1f1", linewidth=0, zorder=0)
                _draw_row(axes, problem, held.get(resource, []), -row, problem.capacity[resource])
            axes.axvline(result.makespan or 0, color="#333", linewidth=0.8, linestyle="--")
            axes.set_title(f"{as_text(name, 36)}: makespan {result.makespan}")
            label_time(axes, case.instance)
            axes.tick_params(axis="y", length=0)
        labels = [_label(problem.topology, resource) for resource in rows]
        panels[0].set_yticks([_FULL / 2 - row for row in range(len(rows))], labels, fontsize=8)
        panels[0].set(xlim=(0, horizon * 1.01), ylim=(min(0, 1 - len(rows)) - 0.06, _FULL + 0.06))
        figure.suptitle(
            f"Ratio {case.ratio:.2f}. A grey band is a capacity, and a job is as tall as its part of it.",
            fontsize=10,
        )
    return figure


def as_rectangles(holds: list[Hold], capacity: int) -> dict[Hold, list[_BarPiece]] | None:
    """Each job at one height throughout. Amounts are divisible, so a valid schedule may not allow that."""
    for order in islice(permutations(sorted(holds, key=lambda hold: hold.start - hold.end)), _MOST_ORDERS):
        floors: dict[Hold, int] = {}
        for hold in order:
            floor = 0
            for other in sorted(floors, key=floors.__getitem__):
                if other.start < hold.end and hold.start < other.end and floors[other] < floor + hold.amount:
                    floor = max(floor, floors[other] + other.amount)
            floors[hold] = floor
        if all(floor + hold.amount <= capacity for hold, floor in floors.items()):
            return {hold: [_BarPiece(hold.start, hold.end, floor)] for hold, floor in floors.items()}
    return None


def stacked(holds: list[Hold]) -> dict[Hold, list[_BarPiece]]:
    """Jobs lie on one another, the longest lowest, so one steps up or down where another starts or ends."""
    pieces: dict[Hold, list[_BarPiece]] = {hold: [] for hold in sorted(holds, key=lambda h: h.start - h.end)}
    for start, end in pairwise(sorted({time for hold in holds for time in (hold.start, hold.end)})):
        floor = 0
        for hold, own in pieces.items():
            if hold.start <= start < hold.end:
                own.append(
                    _BarPiece(own.pop().start if own and own[-1].floor == floor else start, end, floor)
                )
                floor += hold.amount
    return pieces


def _rows(topology: Topology, used: set[int]) -> list[int]:
    """Pools by kind, then local memories and uplinks. In a small data centre an idle pool is worth seeing."""
    pools = [
        pool
        for kind in in_kind_order(topology.pools_of_kind)
        for pool in topology.pools_of_kind[kind]
        if pool in used or (topology.pool_count <= _MOST_POOLS_IF_IDLE and topology.capacity[pool])
    ]
    return [*pools, *sorted(used.difference(pools))]


def _label(topology: Topology, resource: int) -> str:
    node = topology.node_of(resource)
    name = as_text(topology.nodes[node].name, 24)
    amount = show_amount(topology.capacity[resource])
    if resource == node:
        return f"{name}\n{amount}{_UNITS.get(topology.pools[node].kind, '')}"
    if resource == topology.uplink(node):
        return f"uplink of {name}\n{amount} Gb/s"
    return f"memory of {name}\n{amount} GB"


def _draw_row(axes: Axes, problem: Problem, holds: list[Hold], bottom: float, capacity: int) -> None:
    scale = _FULL / capacity
    for hold, pieces in (as_rectangles(holds, capacity) or stacked(holds)).items():
        times = [time for piece in pieces for time in piece[:2]]
        floors = [bottom + scale * piece.floor for piece in pieces for _ in range(2)]
        tops = [floor + scale * hold.amount for floor in floors]
        fill = to_rgba(_COLOURS[hold.job % len(_COLOURS)], 0.55)
        axes.fill_between(times, floors, tops, facecolor=fill, edgecolor="#333", linewidth=0.5)
        widest = max(pieces, key=lambda piece: piece.end - piece.start)
        middle = ((widest.start + widest.end) / 2, bottom + scale * (widest.floor + hold.amount / 2))
        size = 8 if scale * hold.amount > 0.15 else 6
        name = as_text(problem.jobs[hold.job].name, 8)
        axes.text(*middle, name, ha="center", va="center_baseline", fontsize=size)
