"""The data centre as a tree: from left to right or, where that is too wide, as an indented list."""

import textwrap
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.files import PathLike
from ddcopt.planning.description import node_traits, pool_size, uplink_text
from ddcopt.planning.scarcity import node_type
from ddcopt.problem.datacenter import Pool
from ddcopt.problem.topology import NONE, Topology, in_kind_order
from ddcopt.reports.fitting import LINE_INCHES
from ddcopt.reports.style import PAGE, PALETTE, SMALL_TEXT, Size, as_text, drawing, figure_size, tint

_MOST_BRANCHES = (48, 12, 8, 6, 4, 3, 2, 1)  # a switch shows fewer of its children until the tree fits
_MOST_INCHES = 9.0  # the height of a page, in inches as are the rest
_MARGINS = 0.5  # for the title and the note
_LINK_INCHES = 1.2  # between a box and those below it, for the label of an uplink
_INDENT = 0.22
_PADDING = 0.14  # around a box's text
_LETTER_INCHES = 0.058


def plot_datacenter(
    datacenter: DatacenterSource,
    path: PathLike | None = None,
    *,
    title: str = "",
    ax: Axes | None = None,
    size: Size = None,
) -> Axes:
    """Draw switches, pools and uplinks, in at most a page's width.

    With a `path` the figure is saved too. docs/figures.md explains `ax` and `size`.
    """
    tree = _Tree(Topology(load_datacenter(datacenter)))
    width, height = figure_size(size, ax, PAGE)
    for branches in _MOST_BRANCHES:
        roots = tree.boxes_below(NONE, branches)
        lefts = _lefts(roots)
        if lefts[-1] > width:
            roots = [root.indented(width - _INDENT) for root in roots]
            lefts = [*(_PADDING / 2 + _INDENT * depth for depth in range(len(lefts) - 1)), width]
        needed = sum(root.height() for root in roots) or 1
        if needed + _MARGINS <= (height or _MOST_INCHES):
            break
    else:
        warnings.warn(
            f"the data centre's tree needs a height of {needed + _MARGINS:.1f} inches", stacklevel=2
        )
    with drawing(max(2.5, lefts[-1]), needed + _MARGINS, path, ax=ax, size=size) as (_, [axes]):
        axes.set(xlim=(0, lefts[-1] - 0.1), ylim=(needed, 0), xticks=[], yticks=[], frame_on=False)
        axes.set_title(as_text(title, 80))
        axes.set_xlabel("× n: n equal ones under the same switch", size=SMALL_TEXT, color="#444")
        _draw_boxes(axes, roots, 0, lefts, None)
    return axes


class _Box(NamedTuple):
    """A switch or a pool of the tree, with the boxes of what hangs from it."""

    lines: list[str]
    colour: str
    uplink: str = ""
    below: Sequence["_Box"] = ()
    is_indented: bool = False  # the boxes below it are under it, and not beside it

    def own_height(self) -> float:
        return _PADDING + LINE_INCHES * len(self.lines)

    def height(self) -> float:
        below = sum(box.height() for box in self.below)
        return self.own_height() + below if self.is_indented else max(self.own_height(), below)

    def indented(self, width: float) -> "_Box":
        """The same for an indented list of this width, where the box itself names its uplink."""
        letters = max(12, int(width / _LETTER_INCHES))
        lines = [*self.lines, *(["uplink: " + self.uplink] if self.uplink else [])]
        wrapped = [part for line in lines for part in textwrap.wrap(line, letters)]
        return _Box(wrapped, self.colour, "", [box.indented(width - _INDENT) for box in self.below], True)


class _Tree:
    """Makes the boxes. Subtrees that look the same are drawn once, whichever hosts their cables lead to."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.traits = node_traits(topology)
        self.type_of: dict[int, int] = {}
        numbers: dict[Hashable, int] = {}
        for number in topology.bottom_up:
            node = topology.nodes[number]
            below = sorted(self.type_of[child] for child in topology.children.get(number, ()))
            looks = (node_type(node), pool_size(node), uplink_text(node), *self.traits[number], *below)
            self.type_of[number] = numbers.setdefault(looks, len(numbers))

    def boxes_below(self, parent: int, branches: int) -> list[_Box]:
        children = self.topology.children.get(parent, [])
        copies = Counter(self.type_of[child] for child in children)
        first = {self.type_of[child]: child for child in reversed(children)}
        drawn = dict(copies.most_common(branches))
        boxes = [self._box(first[kind], count, branches) for kind, count in copies.items() if kind in drawn]
        if left_out := len(children) - sum(drawn.values()):
            boxes.append(_Box([f"{left_out:,} more, of {len(copies) - len(drawn):,} other types"], "#ffffff"))
        return boxes

    def _box(self, number: int, copies: int, branches: int) -> _Box:
        node = self.topology.nodes[number]
        heading = as_text(node.name, 32) + (f"  × {copies:,}" if copies > 1 else "")
        traits = self.traits[number]
        colour = "#777777"
        if isinstance(node, Pool):
            traits = [pool_size(node) + (f" {node.kind}" if node.kind != "cpu" else ""), *traits]
            kinds = in_kind_order([*self.topology.pools_of_kind, "cpu", "memory", "storage", "accelerator"])
            colour = PALETTE[kinds.index(node.kind) % (len(PALETTE) - 1)]
        lines = [heading, *([as_text(", ".join(traits), 80)] if traits else [])]
        return _Box(lines, colour, uplink_text(node), self.boxes_below(number, branches))


def _lefts(level: Sequence[_Box]) -> list[float]:
    """Where each level of a tree from left to right begins, and then where the tree ends."""
    lefts = [_PADDING / 2]
    while level:
        letters = max(len(line) for box in level for line in box.lines)
        level = [inner for box in level for inner in box.below]
        lefts.append(lefts[-1] + _PADDING + _LETTER_INCHES * letters + (_LINK_INCHES if level else _PADDING))
    return lefts if len(lefts) > 1 else [*lefts, 1]


def _draw_boxes(
    axes: Axes, boxes: Sequence[_Box], top: float, lefts: list[float], above: tuple[float, float] | None
) -> None:
    """`above` is where the uplinks of these boxes end."""
    left = lefts[0]
    for box in boxes:
        middle = top + (box.own_height() if box.is_indented else box.height()) / 2
        if above is not None:
            fork = max(above[0], left - _LINK_INCHES + 0.05)
            axes.plot(
                [above[0], fork, fork, left], [above[1], above[1], middle, middle], color="#888", lw=0.7
            )
            axes.text(left - 0.08, middle - 0.02, box.uplink, ha="right", va="bottom", size=SMALL_TEXT)
        frame = {"boxstyle": "round,pad=0.35", "fc": tint(box.colour, 0.18), "ec": box.colour, "lw": 0.7}
        text = "\n".join(box.lines)
        axes.text(left, middle, text, va="center", size=SMALL_TEXT, bbox=frame, in_layout=False)
        _draw_boxes(
            axes, box.below, top + box.own_height() * box.is_indented, lefts[1:], (left + 0.04, middle)
        )
        top += box.height()
