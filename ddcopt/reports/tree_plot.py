"""The data centre as a tree, with equal subtrees drawn once."""

from collections import Counter
from dataclasses import dataclass, field

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ddcopt.datacenters import DatacenterSource, load_datacenter
from ddcopt.files import PathLike
from ddcopt.planning.description import node_traits, pool_size, uplink_text
from ddcopt.problem.datacenter import Pool
from ddcopt.problem.topology import NONE, Topology, in_kind_order
from ddcopt.reports.style import PALETTE, as_text, new_figure, plot_style, save_figure

_MOST_ROWS = 48
_ROW_INCHES = 0.48
_LINK_INCHES = 1.5
_LETTER_INCHES = 0.066


@dataclass
class _Box:
    lines: list[str]
    colour: str
    uplink: str = ""
    below: list["_Box"] = field(default_factory=list)

    def rows(self) -> int:
        return sum(box.rows() for box in self.below) or 1

    def inches(self) -> float:
        return 0.15 + _LETTER_INCHES * max(map(len, self.lines))


def plot_datacenter(datacenter: DatacenterSource, path: PathLike | None = None, *, title: str = "") -> Figure:
    """Draw switches, pools and uplinks. With a `path` (.png, .pdf or .svg) the figure is saved too."""
    topology = Topology(load_datacenter(datacenter))
    for branches in (_MOST_ROWS, 12, 8, 6, 4, 3, 2, 1):
        roots = _boxes_below(topology, NONE, branches)
        if (rows := sum(root.rows() for root in roots)) <= _MOST_ROWS:
            break
    lefts = [0.1]
    level = roots
    while level:
        lefts.append(lefts[-1] + max(box.inches() for box in level) + _LINK_INCHES)
        level = [inner for box in level for inner in box.below]
    width = max(4.0, lefts[-1] - _LINK_INCHES + 0.2)
    with plot_style():
        figure = new_figure(width + 0.1, max(1, rows) * _ROW_INCHES + 0.7)
        axes = figure.subplots()
        axes.set(xlim=(0, width), ylim=(max(1, rows), 0))
        axes.set_axis_off()
        axes.set_title(as_text(title or "Data centre", 40))
        figure.supxlabel("× n: n equal ones under the same switch", size=7, color="#444")
        _draw(axes, roots, 0, lefts, None)
    return save_figure(figure, path)


def _boxes_below(topology: Topology, parent: int, branches: int) -> list[_Box]:
    children = topology.children.get(parent, [])
    copies = Counter(topology.subtree_type[child] for child in children)
    first = {topology.subtree_type[child]: child for child in reversed(children)}
    drawn = dict(copies.most_common(branches))
    boxes = [_box(topology, first[kind], count, branches) for kind, count in copies.items() if kind in drawn]
    if left_out := len(children) - sum(drawn.values()):
        boxes.append(_Box([f"{left_out:,} more, of {len(copies) - len(drawn):,} other types"], "#ffffff"))
    return boxes


def _box(topology: Topology, number: int, copies: int, branches: int) -> _Box:
    node = topology.nodes[number]
    heading = as_text(node.name, 32) + (f"  × {copies:,}" if copies > 1 else "")
    traits = node_traits(node)
    colour = "#777777"
    if isinstance(node, Pool):
        traits.insert(0, pool_size(node) + (f" {node.kind}" if node.kind != "cpu" else ""))
        kinds = in_kind_order([*topology.pools_of_kind, "cpu", "memory", "storage", "accelerator"])
        colour = PALETTE[kinds.index(node.kind) % (len(PALETTE) - 1)]
    lines = [heading, *([as_text(", ".join(traits), 70)] if traits else [])]
    return _Box(lines, colour, uplink_text(node), _boxes_below(topology, number, branches))


def _draw(
    axes: Axes, boxes: list[_Box], top: int, lefts: list[float], above: tuple[float, float] | None
) -> None:
    """`above` is where the uplinks of these boxes end."""
    for box in boxes:
        left = lefts[0]
        middle = top + box.rows() / 2
        if above is not None:
            fork = left - _LINK_INCHES + 0.1
            axes.plot(
                [above[0], fork, fork, left], [above[1], above[1], middle, middle], color="#999", lw=0.9
            )
            axes.text(left - 0.1, middle - 0.04, box.uplink, ha="right", va="bottom", size=7, color="#444")
        red, green, blue, _ = to_rgba(box.colour)
        pale = tuple(0.82 + 0.18 * part for part in (red, green, blue))
        frame = {"boxstyle": "round,pad=0.35", "facecolor": pale, "edgecolor": box.colour}
        axes.text(left, middle, "\n".join(box.lines), va="center", size=8, bbox=frame)
        _draw(axes, box.below, top, lefts[1:], (left, middle))
        top += box.rows()
