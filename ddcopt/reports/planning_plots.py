"""The pictures for planning: a frontier, a table of sizes, and the data centre as a tree."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from ddcopt.comparing.statistics import marked
from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.objectives import find_objective
from ddcopt.planning.description import node_traits, pool_size, uplink_text
from ddcopt.planning.scarcity import node_type
from ddcopt.problem.datacenter import Pool
from ddcopt.problem.topology import NONE, Topology, in_kind_order
from ddcopt.reports.style import FIRST_COLOUR, LINE_COLOURS, PALETTE, as_text, drawing

_MOST_MARKERS = 40  # on one curve; more would hide it
_SIZE_CURVES = {
    "blocking": "jobs blocked",
    "makespan": "makespan (ticks)",
    "flow": "mean wait (ticks)",
    "tardiness": "all waiting beyond the limit (ticks)",
}

_MOST_ROWS = 48  # of the tree; a switch shows fewer of its children until it fits
_ROW_INCHES = 0.48
_LINK_INCHES = 1.5  # between a box and those below it, for the label of an uplink
_LETTER_INCHES = 0.066


def plot_frontier(table: pd.DataFrame, path: PathLike | None = None) -> Figure:
    """Draw a table from `ddcopt.frontier`, and save it if there is a `path` (.png, .pdf or .svg).

    The true frontier lies in the band between the line of the best schedules and that of the bounds.
    """
    if table.empty or "objective" not in table.attrs:
        raise InputError("there is nothing to draw: give a table from ddcopt.frontier that has a point")
    objective = find_objective(table.attrs["objective"])
    unit, scale = objective.readable_unit
    with drawing(7.5, 4, path) as (figure, [axes]):
        _draw_frontier(axes, table, scale)
        _draw_policies(axes, table, scale)
        axes.set(
            xlabel="makespan (ticks)",
            ylabel=f"{objective.name} ({unit})",
            title=as_text(table.attrs["instance"]),
        )
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
        if objective.counts_jobs:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
        figure.legend(loc="outside right upper")
    return figure


def plot_size(table: pd.DataFrame, path: PathLike | None = None) -> Figure:
    """Draw a table of `ddcopt.size`: the optimum's band, each policy's curve and the requirement.

    The table has points far from the answer only if it was made with `curve=True`. A table of `pooling` is
    drawn as the total memory against the part of it that is pooled.
    """
    if "trials" not in table.attrs:
        raise InputError("plot_size takes the table that ddcopt.size returned")
    with drawing(7.5, 4.2, path) as (figure, [axes]):
        if "pooled" in table:
            _draw_pooling(axes, table)
        else:
            _draw_curves(axes, table)
        title = f"{as_text(table.attrs['instance'], 40)}: {as_text(table.attrs['requirement'], 90)}"
        axes.set_title(title, wrap=True)
        axes.grid(axis="y")
        figure.legend(loc="outside right center")
    return figure


def plot_datacenter(datacenter: DatacenterSource, path: PathLike | None = None, *, title: str = "") -> Figure:
    """Draw switches, pools and uplinks. With a `path` (.png, .pdf or .svg) the figure is saved too."""
    topology = Topology(load_datacenter(datacenter))
    tree = _Tree(topology)
    for branches in (_MOST_ROWS, 12, 8, 6, 4, 3, 2, 1):
        roots = tree.boxes_below(NONE, branches)
        if (rows := sum(root.rows() for root in roots) or 1) <= _MOST_ROWS:
            break
    lefts = [0.1]
    level = roots
    while level:
        lefts.append(lefts[-1] + max(box.inches() for box in level) + _LINK_INCHES)
        level = [inner for box in level for inner in box.below]
    width = max(4.0, lefts[-1] - _LINK_INCHES + 0.2)
    with drawing(width + 0.1, rows * _ROW_INCHES + 0.7, path) as (figure, [axes]):
        axes.set(xlim=(0, width), ylim=(rows, 0), title=as_text(title or "Data centre", 40))
        axes.set_axis_off()
        figure.supxlabel("× n: n equal ones under the same switch", size=7, color="#444")
        _draw_boxes(axes, roots, 0, lefts, None)
    return figure


def _draw_frontier(axes: Axes, table: pd.DataFrame, scale: float) -> None:
    """A schedule holds from its makespan on, and a bound up to its deadline."""
    schedules = [*zip(table["makespan"], table["value"], strict=True)]
    bounds = [*zip(table["finish_by"], table["value_bound"], strict=True)]
    for policy in table.attrs["policies"]:
        schedules.append((policy["makespan"], policy["value"]))
        bounds.append((policy["makespan"], policy["optimum_min"]))
    ticks = sorted({tick for tick, _ in (*schedules, *bounds)})
    best = np.array([min(value for end, value in schedules if end <= tick) for tick in ticks]) / scale
    least = np.array([max([0, *(bound for by, bound in bounds if by >= tick)]) for tick in ticks]) / scale
    # Between two ticks, the best value is that of the earlier one, and the bound that of the later one.
    across = np.repeat(ticks, 2)
    upper = np.repeat([best[0], *best], 2)[1:-1]
    lower = np.repeat([*least, least[-1]], 2)[1:-1]
    axes.fill_between(across, lower, upper, color=FIRST_COLOUR, alpha=0.18, linewidth=0, label="in doubt")
    axes.plot(across, lower, color=FIRST_COLOUR, linewidth=0.8, linestyle="--", label="bound")
    axes.plot(across, upper, color=FIRST_COLOUR, linewidth=1.6, label="best schedule")
    for is_proven, own in table.groupby(table["status"] == "optimal"):
        label, face = ("proven point", FIRST_COLOUR) if is_proven else ("open point", "white")
        axes.plot(
            own["finish_by"], own["value"] / scale, "o", color=FIRST_COLOUR, mfc=face, ms=5, label=label
        )
    earliest = table.attrs["makespan_bound"]
    if earliest is not None and earliest < ticks[0]:
        axes.axvspan(earliest, ticks[0], color="#888888", alpha=0.15, linewidth=0, label="may be reachable")


def _draw_policies(axes: Axes, table: pd.DataFrame, scale: float) -> None:
    """Policies that coincide share a dot."""
    names = defaultdict(list)
    for policy in table.attrs["policies"]:
        names[policy["makespan"], policy["value"]].append(marked(policy["method"], policy["rescued"]))
    for ((makespan, value), own), colour, marker in zip(
        names.items(), cycle(LINE_COLOURS[1:]), cycle("s^DvP<X>*h")
    ):
        axes.plot(makespan, value / scale, marker, color=colour, ms=6, label=as_text(", ".join(own), 36))


def _policies(table: pd.DataFrame) -> list[tuple[str, dict[str, Any]]]:
    """Each policy with its style. The first colour is the optimum's."""
    names = table.method[table.untried.notna()].unique()
    return [
        (name, {"color": colour, "marker": marker, "label": as_text(name, 24)})
        for name, colour, marker in zip(names, cycle(PALETTE[1:]), cycle("os^Dv<>P"))
    ]


