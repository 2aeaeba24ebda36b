"""What all figures share: their size, their panels, their legend, users' text kept as text, and saving.

`series.py` has the methods' labels, order and looks, and `units.py` the axes' units. A plot reads:

    def plot_something(table, path=None, *, ax=None, size=None, labels=None, order=None) -> Axes:
        methods = method_series(table["method"], labels, order)
        with drawing(COLUMN, 2.0, path, ax=ax, size=size) as (_, [axes]):
            for method, series in methods.items():
                axes.plot(..., **series.line)
            percent_axis(axes.yaxis)
            add_legend(axes)
        return axes

A plot draws on its panels alone, never on the figure, which may be the user's.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.text import Text
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import ScaledTranslation

from ddcopt.errors import InputError
from ddcopt.files import PathLike, atomic_path
from ddcopt.reports.units import number_text

Size = float | tuple[float, float] | None  # inches: a width, or a width and a height
COLUMN = 3.3  # inches: one column of a paper
PAGE = 7.0  # inches: both columns
SMALL_TEXT = 7  # points; nothing is smaller
# Okabe and Ito's colours, which stay apart under every common colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
FIRST_COLOUR = PALETTE[0]  # of what a figure is mainly about, such as the optimum
# Yellow lines vanish on white. With grey and wine, the optimum and eight methods have a colour each.
LINE_COLOURS = (*PALETTE[:6], PALETTE[7], "#777777", "#882255")
_LEAST_INCHES = 1
_MOST_INCHES = 50
_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NO_GLYPH = "the font lacks some letters of the names; list one that has them in matplotlib's font.family"
_STYLE = Path(__file__).with_name("figures.mplstyle")


@contextmanager
def drawing(
    width: float,
    height: float,
    path: PathLike | None = None,
    panels: int = 1,
    columns: int = 1,
    *,
    ax: Axes | None = None,
    size: Size = None,
    sharex: bool = False,
    sharey: bool = False,
    **grid: Any,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure and its panels, row by row. With a `path` the whole figure is saved at the end.

    `width` and `height` are the plot's own choice in inches, and the user's `size` overrides them. Unless
    the user sets the height, the figure grows by that of its legend. With `ax`, the panels divide its
    space and it becomes the first of them. `grid` goes to matplotlib's `GridSpec`, as `height_ratios` does.

    Our style holds inside the block alone, and a new figure needs no display and no closing. At the end,
    titles and axis labels are wrapped to their panels, and plain numbers get thousands separators.
    """
    width, chosen_height = figure_size(size, ax, width)
    with matplotlib.rc_context(fname=_STYLE), _one_warning_for_missing_letters():
        if ax is None:
            figure: Any = _Figure(figsize=(width, chosen_height or height), layout="constrained")
            figure.may_grow = chosen_height is None
            ax = figure.add_subplot(axes_class=_Axes)
        else:
            _restyle(ax)
        assert ax is not None
        figure = ax.figure.figure  # the whole figure, if `ax` is in a subfigure
        own = _divide(ax, panels, columns, grid)
        for number, axes in enumerate(own[1:], 1):
            if sharex:
                axes.sharex(ax)
            if sharex and number >= columns:
                own[number - columns].tick_params(labelbottom=False)
            if sharey:
                axes.sharey(ax)
                axes.tick_params(labelleft=number % columns == 0)
        yield figure, own
        _finish(own)
    if path is not None:
        save_figure(figure, path)


