"""What all figures share: colours, fonts, users' text kept as text, and saving."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddcopt.errors import InputError
from ddcopt.files import PathLike, atomic_path

# Okabe and Ito's colours, which stay apart under every common colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
FIRST_COLOUR = PALETTE[0]  # of what a figure is mainly about, such as the optimum
LINE_COLOURS = (*PALETTE[:6], PALETTE[7])  # without yellow, whose lines vanish on white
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
    **layout: Any,
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure of this size in inches and its panels, row by row. With a `path` it is saved at the end.

    Our style holds inside the block alone, and the figure needs no display and no closing.
    `layout` goes to matplotlib's `subplots`.
    """
    with matplotlib.rc_context(fname=_STYLE):
        figure = _Figure(figsize=(width, height), layout="constrained")
        matplotlib.rc("axes", prop_cycle=cycler(color=PALETTE))
        figure.subplots(ceil(panels / columns), columns, **layout)
        for unused in figure.axes[panels:]:
            unused.remove()
        yield figure, figure.axes
    if path is not None:
        save_figure(figure, path)


def as_text(value: object, longest: int = 60) -> str:
    """Users' text for a title, label or legend: on one line, of bounded length, and never mathematics."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
    if len(text) > longest:
        text = text[: longest // 2] + "…" + text[len(text) - (longest - 1) // 2 :]
    return text.replace("$", r"\$")


def figure_format(path: PathLike) -> str:
    """The format that a figure's file name ends in. Raises `InputError` if it is none that we write."""
    suffix = Path(path).suffix.lower()
    if suffix not in _FIGURE_SUFFIXES:
        raise InputError(f"{path}: a figure's file name must end in one of {', '.join(_FIGURE_SUFFIXES)}")
    return suffix[1:]


def figure_bytes(figure: Figure, file_format: str, dpi: int = 150) -> bytes:
    """The content of a figure's file, which is the same every time."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    buffer = io.BytesIO()
    with matplotlib.rc_context(fname=_STYLE), warnings.catch_warnings(record=True) as caught:
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=undated.get(file_format))
    # matplotlib warns of each missing letter by itself, and a name in Chinese has many.
    for message in dict.fromkeys(_NO_GLYPH if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=2)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike, dpi: int = 150) -> None:
    """Save atomically, in the format that the file name ends in."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(figure_bytes(figure, figure_format(path), dpi))


class _Figure(Figure):
    """Shows itself in a notebook, although pyplot never hears of it."""

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png", dpi=100)
