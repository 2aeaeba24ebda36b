"""Histories: a solve's best schedule and bound against wall time, and a simulation against its clock."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import count
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.objectives import find_objective
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.result import Result
from ddcopt.reports.series import Labels, Order, Series, method_series, nth_series
from ddcopt.reports.style import COLUMN, Size, add_legend, as_text, columns_that_fit, drawing
from ddcopt.reports.units import (
    POWER,
    count_axis,
    log_axis,
    objective_axis,
    percent_axis,
    time_axis,
    unit_axis,
)
from ddcopt.simulation import Simulation

_LEAST_PANEL_INCHES = 3
_EARLIEST_SECONDS = 0.001  # the time axis is logarithmic
_LOOKS: dict[str, dict[str, Any]] = {
    "best schedule": {"linestyle": "-"},
    "lower bound": {"linestyle": "--", "markerfacecolor": "white"},
}
_Step = tuple[float, int, str | None]  # the seconds, the new value or bound, and its source

_MOST_POINTS = 1000  # of a time series; a column is no wider in pixels


def plot_history(
    results: Result | PathLike | Sequence[Result | PathLike],
    path: PathLike | None = None,
    *,
    tick: float | None = None,
    ax: Axes | None = None,
    size: Size = None,
    labels: Labels = None,
    order: Order = None,
) -> Axes:
    """The best value and the lower bound against wall time, for one result or for several.

    Each instance and objective gets a panel, and each method a colour and a marker. With `tick`, the seconds
    of the instance's tick, values are times and not ticks. With a `path` the figure is saved too.
    docs/figures.md explains the other parameters.
    """
    listed = results if isinstance(results, list | tuple) else [results]
    panels: dict[str, list[Result]] = {}
    for source in listed:
        result = source if isinstance(source, Result) else read_result(source)  # type: ignore[arg-type]
        title = result.instance + f", {result.objective}" * (result.objective != "makespan")
        panels.setdefault(title, []).append(result)
    if not panels:
        raise InputError("there is no result to plot")
    drawn = [result for own in panels.values() for result in own]
    methods = method_series(map(_label, drawn), labels, order)
    columns = columns_that_fit(len(panels), _LEAST_PANEL_INCHES, size, ax)
    height = 0.2 + 1.7 * ceil(len(panels) / columns)
    with drawing(COLUMN, height, path, len(panels), columns, ax=ax, size=size) as (_, grid):
        for axes, (title, own) in zip(grid, panels.items(), strict=True):
            draw_history(axes, own, methods, tick)
            axes.set_title(as_text(title))
        keys = [Line2D([], [], **series.line_with(linestyle="-")) for series in methods.values()]
        if len(drawn) == 1:  # the legend has room to name the first and the last source of each line
            grid[0].set_title(f"{keys[0].get_label()} on {grid[0].get_title()}")
            keys = list(grid[0].lines)
        else:
            keys += [Line2D([], [], color="#555", label=name, **looks) for name, looks in _LOOKS.items()]
        add_legend(grid[-1], keys)
    return grid[0]


def plot_simulation(
    simulation: Simulation, path: PathLike | None = None, *, ax: Axes | None = None, size: Size = None
) -> Axes:
    """A simulation's jobs, pools, uplinks and power over time.

    With a `path` the figure is saved too. docs/figures.md explains `ax` and `size`.
    """
    table = simulation.time_series(_MOST_POINTS)
    blocked = {"dropped so far": "dropped"} if simulation.on_block == "drop" else {"waiting": "waiting"}
    panels = {
        "jobs": {"running": "running"} | blocked,
        "pools used": {kind: f"utilisation.{kind}" for kind in simulation.utilisation},
        "links used": {f"{each} uplinks": f"link_utilisation.{each}" for each in simulation.link_utilisation},
        "power": {"network power": "power"} if simulation.energy else {},
    }
    panels = {title: columns for title, columns in panels.items() if columns}
    numbers = count()
    height = 0.5 + 0.85 * len(panels)
    with drawing(COLUMN, height, path, len(panels), ax=ax, size=size, sharex=True) as (_, rows):
        for axes, (title, columns) in zip(rows, panels.items(), strict=True):
            for place, (label, column) in enumerate(columns.items()):
                looks = nth_series(next(numbers), label).line_with(markevery=(0.05 * place, 0.2))
                axes.step(table["time"], table[column], where="post", linewidth=0.8, **looks)
            axes.set(ylabel=title, ylim=(0, None))
            axes.grid(axis="y")
            if title == "power":
                unit_axis(axes.yaxis, title, POWER)
            else:
                (count_axis if title == "jobs" else percent_axis)(axes.yaxis)
        rows[0].set_title(f"{as_text(simulation.policy)} on {as_text(simulation.instance.name)}")
        time_axis(rows[-1].xaxis, simulation.instance.tick, start=first_release(simulation.instance))
        add_legend(rows[-1], [line for axes in rows for line in axes.lines])
    return rows[0]


def draw_history(
    axes: Axes,
    results: Sequence[Result],
    methods: Mapping[str, Series] | None = None,
    tick: Decimal | float | None = None,
) -> None:
    """A solid line for each result's best value and a dashed one for its bound, with a mark at each step."""
    if not any(result.history for result in results):
        raise InputError(f"the result on {results[0].instance} holds no history of schedules or bounds")
    objective = find_objective(results[0].objective)
    for result in results:
        series = methods[_label(result)] if methods else nth_series(0)
        for field, (name, looks) in zip(("value", "bound"), _LOOKS.items(), strict=True):
            if steps := _steps(result, field):
                seconds = [step[0] for step in steps]
                figures = [step[1] / objective.readable_unit[1] for step in steps]
                sources = ", then ".join(dict.fromkeys(filter(None, (steps[0][2], steps[-1][2]))))
                label = as_text(f"{name}: {sources}" if sources else name, 56)
                axes.step(
                    [*seconds, max(result.seconds, seconds[-1])],
                    [*figures, figures[-1]],
                    where="post",
                    markevery=slice(len(steps)),
                    **series.line_with(label=label, **looks),
                )
    axes.set(xscale="log", xlabel="wall time (s)")
    axes.margins(x=0.08, y=0.12)
    log_axis(axes.xaxis)
    objective_axis(axes.yaxis, objective, tick)
    axes.grid()


def _label(result: Result) -> str:
    return result.method + (" (cold)" if result.options.get("cold") else "")


def _steps(result: Result, field: str) -> list[_Step]:
    """The time, the figure and its source, for each change of the value or of the bound."""
    steps: list[_Step] = []
    for milestone in result.history:
        figure = getattr(milestone, field)
        source = milestone.schedule_source if field == "value" else milestone.bound_source
        # A bound of 0 says nothing, and would flatten the rest of the chart.
        is_telling = figure is not None and (figure > 0 or field == "value" or not result.value_bound)
        if is_telling and (not steps or figure != steps[-1][1]):
            steps.append((max(milestone.seconds, _EARLIEST_SECONDS), figure, source))
    return steps
