"""Text that shows only where it fits. That is decided as the figure is drawn, so it holds at any size."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import Locator
from matplotlib.transforms import Bbox

from ddcopt.reports.style import SMALL_TEXT, as_text

LINE_INCHES = 0.115  # the height of a line of small text
_INK_SHARE = 0.7  # of a line's height


def name_bar(axes: Axes, name: str, left: float, bottom: float, right: float, top: float) -> None:
    """Write a name into a rectangle of the data, if it fits there whole or shortened."""
    axes.add_artist(_BarName(name, Bbox.from_extents(left, bottom, right, top)))


def name_rows(axes: Any, names: dict[float, str]) -> None:
    """Write names beside these heights, but none that would run into the one before it."""
    lines = 1 + max((name.count("\n") for name in names.values()), default=0)
    axes.yaxis.set_major_locator(_SpacedTicks(list(names), lines * LINE_INCHES))
    axes.yaxis.set_major_formatter(lambda height, _: names.get(height, ""))
    axes.tick_params(axis="y", length=0)


class _BarName(Text):
    def __init__(self, name: str, bar: Bbox) -> None:
        x, y = bar.get_points().mean(axis=0)
        super().__init__(x, y, as_text(name), size=SMALL_TEXT, ha="center", va="center_baseline")
        self.set_in_layout(False)
        self._spellings = dict.fromkeys(as_text(name, letters) for letters in (24, 12, 7))
        self._bar = bar

    def draw(self, renderer: Any) -> None:
        width, height = map(abs, self._bar.transformed(self.get_transform()).size)
        self.set_visible(True)
        for spelling in self._spellings:
            self.set_text(spelling)
            extent = self.get_window_extent(renderer)
            if extent.width <= width and _INK_SHARE * extent.height <= height:
                super().draw(renderer)
                return
        self.set_visible(False)


class _SpacedTicks(Locator):
    def __init__(self, heights: Sequence[float], inches: float) -> None:
        self._heights = heights
        self._inches = inches

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = axis.get_view_interval()
        least_step = abs(high - low) * self._inches * axis.figure.dpi / axis.axes.bbox.height
        kept: list[float] = []
        for height in self._heights:
            if not kept or abs(height - kept[-1]) >= least_step:
                kept.append(height)
        return kept
