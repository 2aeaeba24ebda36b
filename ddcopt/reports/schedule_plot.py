"""One schedule with its use of pools and links, and two schedules side by side."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddcopt.catalog import load
from ddcopt.checking.schedules import check_schedule
from ddcopt.errors import InputError
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.objectives import find_objective
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem
from ddcopt.reports.fitting import LINE_INCHES
from ddcopt.reports.gantt_chart import LANE_INCHES, Gantt, draw_waits
from ddcopt.reports.history_plot import draw_history
from ddcopt.reports.style import PAGE, PALETTE, Size, add_legend, as_text, drawing, figure_size
from ddcopt.reports.units import ENERGY, TIME, number_text, time_axis, unit_for
from ddcopt.reports.usage_chart import MOST_STRIPS, UsageChart

_MOST_INCHES = 8.5  # the height of a figure, which must fit a page
_MOST_PANEL_INCHES = 4.5
_HISTORY_INCHES = 1.3


def plot(
    instance: Instance | PathLike,
    result: Result | PathLike,
    path: PathLike | None = None,
    *,
    title: str | None = None,
    usage: bool = True,
    history: bool = False,
    ax: Axes | None = None,
    size: Size = None,
) -> Axes:
    """A Gantt chart by pool, with the use of pools and links unless `usage` is False.

    Use is drawn against the capacity that any background load leaves. Under an objective on waiting, a
    panel shows each job's wait. `history` adds the best value and the bound against the solve's wall time.
    With a `path` the figure is saved too. docs/figures.md explains `ax` and `size`.
    """
    instance = load(instance)
    result = _drawable(instance, result)
    width, height = figure_size(size, ax, PAGE)
    height = height or _MOST_INCHES
    gantt = Gantt(instance, result.schedule, min(_MOST_PANEL_INCHES, height * (0.6 if usage else 1)))
    use = UsageChart(
        Problem(instance), result.schedule if usage else (), min(MOST_STRIPS, height / LINE_INCHES / 4)
    )
    heights = {
        "gantt": min(_MOST_PANEL_INCHES, gantt.inches),
        "waits": _waits_inches(instance) if _is_about_waiting(result) else 0,
        "use": use.inches,
        "history": _HISTORY_INCHES if history else 0,
    }
    heights = {name: inches for name, inches in heights.items() if inches}
    ratios = list(heights.values())
    total = min(_MOST_INCHES, sum(ratios) + 0.3 + 0.4 * len(ratios))
    letters = _letters(width)
    with drawing(PAGE, total, path, len(ratios), ax=ax, size=size, height_ratios=ratios) as (_, panels):
        panel = dict(zip(heights, panels, strict=True))
        gantt.draw(panel["gantt"], letters)
        panel["gantt"].set_title(as_text(_title(instance, result) if title is None else title, 160))
        if result.objective == "makespan" and result.lower_bound and result.status != "optimal":
            panel["gantt"].axvline(result.lower_bound, color=PALETTE[3], linestyle=":", label="lower bound")
        if "waits" in panel:
            draw_waits(panel["waits"], instance, result, letters)
        if use.strips:
            use.draw(panel["use"], letters)
        in_time = panels[:-1] if history else panels
        share_time(in_time, instance)
        for axes in in_time[:-1]:
            axes.set_xlabel("")
        if history:
            draw_history(panel["history"], [result], tick=instance.tick)
        add_legend(panels[-1], [key for axes in panels for key in axes.get_legend_handles_labels()[0]])
    return panels[0]


def plot_side_by_side(
    instance: Instance, left: Result, right: Result, titles: tuple[str, str], size: Size = None
) -> Figure:
    """Two schedules on one time scale: the jobs' waits if those are the objective, or else Gantt charts."""
    results = [_drawable(instance, result) for result in (left, right)]
    charts = [Gantt(instance, result.schedule, most_inches=0) for result in results]
    shows_waits = _is_about_waiting(left)
    height = _waits_inches(instance) if shows_waits else max(chart.inches for chart in charts)
    height = min(_MOST_PANEL_INCHES, height) + 0.8
    letters = _letters(figure_size(size, width=PAGE)[0] / 2)
    with drawing(PAGE, height, None, 2, 2, size=size, sharey=shows_waits) as (figure, panels):
        for axes, chart, result, title in zip(panels, charts, results, titles, strict=True):
            if shows_waits:
                draw_waits(axes, instance, result, letters)
            else:
                chart.draw(axes, letters)
            mark_the_end(axes, result)
            axes.set_title(as_text(title, 110))
        panels[1].set_ylabel("")
        share_time(panels, instance)
        add_legend(panels[0])
    return figure


def _is_about_waiting(result: Result) -> bool:
    """Whether the result's objective adds up when the jobs end, as the flow time does."""
    cost = find_objective(result.objective).cost
    return cost is not None and cost.depends_on_time


def mark_the_end(axes: Axes, result: Result) -> None:
    """Draw the makespan, if that is the objective."""
    if result.objective == "makespan":
        axes.axvline(result.makespan or 0, color="#333", linewidth=0.8, linestyle="--", label="makespan")


def share_time(panels: Sequence[Axes], instance: Instance) -> None:
    """Give panels one axis of time. It has room for the user's axes that share it too."""
    for axes in panels[1:]:
        axes.sharex(panels[0])
    start = first_release(instance)
    end = max(start + 1, *(axes.dataLim.x1 for axes in panels[0].get_shared_x_axes().get_siblings(panels[0])))
    for axes in panels:
        axes.set_xlim(start, start + 1.01 * (end - start))
        time_axis(axes.xaxis, instance.tick, start=start)


def objective_text(instance: Instance, result: Result) -> str:
    """A schedule's value in the unit that people use, such as "makespan 2.5 h"."""
    objective = find_objective(result.objective)
    if objective.drops_jobs:
        return f"{len(result.dropped):,} jobs dropped"
    unit, scale = objective.readable_unit
    amount = (result.value if objective.cost else result.makespan) or 0
    if unit == "ticks" and amount > 10 * (amount - first_release(instance)) and not objective.cost:
        return f"ends at tick {amount:,}"
    factor = float(instance.tick) if unit == "ticks" else 1 / scale
    size = 1.0
    if unit in ("ticks", "J"):
        unit, size = unit_for(amount * factor or 2, TIME if unit == "ticks" else ENERGY)
    name = "total " * bool(objective.cost and not objective.counts_jobs) + objective.name
    return f"{name} {number_text(round(amount * factor / size, 2))}\N{NO-BREAK SPACE}{unit}"


def _title(instance: Instance, result: Result) -> str:
    text = f"{instance.name}: {result.method}, {objective_text(instance, result)}"
    return text + " under side constraints" * result.constrained + " (optimal)" * (result.status == "optimal")


def _letters(inches: float) -> int:
    """The most letters of a row's name, beside a chart of this width."""
    return max(10, round(7 * inches))


def _waits_inches(instance: Instance) -> float:
    return min(2.5, LANE_INCHES * (len(instance.jobs) + 2))


def _drawable(instance: Instance, source: Result | PathLike) -> Result:
    result = source if isinstance(source, Result) else read_result(source)
    if result.makespan is None:
        raise InputError(f"there is no schedule to plot: the result's status is {result.status}")
    if violations := check_schedule(instance, result.schedule, result.dropped):
        raise InputError(f"the schedule is not valid for the instance {instance.name}: {violations[0]}")
    return result