def _draw_curves(axes: Axes, table: pd.DataFrame) -> None:
    facts = table.attrs
    trials = pd.DataFrame(facts["trials"], columns=["method", "capacity", "value", "bound"])
    trials = trials.astype({"capacity": float, "value": float, "bound": float})
    is_blocking = facts["objective"] == "blocking"
    scale = 1 / max(1, facts["jobs"]) if facts["objective"] in ("blocking", "flow") else 1
    origin = facts["flow_without_waits"] if facts["objective"] == "flow" else 0
    trials[["value", "bound"]] -= origin
    answers = pd.concat([table.capacity, table.capacity_bound, table.fails_again]).replace(np.inf, np.nan)
    today = table.today.iloc[0] / facts["copies"]
    most = answers.max()
    if table.capacity.notna().any():  # the leaps in search of a first schedule would crowd the rest
        towards_today = np.fmin(today, 3 * most) if most else today
        trials = trials[trials.capacity <= np.fmax(1.5 * most, towards_today) + 3 * facts["step"]]
    optimisers = table[table.untried.isna()]
    if len(optimisers) and len(trials):
        last_refuted = min(optimisers.capacity_bound.max() - facts["step"], trials.capacity.max())
        refutation = pd.DataFrame({"capacity": [last_refuted], "bound": [facts["limit"] - origin + 1.0]})
        is_in_view = last_refuted >= trials.capacity.min()
        _draw_band(axes, pd.concat([trials, refutation]) if is_in_view else trials, scale)
    for name, style in _policies(table):
        runs = trials[trials.method == name].sort_values("capacity")
        size = 3 if len(runs) <= _MOST_MARKERS else 0
        axes.plot(runs.capacity, runs.value * scale, linewidth=1, markersize=size, **style)
        found = table[table.method == name].iloc[0]
        at_least_size = runs[runs.capacity == found.capacity]
        style["label"] = "_"  # the curve is in the legend already
        axes.plot(at_least_size.capacity, at_least_size.value * scale, markersize=8, **style)
    limit = (facts["limit"] - origin) * scale
    axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="requirement")
    if optimisers.capacity.notna().any():
        ends = [optimisers.capacity_bound.max(), optimisers.capacity.min()]
        axes.plot(
            ends, [limit, limit], "k|-", linewidth=3, markersize=14, markeredgewidth=2, label="least size"
        )
    left, right = axes.get_xlim()
    if left <= today <= right:
        axes.axvline(today, color="grey", linestyle=":", label="today")
    unit = f" ({as_text(facts['unit'])})" if facts["unit"] not in ("", "hosts", "racks") else ""
    axes.set(xlabel=as_text(facts["what"]) + unit, ylabel=_SIZE_CURVES[facts["objective"]])
    axes.xaxis.set_major_locator(MaxNLocator(integer=facts["step"] % 1 == 0))
    axes.yaxis.set_major_formatter(PercentFormatter(1) if is_blocking else StrMethodFormatter("{x:,.15g}"))