def figure_size(size: Size, ax: Axes | None = None, width: float = COLUMN) -> tuple[float, float | None]:
    """The width in inches that a plot has, which is `width` unless the user chose, and any chosen height.

    Raises `InputError` if `size` is no size, or comes together with `ax`.
    """
    if ax is not None:
        if size is not None or not isinstance(ax, Axes):
            raise InputError("ax must be one matplotlib Axes, and takes no size: its figure has one already")
        lay_out(ax)
        return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
    try:
        inches = np.array(width if size is None else size, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        inches = []
    is_in_range = size is None or all(_LEAST_INCHES <= side <= _MOST_INCHES for side in inches)
    if len(inches) not in (1, 2) or not is_in_range:
        raise InputError(
            "a figure's size must be a width, or a width and a height, "
            f"of {_LEAST_INCHES} to {_MOST_INCHES} inches, not {size!r}"
        )
    return inches[0], inches[1] if len(inches) == 2 else None


def columns_that_fit(panels: int, least_inches: float, size: Size, ax: Axes | None = None) -> int:
    """How many of the panels go side by side, if each needs this width."""
    return min(panels, max(1, int(figure_size(size, ax)[0] // least_inches)))


def add_legend(axes: Axes, handles: Sequence[Artist] | None = None) -> None:
    """A legend below the plot, where it covers no data, in as many columns as fit.

    Call it last, on a panel of the lowest row. `handles` carry their labels, and are by default all
    that has a label on `axes`. Of equal labels the first is shown.
    """
    keys: dict[str, Artist] = {}
    for handle in axes.get_legend_handles_labels()[0] if handles is None else handles:
        keys.setdefault(str(handle.get_label()), handle)
    figure: Any = axes.figure
    owner: Any = figure if isinstance(figure, _Figure) else axes
    place: dict[str, Any] = {"loc": "outside lower center"}
    if owner is axes:
        lay_out(axes)
        depth = axes.bbox.y0 - (axes.xaxis.get_tightbbox() or axes.bbox).y0
        below = axes.transAxes + ScaledTranslation(0, -depth / figure.dpi, figure.dpi_scale_trans)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    for columns in sorted({ceil(len(keys) / rows) for rows in range(1, len(keys) + 1)}, reverse=True):
        legend = owner.legend(list(keys.values()), list(keys), ncols=columns, **place)
        extent = legend.get_window_extent()
        if columns == 1 or extent.width <= 0.98 * owner.bbox.width:
            if owner is figure and figure.may_grow:
                figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)
            return
        legend.remove()


def lay_out(axes: Axes) -> None:
    """Give the panels the places that they will have in the file, so that `axes.bbox` shows what fits."""
    figure: Any = axes.figure.figure
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def tint(colour: str, strength: float) -> str:
    """A colour mixed with white. Unlike a transparent one, it is the same in EPS and in print."""
    return to_hex(tuple(1 - strength * (1 - np.array(to_rgb(colour)))))


def as_text(value: object, longest: int = 60) -> str:
    """Users' text for a title, label or legend: on one line, of bounded length, and never mathematics."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
    if len(text) > longest:
        text = text[: longest // 2] + "…" + text[len(text) - (longest - 1) // 2 :]
    text = text.replace("$", r"\$")
    return "\u200b" + text if text.startswith("_") else text  # legends leave out what starts with _


def figure_format(path: PathLike) -> str:
    """The format that a figure's file name ends in. Raises `InputError` if it is none that we write."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FIGURE_SUFFIXES:
        raise InputError(f"{path}: a figure's file name must end in one of {', '.join(_FIGURE_SUFFIXES)}")
    return suffix[1:]


def figure_bytes(figure: Figure, file_format: str, dpi: int | None = None) -> bytes:
    """The content of a figure's file, which is the same every time."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    buffer = io.BytesIO()
    with matplotlib.rc_context(fname=_STYLE), _one_warning_for_missing_letters():
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=undated.get(file_format))
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike, dpi: int | None = None) -> None:
    """Save any matplotlib figure for print: at exactly its size, with its fonts embedded, and at 300 dpi.

    The format is the one that the file name ends in: .pdf, .eps, .svg, .png or .jpg.
    """
    with atomic_path(path) as scratch:
        scratch.write_bytes(figure_bytes(figure, figure_format(path), dpi))


@contextmanager
def _one_warning_for_missing_letters() -> Iterator[None]:
    """matplotlib warns of each missing letter by itself, and a name in Chinese has many."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(_NO_GLYPH if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=1)


def _restyle(axes: Axes) -> None:
    """Make the user's axes look like the panels that may join them."""
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_linewidth(matplotlib.rcParams["axes.linewidth"])
    axes.tick_params(which="both", labelsize=SMALL_TEXT, grid_color=matplotlib.rcParams["grid.color"])
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set_fontsize(matplotlib.rcParams["axes.labelsize"])


def _divide(first: Axes, panels: int, columns: int, grid: dict[str, Any]) -> list[Axes]:
    if panels == 1:
        return [first]
    figure: Any = first.figure
    if not figure.figure.get_constrained_layout():  # nothing else will make room for the panels' text
        grid = {"hspace": 0.5, "wspace": 0.3} | grid
    left, bottom, right, top = first.get_position().extents
    space = first.get_subplotspec() or GridSpec(1, 1, figure, left, bottom, right, top)[0]
    cells = space.subgridspec(ceil(panels / columns), columns, **grid)
    first.set_subplotspec(cells[0])
    return [first, *(figure.add_subplot(cells[number]) for number in range(1, panels))]


def _finish(panels: Sequence[Axes]) -> None:
    for axes in panels:
        for axis in (axes.xaxis, axes.yaxis):
            if type(axis.get_major_formatter()) is ScalarFormatter:
                axis.set_major_formatter(lambda value, _: number_text(value))
    lay_out(panels[0])
    for axes in panels:
        _wrap(axes.title, axes.bbox.width)
        _wrap(axes.xaxis.label, axes.bbox.width)
    lay_out(panels[0])
    for axes in panels:
        _wrap(axes.yaxis.label, axes.bbox.height)


def _wrap(text: Text, pixels: float) -> None:
    lines = text.get_text().splitlines()
    letters = max(map(len, lines), default=0)
    along = 1 if text.get_rotation() else 0
    while letters > 8 and text.get_window_extent().size[along] > pixels:
        letters -= 2
        text.set_text("\n".join(textwrap.fill(line, letters, break_on_hyphens=False) for line in lines))


class _Figure(Figure):
    """Is saved for print by its own `savefig` too, and shows itself in a notebook without pyplot."""

    may_grow = False

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(fname=_STYLE):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png", dpi=130)


class _Axes(Axes):
    """Shows its figure as the last value of a notebook's cell."""

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()  # type: ignore[union-attr]
