"""A simulation over time: jobs, pools, uplinks and power."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ddcopt.files import PathLike
from ddcopt.reports.style import as_text, new_figure, plot_style, save_figure
from ddcopt.simulation import Simulation

_POINTS = 2000


def plot_simulation(simulation: Simulation, path: PathLike | None = None) -> Figure:
    """Draw the time series, and save it if a path is given."""
    series = simulation.time_series(_POINTS)
    blocked = {"dropped so far": "dropped"} if simulation.on_block == "drop" else {"waiting": "waiting"}
    panels = {
        "jobs": {"running": "running"} | blocked,
        "pools in use": {kind: f"utilisation.{kind}" for kind in simulation.utilisation},
        "uplinks in use": {level: f"link_utilisation.{level}" for level in simulation.link_utilisation},
        "power (W)": {"switches and transceivers": "power"} if simulation.energy else {},
    }
    panels = {title: columns for title, columns in panels.items() if columns}
    with plot_style():
        figure = new_figure(8, 0.8 + 1.7 * len(panels))
        rows = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (title, columns) in zip(rows, panels.items(), strict=True):
            lines = [axes.step(series["time"], series[name], where="post")[0] for name in columns.values()]
            axes.legend(
                lines, [as_text(name, 30) for name in columns], loc="upper left", bbox_to_anchor=(1, 1)
            )
            axes.set_ylabel(title)
            axes.set_ylim(0, 1.03 if title.endswith("in use") else None)
            axes.grid(axis="y")
            if title.endswith("in use"):
                axes.yaxis.set_major_formatter(PercentFormatter(1))
        rows[0].set_title(f"{as_text(simulation.policy)} on {as_text(simulation.instance.name)}")
        rows[-1].set_xlabel(f"time (ticks of {simulation.instance.tick:f} s)")
    return save_figure(figure, path)
