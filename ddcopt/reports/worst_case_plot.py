"""A worst case's two schedules side by side, with each job as tall as its part of a pool or link."""

from itertools import islice, pairwise, permutations
from typing import NamedTuple

from matplotlib.axes import Axes

from ddcopt.comparing.worst_case import WorstCase
from ddcopt.files import PathLike
from ddcopt.problem.fields import show_amount
from ddcopt.problem.tables import Problem, schedule_of
from ddcopt.problem.timeline import Hold, holds_of
from ddcopt.problem.topology import Topology, in_kind_order
from ddcopt.reports.fitting import name_bar, name_rows
from ddcopt.reports.schedule_plot import mark_the_end, objective_text, share_time
from ddcopt.reports.series import Labels, Order, method_series
from ddcopt.reports.style import COLUMN, PALETTE, Size, add_legend, as_text, drawing, tint

_ROW_INCHES = 0.68  # an eighth of a row then holds a name
_LEAST_ROW_INCHES = 0.26  # two lines of a label
_USUAL_INCHES = 5.0  # rows get thinner to stay within this height, as far as their labels allow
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


def plot_worst_case(
    case: WorstCase,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """The policy's schedule beside the better one. A job is as tall as its part of a pool or link.

    With a `path` the figure is saved too. docs/figures.md explains the other parameters, in which the optimum
    is called "optimum".
    """
    names = case.result.method, case.against or "optimum"
    sides = dict(zip(names, (case.result, case.reference), strict=True))
    methods = method_series(names, {names[1]: case.reference_name, **(labels or {})}, order)
    problem = Problem(case.instance)
    holds = {name: holds_of(problem, schedule_of(problem, side.schedule)) for name, side in sides.items()}
    rows = _rows(problem.topology, {resource for side in holds.values() for resource in side})
    row_names = {_FULL / 2 - row: _label(problem.topology, each) for row, each in enumerate(rows)}
    height = 0.8 + max(_LEAST_ROW_INCHES * len(rows), min(_USUAL_INCHES, _ROW_INCHES * len(rows)))
    with drawing(COLUMN, height, path, len(sides), 2, ax=ax, size=size, sharey=True) as (_, panels):
        for axes, (name, series) in zip(panels, methods.items(), strict=True):
            for row, resource in enumerate(rows):
                axes.axhspan(-row, _FULL - row, color="#eaeaea", linewidth=0, zorder=0, label="capacity")
                _draw_row(axes, problem, holds[name].get(resource, []), -row, problem.capacity[resource])
            name_rows(axes, row_names)
            axes.set_ylim(min(0, 1 - len(rows)) - 0.06, _FULL + 0.06)
            mark_the_end(axes, sides[name])
            axes.set_title(f"{series.label}\n{objective_text(case.instance, sides[name])}")
        share_time(panels, case.instance)
        add_legend(panels[0])
    return panels[0]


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
    name = as_text(topology.nodes[node].name, 16)
    amount = show_amount(topology.capacity[resource])
    if resource == node:
        return f"{name}\n{amount}{_UNITS.get(topology.pools[node].kind, '')}"
    if resource == topology.uplink(node):
        return f"{name}\nuplink, {amount} Gb/s"
    return f"{name}\nlocal, {amount} GB"


def _draw_row(axes: Axes, problem: Problem, holds: list[Hold], bottom: float, capacity: int) -> None:
    scale = _FULL / capacity
    for hold, pieces in (as_rectangles(holds, capacity) or stacked(holds)).items():
        times = [time for piece in pieces for time in piece[:2]]
        floors = [bottom + scale * piece.floor for piece in pieces for _ in range(2)]
        tops = [floor + scale * hold.amount for floor in floors]
        fill = tint(_COLOURS[hold.job % len(_COLOURS)], 0.55)
        axes.fill_between(times, floors, tops, facecolor=fill, edgecolor="#333", linewidth=0.5)
        widest = max(pieces, key=lambda piece: piece.end - piece.start)
        floor = bottom + scale * widest.floor
        name_bar(
            axes, problem.jobs[hold.job].name, widest.start, floor, widest.end, floor + scale * hold.amount
        )
