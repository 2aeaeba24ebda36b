"""What all figures share: colours, fonts, users' text kept as text, and saving."""

import io
import re
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from ddcopt.errors import InputError
from ddcopt.files import PathLike, atomic_path

# Okabe and Ito's colours, which stay apart under every common colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NO_GLYPH = "the font lacks some letters of the names; list one that has them in matplotlib's font.family"
_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e3e3e3",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "ddcopt",  # the same figure gives the same file
    "text.parse_math": True,  # `as_text` counts on it
    "text.usetex": False,
}


class _Figure(Figure):
    """Shows itself in a notebook, although pyplot never hears of it."""

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png", dpi=100)


def plot_style() -> AbstractContextManager[None]:
    """Draw inside `with plot_style():`. It leaves the user's own matplotlib settings as they were."""
    return matplotlib.rc_context(_SETTINGS)


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches, which needs no display and no closing."""
    return _Figure(figsize=(width, height), layout="constrained")


def as_text(value: object, longest: int = 60) -> str:
    """Users' text for a title, label or legend: on one line, of bounded length, and never mathematics."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
    if len(text) > longest:
        text = text[: longest // 2] + "…" + text[len(text) - (longest - 1) // 2 :]
    return text.replace("$", r"\$")


def figure_format(path: PathLike) -> str:
    """The format that a figure's file name ends in. Raises `InputError` if it is none that we write."""
    suffix = Path(path).suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise InputError(f"{path}: a figure's file name must end in one of {', '.join(FIGURE_SUFFIXES)}")
    return suffix[1:]


def figure_bytes(figure: Figure, file_format: str, dpi: int = 150) -> bytes:
    """The content of a figure's file, which is the same every time."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    extra: dict[str, Any] = {"metadata": undated[file_format]} if file_format in undated else {}
    buffer = io.BytesIO()
    with plot_style(), warnings.catch_warnings(record=True) as caught:
        figure.savefig(buffer, format=file_format, dpi=dpi, **extra)
    # matplotlib warns of each missing letter by itself, and a name in Chinese has many.
    for message in dict.fromkeys(_NO_GLYPH if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=2)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike | None, dpi: int = 150) -> Figure:
    """Save atomically, in the format that the file name ends in, if there is a `path`. Returns the figure."""
    if path is not None:
        with atomic_path(path) as scratch:
            scratch.write_bytes(figure_bytes(figure, figure_format(path), dpi))
    return figure
