"""`plot_history`: how the best schedule and the best bound of a solve approached each other over time."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import Final

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.problem.result import Result
from ddcopt.reports.style import PALETTE, as_text, new_figure, plot_style, save_figure

_COLOURS = [colour for colour in PALETTE if colour != "#F0E442"]  # yellow lines vanish on white
_EARLIEST_SECONDS = 0.001  # the time axis is logarithmic
_VALUE_LINE: Final = "-"
_BOUND_LINE: Final = "--"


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
    return save_figure(history_figure(panels), path)


def history_figure(panels: Mapping[str, Sequence[Result]]) -> Figure:
    """One panel for each title, with the histories of its results."""
    if not panels:
        raise InputError("there is no result to plot")
    columns = min(2, len(panels))
    rows = ceil(len(panels) / columns)
    labels = (_label(result) for results in panels.values() for result in results)
    colours = dict(zip(dict.fromkeys(labels), cycle(_COLOURS), strict=False))
    with plot_style():
        figure = new_figure(7.5 if columns == 1 else 10, 0.8 + 2.8 * rows)
        grid = figure.subplots(rows, columns, squeeze=False).ravel()
        for axes, (title, results) in zip(grid, panels.items(), strict=False):
            draw_history(axes, results, colours)
            axes.set_title(as_text(title))
        for axes in grid[len(panels) :]:
            axes.remove()
        keys = [Line2D([], [], color=colour) for colour in colours.values()]
        keys += [Line2D([], [], color="#555", linestyle=dashes) for dashes in (_VALUE_LINE, _BOUND_LINE)]
        names = [*(as_text(label, 36) for label in colours), "best schedule", "lower bound"]
        figure.legend(keys, names, loc="outside right upper")
    return figure


def draw_history(axes: Axes, results: Sequence[Result], colours: Mapping[str, str] | None = None) -> None:
    """A solid line for each result's best value and a dashed one for its bound, with a dot at each step."""
    if not any(result.history for result in results):
        raise InputError(f"the result on {results[0].instance} holds no history of schedules or bounds")
    for result in results:
        colour = colours[_label(result)] if colours else PALETTE[0]
        for field, dashes in (("value", _VALUE_LINE), ("bound", _BOUND_LINE)):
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
    if last > 4 * first:
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_minor_formatter("{x:g}")
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.grid()


def _label(result: Result) -> str:
    return result.method + (" (cold)" if result.options.get("cold") else "")


def _steps(result: Result, field: str) -> list[tuple[float, int, str | None]]:
    """The time, the figure and its source, for each change of the value or of the bound."""
    steps: list[tuple[float, int, str | None]] = []
    for milestone in result.history:
        figure = getattr(milestone, field)
        source = milestone.schedule_source if field == "value" else milestone.bound_source
        # A bound of 0 says nothing, and would flatten the rest of the chart.
        is_telling = figure is not None and (figure > 0 or field == "value" or not result.value_bound)
        if is_telling and (not steps or figure != steps[-1][1]):
            steps.append((max(milestone.seconds, _EARLIEST_SECONDS), figure, source))
    return steps


def _name_sources(axes: Axes, steps: list[tuple[float, int, str | None]], above: bool) -> None:
    """Name the sources of the first step and of the last. The names between them would overlap."""
    named = {source: (seconds, figure) for seconds, figure, source in (steps[0], steps[-1]) if source}
    for source, point in named.items():
        offset = (2, 5 if above else -11)
        axes.annotate(as_text(source, 30), point, offset, textcoords="offset points", fontsize=7.5)
