"""Checking the times of a table's row against each other, and against those of the other rows."""

from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

from ddcopt.importers.cells import CellReader
from ddcopt.importers.columns import MOMENTS
from ddcopt.importers.times import FAR_FROM_1970, show_moment

_EVENTS = ("release", "start", "end")  # in the order in which they happen
_HOUR = 3600
_DAY = 86_400


class RowTimes:
    """Corrects and checks the values that `cells` reads from a row."""

    def __init__(self, cells: CellReader) -> None:
        self.cells = cells

    def remove_placeholders(self, values: dict[str, Any]) -> list[str]:
        """Remove the times that stand for "never", such as a 0 among dates, and return their fields."""
        fields = [field for field in MOMENTS if field in values and self._is_zero(values[field])]
        if not fields or not self._other_times_are_dates:
            return []
        self.cells.account.state("assumed", "a time of 0 among dates stands for an empty cell")
        for field in fields:
            del values[field]
        return fields

    def settle_repeated_hour(self, values: dict[str, Any]) -> None:
        """Where clocks go back and an hour comes twice, take the first reading that fits the row."""
        repeated = self.cells.second_readings
        fields = [field for field in _EVENTS if field in values]
        if not any(values[field] in repeated for field in fields):
            return
        self.cells.account.count("assumed", "rows in an hour that comes twice, read as the first that fits")
        readings = [(values[field], repeated.get(values[field], values[field])) for field in fields]
        for times in product(*readings):
            settled = dict(zip(fields, times, strict=True))
            if list(times) == sorted(times) and not self.disagreement(values | settled):
                values |= settled
                return

    def disagreement(self, values: dict[str, Any]) -> str | None:
        """The fault of a row whose work is not its end less its start."""
        if not {"work", "start", "end"} <= values.keys():
            return None
        span = values["end"] - values["start"]
        difference = abs(values["work"] - span)
        slack = self._slack(values)
        if difference < slack:
            return None
        work, start, end = (self.cells.columns[field].title for field in ("work", "start", "end"))
        settle = f"--column end= takes {work!r}, and --column work= takes the difference"
        if self.cells.clock == "timestamps" and abs(difference - _HOUR) < slack:
            settle = f"if the clocks changed, give --time-zone, as in Europe/Berlin; otherwise {settle}"
        return (
            f"the columns disagree: {work!r} is {show_moment(values['work'], 'numbers')}, and {end!r} "
            f"less {start!r} is {show_moment(span, 'numbers')}; {settle}"
        )

    def _slack(self, values: dict[str, Any]) -> Decimal:
        """The least difference that the rounding of the three cells, or a brief set-up, cannot explain."""
        work = values["work"]
        unit = self.cells.columns["work"].unit or Decimal(1)
        work_step = unit / 10 if work % unit else unit
        in_minutes = self.cells.clock != "numbers" and not (values["start"] % 60 or values["end"] % 60)
        return max(work / 100, work_step, Decimal(60 if in_minutes else 3))

    def _is_zero(self, seconds: Decimal) -> bool:
        # Printed as a local time, 0 falls within a day of 1 January 1970.
        return seconds <= (0 if self.cells.clock == "numbers" else _DAY)

    @cached_property
    def _other_times_are_dates(self) -> bool:
        has_date = False
        for seconds in self.cells.every_value(_EVENTS):
            if seconds > FAR_FROM_1970:
                has_date = True
            elif not self._is_zero(seconds):
                return False
        return has_date
