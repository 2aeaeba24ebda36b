"""`plot`: a schedule's Gantt chart above the use of pools and links."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ddcopt.catalog import load
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.result_json import read_result
from ddcopt.problem.checker import check_schedule
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem
from ddcopt.reports.gantt import Gantt
from ddcopt.reports.history_plot import draw_history
from ddcopt.reports.style import PALETTE, as_text, new_figure, plot_style, save_figure
from ddcopt.reports.usage import UsageChart

_WIDTH = 10.0
_LABEL_WIDTH = 2.0
_HISTORY_HEIGHT = 2.4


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
    gantt = Gantt(instance, result.schedule)
    use = UsageChart(Problem(instance), result.schedule if usage else ())
    heights = [gantt.inches, *([use.inches] if use.strips else [])]
    shared_time = len(heights)
    heights += [_HISTORY_HEIGHT] if history else []
    with plot_style():
        figure = new_figure(_WIDTH, sum(heights) + 0.6 + 0.4 * len(heights))
        panels = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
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
        label_time(panels[shared_time - 1], instance)
        if history:
            draw_history(panels[-1], [result])
            panels[-1].set_title("Best schedule (solid) and lower bound (dashed) during the solve")
    return save_figure(figure, path)


def plot_side_by_side(instance: Instance, left: Result, right: Result, titles: tuple[str, str]) -> Figure:
    """Two schedules on one time scale, each job in its first pool and in the same colour on both sides."""
    results = [_drawable(instance, result) for result in (left, right)]
    charts = [Gantt(instance, result.schedule, every_pool=False) for result in results]
    horizon = max(result.makespan or 0 for result in results)
    height = min(6.0, max(chart.inches for chart in charts))
    with plot_style():
        figure = new_figure(_WIDTH, height + 0.9)
        for axes, chart, result, title in zip(figure.subplots(1, 2), charts, results, titles, strict=True):
            chart.draw(axes, horizon, (_WIDTH - _LABEL_WIDTH) / 2, height)
            axes.axvline(result.makespan or 0, color="#333", linewidth=0.8, linestyle="--")
            axes.set_title(as_text(title, 55))
            label_time(axes, instance)
    return figure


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


def label_time(axes: Axes, instance: Instance) -> None:
    """Make the horizontal axis one of time, in the instance's ticks."""
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlabel("time (s)" if instance.tick == 1 else f"time (ticks of {instance.tick:f} s)")
