"""The look of the course."""

import matplotlib
import pandas as pd
from cycler import cycler
from IPython.display import Markdown, display

# Okabe and Ito's colours, which stay apart under every common colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000")


def use_style() -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend(matplotlib.get_backend())  # Jupyter's backend resets some settings when it starts
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "figure.dpi": 100,
            "figure.figsize": (7, 3),
            "font.size": 9,
            "legend.frameon": False,
        }
    )


def say(text: str) -> None:
    """A paragraph of Markdown from a cell, so that its numbers are those just computed."""
    display(Markdown(" ".join(text.split())))


def with_dashes(table: pd.DataFrame) -> pd.DataFrame:
    """A table of numbers for reading, with a dash in each cell that has no value."""

    def shown(value: object) -> object:
        if pd.isna(value):
            return "-"
        return f"{value:g}" if isinstance(value, float) else value

    return table.astype(object).map(shown)
