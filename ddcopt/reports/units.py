"""Axes in the units that people use. The data keep their own unit, and only the ticks and the label change.

Call these functions after drawing, since they choose the unit by the axis' range.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator

from ddcopt.objectives.objective import Objective

# Each unit with its size, and the least range for which it is chosen. Both are in the unit of size 1.
Units = Mapping[str, tuple[float, float]]
TIME: Units = {
    "µs": (1e-6, 0),
    "ms": (0.001, 0.002),
    "s": (1, 2),
    "min": (60, 1000),
    "h": (3600, 5 * 3600),
    "days": (86_400, 5 * 86_400),
}
ENERGY: Units = {"J": (1, 0), "kJ": (1000, 5000), "kWh": (3.6e6, 3.6e6), "MWh": (3.6e9, 2e10)}
POWER: Units = {"W": (1, 0), "kW": (1000, 5000), "MW": (1e6, 5e6)}
BYTES: Units = {"GB": (1, 0), "TB": (1024, 10_000), "PB": (1024**2, 1e7)}


def number_text(value: float) -> str:
    """A number in full, with thousands separators and without the noise of floating point."""
    return f"{Decimal(f'{round(value, 12) + 0.0:.14g}'):,f}".replace("-", "−")


def unit_for(amount: float, units: Units) -> tuple[str, float]:
    """The name and the size of the unit that suits an amount."""
    return [(name, size) for name, (size, least) in units.items() if abs(amount) >= least][-1]


def unit_axis(axis: Axis, name: str, units: Units, factor: float = 1, origin: float = 0) -> None:
    """Label an axis "name (unit)", with ticks at round numbers of the unit, counted from `origin`.

    `factor` takes the data to the unit of size 1: seconds, joules, watts or GB.
    """
    unit, size = unit_for((max(axis.get_view_interval()) - origin) * factor, units)
    scale = factor / size
    axis.set_major_locator(_RoundInUnit(scale, origin, is_whole=units is TIME and scale == 1))
    axis.set_major_formatter(lambda value, _: number_text(round((value - origin) * scale, 6)))
    axis.set_label_text(f"{name} ({unit})")


def time_axis(axis: Axis, tick: Decimal | float | None, name: str = "time", start: int = 0) -> None:
    """Show an axis whose data are ticks of `tick` seconds in seconds, minutes, hours or days.

    `start` is the first release. On a clock that is far from 0 by then, time is counted from there.
    Without a `tick`, the axis stays in ticks.
    """
    if tick is None:
        count_axis(axis)
        axis.set_label_text(f"{name} (ticks)")
    elif start > 10 * (max(axis.get_view_interval()) - start):
        unit_axis(axis, f"{name} since tick {start:,}", TIME, float(tick), start)
    else:
        unit_axis(axis, name, TIME, float(tick))


def objective_axis(axis: Axis, objective: Objective, tick: Decimal | float | None = None) -> None:
    """Show an axis whose data are an objective's values in its `readable_unit`."""
    unit, _ = objective.readable_unit
    if unit == "ticks":
        time_axis(axis, tick, objective.name)
    elif unit == "J":
        unit_axis(axis, objective.name, ENERGY)
    else:
        axis.set_label_text(f"{objective.name} ({unit})")
    if objective.counts_jobs:
        count_axis(axis)


def percent_axis(axis: Axis) -> None:
    """Show an axis whose data are fractions in percent."""
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: number_text(100 * value) + "%")


def count_axis(axis: Axis) -> None:
    """Put ticks at whole numbers only."""
    axis.set_major_locator(_RoundInUnit(1, 0, is_whole=True))
    axis.set_major_formatter(lambda value, _: number_text(value))


def log_axis(axis: Axis) -> None:
    """Write the ticks of an axis that is logarithmic as plain numbers, as densely as they fit."""
    first, last = sorted(axis.get_view_interval())
    if last < 4 * first:
        axis.set_major_locator(MaxNLocator(4))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if last < 300 * first else (1,)))
    axis.set_major_formatter(lambda value, _: number_text(value))
    axis.set_minor_formatter("")


class _RoundInUnit(MaxNLocator):
    """Ticks at round values of (data - origin) * scale, and fewer of them where their text is long."""

    def __init__(self, scale: float, origin: float, is_whole: bool) -> None:
        super().__init__(steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1 if is_whole else 2)
        self.scale = scale
        self.origin = origin

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = ((end - self.origin) * self.scale for end in (vmin, vmax))
        axis: Any = self.axis
        letters = len(f"{high:,.0f}") if axis.axis_name == "x" else 0
        self.set_params(nbins=min(8, max(2, axis.get_tick_space() * 4 // max(4, letters))))
        return [tick / self.scale + self.origin for tick in super().tick_values(low, high)]