def _draw_band(axes: Axes, trials: pd.DataFrame, scale: float) -> None:
    """A schedule holds for every larger size, and a bound for every smaller one."""
    by_size = trials.groupby("capacity")
    upper = by_size.value.min().cummin().ffill() * scale
    lower = by_size.bound.max()[::-1].cummax().ffill()[::-1] * scale
    # Between two sizes that were tried, only the smaller one's schedule and the larger one's bound hold.
    sizes = np.repeat(upper.index, 2)[1:-1]
    between = np.repeat(lower.to_numpy()[1:], 2), np.repeat(upper.to_numpy()[:-1], 2)
    axes.fill_between(sizes, *between, color=FIRST_COLOUR, alpha=0.15, linewidth=0, label="optimum lies here")
    axes.plot(
        upper.index, upper, color=FIRST_COLOUR, linewidth=1.5, drawstyle="steps-post", label="best schedule"
    )
    axes.plot(
        lower.index, lower, ":", color=FIRST_COLOUR, linewidth=1.2, drawstyle="steps-pre", label="lower bound"
    )


def _draw_pooling(axes: Axes, table: pd.DataFrame) -> None:
    optimisers = table[table.untried.isna()].replace({"total_bound": {np.inf: np.nan}}).groupby("pooled")
    if len(optimisers):
        upper = optimisers.total.min()
        lower = optimisers.total_bound.max()
        axes.fill_between(upper.index, lower, upper, color=FIRST_COLOUR, alpha=0.2, linewidth=0)
        axes.plot(upper.index, upper, "o-", color=FIRST_COLOUR, markersize=4, label="best schedule")
        axes.plot(lower.index, lower, "_:", color=FIRST_COLOUR, label="lower bound")
    if len(optimisers) and "unwired_total" in table:
        shared = optimisers.unwired_total.min()
        axes.plot(shared.index, shared, "o--", color="#777", markersize=3, label="without the wiring")
    for name, style in _policies(table):
        rows = table[table.method == name]
        axes.plot(rows.pooled, rows.total, linewidth=1, markersize=4, **style)
    axes.set(xlabel="part of the memory that is pooled", ylabel="least total memory (GB)")
    parts = table.pooled.unique()
    axes.set_xticks(parts, [f"{100 * part:g}%" if part else "no pool" for part in parts])


