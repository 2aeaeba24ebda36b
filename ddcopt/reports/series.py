"""The methods of a figure: their order, their labels, and looks that stay apart in greyscale."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ddcopt.errors import InputError
from ddcopt.reports.style import LINE_COLOURS, as_text, tint

Labels = Mapping[str, str] | None  # from a method to what the figure calls it
Order = Sequence[str] | None  # these methods come first, and any others after them

# The lengths of these lists share no factor, so the combinations do not repeat when one list does.
_DASHES = (
    *("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (2, 2))),
    *((0, (4, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (7, 1.2, 2.5, 1.2)), (0, (4, 4))),
)
_MARKERS = "os^DvPX<>*h"
_HATCHES = ("", "/////", "....", "\\\\\\\\\\", "xxxx", "----", "||||", "++++", "oo", "//", "\\\\", "xx", "**")


class Series(NamedTuple):
    """How one method, or anything else that a legend names, is drawn. `label` is safe to draw as it is."""

    label: str
    colour: str
    dashes: Any
    marker: str
    hatch: str

    @property
    def line(self) -> dict[str, Any]:
        """Keywords for `plot`, `step` and `errorbar`. For a line of many points, add `markevery=0.2`."""
        return {"label": self.label, "color": self.colour, "linestyle": self.dashes, "marker": self.marker}

    def line_with(self, **changes: Any) -> dict[str, Any]:
        """The keywords of `line`, with some changed or added."""
        return self.line | changes

    @property
    def bar(self) -> dict[str, Any]:
        """Keywords for `bar`, `barh`, `fill_between` and `Patch`."""
        outline = {"edgecolor": "#222222", "linewidth": 0.5}
        return {"label": self.label, "facecolor": tint(self.colour, 0.6), "hatch": self.hatch, **outline}


def nth_series(number: int, label: object = "") -> Series:
    """The looks of a figure's series, counted from 0. The first is solid, in the optimum's colour."""
    looks: list[Any] = [each[number % len(each)] for each in (LINE_COLOURS, _DASHES, _MARKERS, _HATCHES)]
    return Series(as_text(label, 48), *looks)


def method_series(
    methods: Iterable[str], labels: Labels = None, order: Order = None, first: int = 0
) -> dict[str, Series]:
    """Each of `methods` once, in the order of drawing, with its label and its looks from number `first` on.

    Raises `InputError` if `labels` or `order` names a method that is not among them.
    """
    known = list(dict.fromkeys(methods))
    if isinstance(order, str) or not isinstance(labels or {}, Mapping):
        raise InputError("labels must be a mapping from methods to text, and order a list of methods")
    labels = labels or {}
    order = [] if order is None else list(order)
    for name in (*labels, *order):
        if name not in known:
            raise InputError(
                f"cannot label or order {name!r}: the figure's methods are {', '.join(known) or 'none'}"
            )
    return {
        method: nth_series(number, labels.get(method, method))
        for number, method in enumerate(dict.fromkeys([*order, *known]), first)
    }
