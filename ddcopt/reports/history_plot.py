"""Histories: a solve's best schedule and bound against wall time, and a simulation against its clock."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.problem.result import Result
from ddcopt.reports.style import FIRST_COLOUR, LINE_COLOURS, as_text, drawing
from ddcopt.simulation import Simulation

_EARLIEST_SECONDS = 0.001  # the time axis is logarithmic
_DASHES: dict[str, Any] = {"value": "-", "bound": "--"}
_Step = tuple[float, int, str | None]  # the seconds, the new value or bound, and its source

_MOST_POINTS = 2000  # of a time series; a figure is no wider in pixels


def plot_history(
    results: Result | PathLike | Sequence[Result | PathLike], path: PathLike | None = None
) -> Figure:
    """The best value and the lower bound against wall time, for one result or for several.

    Each instance gets a panel, and each method a colour. With a `path` the figure is saved too.
    """
    listed = results if isinstance(results, list | tuple) else [results]
    panels: dict[str, list[Result]] = {}
    for source in listed:
        result = source if isinstance(source, Result) else read_result(source)  # type: ignore[arg-type]
        panels.setdefault(result.instance, []).append(result)
    return history_figure(panels, path)


def plot_simulation(simulation: Simulation, path: PathLike | None = None) -> Figure:
    """A simulation's jobs, pools, uplinks and power over time. With a `path` the figure is saved too."""
    series = simulation.time_series(_MOST_POINTS)
    blocked = {"dropped so far": "dropped"} if simulation.on_block == "drop" else {"waiting": "waiting"}
    panels = {
        "jobs": {"running": "running"} | blocked,
        "pools in use": {kind: f"utilisation.{kind}" for kind in simulation.utilisation},
        "uplinks in use": {level: f"link_utilisation.{level}" for level in simulation.link_utilisation},
        "power (W)": {"switches and transceivers": "power"} if simulation.energy else {},
    }
    panels = {title: columns for title, columns in panels.items() if columns}
    with drawing(8, 0.8 + 1.7 * len(panels), path, len(panels), sharex=True) as (figure, rows):
        for axes, (title, columns) in zip(rows, panels.items(), strict=True):
            lines = [axes.step(series["time"], series[name], where="post")[0] for name in columns.values()]
            axes.legend(
                lines, [as_text(name, 30) for name in columns], loc="upper left", bbox_to_anchor=(1, 1)
            )
            is_share = title.endswith("in use")
            axes.set(ylabel=title, ylim=(0, 1.03 if is_share else None))
            axes.grid(axis="y")
            if is_share:
                axes.yaxis.set_major_formatter(PercentFormatter(1))
        rows[0].set_title(f"{as_text(simulation.policy)} on {as_text(simulation.instance.name)}")
        rows[-1].set_xlabel(f"time (ticks of {simulation.instance.tick:f} s)")
    return figure


def history_figure(panels: Mapping[str, Sequence[Result]], path: PathLike | None = None) -> Figure:
    """One panel for each title, with the histories of its results."""
    if not panels:
        raise InputError("there is no result to plot")
    columns = min(2, len(panels))
    rows = ceil(len(panels) / columns)
    labels = (_label(result) for results in panels.values() for result in results)
    colours = dict(zip(dict.fromkeys(labels), cycle(LINE_COLOURS)))
    with drawing(7.5 if columns == 1 else 10, 0.8 + 2.8 * rows, path, len(panels), columns) as (figure, grid):
        for axes, (title, results) in zip(grid, panels.items(), strict=False):
            draw_history(axes, results, colours)
            axes.set_title(as_text(title))
        keys = [Line2D([], [], color=colour) for colour in colours.values()]
        keys += [Line2D([], [], color="#555", linestyle=dashes) for dashes in _DASHES.values()]
        names = [*(as_text(label, 36) for label in colours), "best schedule", "lower bound"]
        figure.legend(keys, names, loc="outside right upper")
    return figure


def draw_history(axes: Axes, results: Sequence[Result], colours: Mapping[str, str] | None = None) -> None:
    """A solid line for each result's best value and a dashed one for its bound, with a dot at each step."""
    if not any(result.history for result in results):
        raise InputError(f"the result on {results[0].instance} holds no history of schedules or bounds")
    for result in results:
        colour = colours[_label(result)] if colours else FIRST_COLOUR
        for field, dashes in _DASHES.items():
            steps = _steps(result, field)
            if not steps:
                continue
            seconds, figures, _ = zip(*steps, strict=True)
            ends = [*seconds, max(result.seconds, seconds[-1])], [*figures, figures[-1]]
            axes.step(*ends, where="post", color=colour, linestyle=dashes, linewidth=1.4)
            axes.plot(seconds, figures, "o", color=colour, markersize=3)
            if len(results) == 1:
                _name_sources(axes, steps, above=field == "value")
    axes.set(xscale="log", xlabel="wall seconds", ylabel=as_text(results[0].objective))
    axes.margins(x=0.08, y=0.12)
    first, last = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if last < 1000 * first else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("" if last > 4 * first else "{x:g}")
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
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


def _name_sources(axes: Axes, steps: list[_Step], above: bool) -> None:
    """Name the sources of the first step and of the last. The names between them would overlap."""
    named = {source: (seconds, figure) for seconds, figure, source in (steps[0], steps[-1]) if source}
    for source, point in named.items():
        offset = (2, 5 if above else -11)
        axes.annotate(as_text(source, 30), point, offset, textcoords="offset points", fontsize=7.5)