class _Box(NamedTuple):
    """A switch or a pool of the tree, with the boxes of what hangs from it."""

    lines: list[str]
    colour: str
    uplink: str = ""
    below: Sequence["_Box"] = ()

    def rows(self) -> int:
        return sum(box.rows() for box in self.below) or 1

    def inches(self) -> float:
        return 0.15 + _LETTER_INCHES * max(map(len, self.lines))


class _Tree:
    """Makes the boxes. Subtrees that look the same are drawn once, whichever hosts their cables lead to."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.traits = node_traits(topology)
        self.type_of: dict[int, int] = {}
        numbers: dict[Hashable, int] = {}
        for number in topology.bottom_up:
            node = topology.nodes[number]
            below = sorted(self.type_of[child] for child in topology.children.get(number, ()))
            looks = (node_type(node), pool_size(node), uplink_text(node), *self.traits[number], *below)
            self.type_of[number] = numbers.setdefault(looks, len(numbers))

    def boxes_below(self, parent: int, branches: int) -> list[_Box]:
        children = self.topology.children.get(parent, [])
        copies = Counter(self.type_of[child] for child in children)
        first = {self.type_of[child]: child for child in reversed(children)}
        drawn = dict(copies.most_common(branches))
        boxes = [self._box(first[kind], count, branches) for kind, count in copies.items() if kind in drawn]
        if left_out := len(children) - sum(drawn.values()):
            boxes.append(_Box([f"{left_out:,} more, of {len(copies) - len(drawn):,} other types"], "#ffffff"))
        return boxes

    def _box(self, number: int, copies: int, branches: int) -> _Box:
        node = self.topology.nodes[number]
        heading = as_text(node.name, 32) + (f"  × {copies:,}" if copies > 1 else "")
        traits = self.traits[number]
        colour = "#777777"
        if isinstance(node, Pool):
            traits = [pool_size(node) + (f" {node.kind}" if node.kind != "cpu" else ""), *traits]
            kinds = in_kind_order([*self.topology.pools_of_kind, "cpu", "memory", "storage", "accelerator"])
            colour = PALETTE[kinds.index(node.kind) % (len(PALETTE) - 1)]
        lines = [heading, *([as_text(", ".join(traits), 80)] if traits else [])]
        return _Box(lines, colour, uplink_text(node), self.boxes_below(number, branches))


def _draw_boxes(
    axes: Axes, boxes: Sequence[_Box], top: int, lefts: list[float], above: tuple[float, float] | None
) -> None:
    """`above` is where the uplinks of these boxes end."""
    for box in boxes:
        left = lefts[0]
        middle = top + box.rows() / 2
        if above is not None:
            fork = left - _LINK_INCHES + 0.1
            axes.plot(
                [above[0], fork, fork, left], [above[1], above[1], middle, middle], color="#999", lw=0.9
            )
            axes.text(left - 0.1, middle - 0.04, box.uplink, ha="right", va="bottom", size=7, color="#444")
        pale = tuple(0.82 + 0.18 * part for part in to_rgb(box.colour))
        frame = {"boxstyle": "round,pad=0.35", "facecolor": pale, "edgecolor": box.colour}
        axes.text(left, middle, "\n".join(box.lines), va="center", size=8, bbox=frame)
        _draw_boxes(axes, box.below, top, lefts[1:], (left, middle))
        top += box.rows()
