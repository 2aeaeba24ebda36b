"""What the nodes earn from presence prices, where their knapsacks are decision diagrams.

A best set is a longest path in the diagram. Every table here has a column for each tick, so that one vertex
is handled for all ticks in vector instructions. The work on one row is a function of its own, because the
compiler vectorises only a loop whose rows it can tell apart.
"""

from typing import Any, NamedTuple

import numpy as np

from ddcopt.search.compiling import Float32Table, Floats, Floats32, Ints, IntTable, helper, kernel, routine
from ddcopt.search.price_kernel import Ascent, ascend

ITEM, WITHOUT, WITH = range(3)  # a row of `Diagrams.vertices`
_ONE = np.float32(1)
_TINY = np.float32(1e-20)  # keeps the flows away from subnormal floats, which are slow
_TREND_TICKS = 20  # on either side
_DAMPING = 0.8  # the part of the trend that is taken off a level's gradient
_LEVEL_SCALE = 1e4  # Adam shortens the steps for small gradients, which a level's always are
_LEAST_WORTH = 0.02  # a knapsack's temperature counts its worth as this part of the supply more


class Diagrams(NamedTuple):
    """The knapsacks' vertices, one diagram after another. Each diagram counts its own from 0."""

    vertices: IntTable
    first_vertex: Ints  # by knapsack, and then their number
    first_item: Ints  # likewise
    twins: Ints


class Paths(NamedTuple):
    """Working memory."""

    prices: Float32Table  # by item
    held: Float32Table  # by item, the chance that a soft best set holds it
    lengths: Float32Table  # by vertex, like the next two
    chances: Float32Table
    flows: Float32Table
    worths: Floats32  # by knapsack


@kernel
def keep_items(vertices: IntTable, number: Ints, kept: IntTable, work: IntTable) -> int:
    """Write into `kept` the diagram without the items whose new `number` is -1. Gives its size."""
    is_reached = work[0]
    image = work[1]
    last_seen = work[2]  # a hash table that forgets on a collision
    for vertex in range(len(vertices)):
        is_reached[vertex] = vertex == len(vertices) - 1
        image[vertex] = last_seen[vertex] = 0
    for vertex in range(len(vertices) - 1, 0, -1):
        if is_reached[vertex]:
            is_reached[vertices[vertex, WITHOUT]] = 1
            is_reached[vertices[vertex, WITH]] |= number[vertices[vertex, ITEM]] >= 0
    count = 1
    for vertex in range(1, len(vertices)):
        item = number[vertices[vertex, ITEM]]
        without = image[vertex] = image[vertices[vertex, WITHOUT]]
        if is_reached[vertex] and item >= 0:
            with_item = image[vertices[vertex, WITH]]
            slot = (item + 1009 * without + 1_000_003 * with_item) % len(vertices)
            seen = kept[last_seen[slot]]
            if (
                not last_seen[slot]
                or seen[ITEM] != item
                or seen[WITHOUT] != without
                or seen[WITH] != with_item
            ):
                kept[count, ITEM] = item
                kept[count, WITHOUT] = without
                kept[count, WITH] = with_item
                last_seen[slot] = count
                count += 1
            image[vertex] = last_seen[slot]
    return image[len(vertices) - 1] + 1


@routine
def _longer(target: Any, without: Any, with_item: Any, price: Any) -> None:
    for tick in range(len(target)):
        target[tick] = max(without[tick], with_item[tick] + price[tick])


@routine
def _longest_paths(vertices: IntTable, prices: Any, lengths: Any) -> None:
    """From each vertex down. The row of vertex 0 stays 0."""
    for vertex in range(1, len(vertices)):
        row = vertices[vertex]
        _longer(lengths[vertex], lengths[row[WITHOUT]], lengths[row[WITH]], prices[row[ITEM]])


@kernel
def best_sets(vertices: IntTable, prices: IntTable, down: IntTable, up: IntTable, holding: IntTable) -> None:
    """In integers: the best set's worth as the last row of `down`, and by item that of the best `holding` it.

    The three tables must be 0 at first.
    """
    _longest_paths(vertices, prices, down)
    for vertex in range(len(vertices) - 1, 0, -1):
        row = vertices[vertex]
        for tick in range(prices.shape[1]):
            taken = up[vertex, tick] + prices[row[ITEM], tick]
            up[row[WITHOUT], tick] = max(up[row[WITHOUT], tick], up[vertex, tick])
            up[row[WITH], tick] = max(up[row[WITH], tick], taken)
            holding[row[ITEM], tick] = max(holding[row[ITEM], tick], taken + down[row[WITH], tick])


@routine
def _softly_longer(
    target: Floats32, without: Floats32, with_item: Floats32, price: Floats32, chance: Floats32, heat: Any
) -> None:
    """The soft maximum log(e^a + e^b) and its derivative, with polynomials for the two slow functions."""
    scale = np.float32(0.125) / heat
    for tick in range(len(target)):
        gain = with_item[tick] + price[tick] - without[tick]
        odds = max(np.float32(0.02), _ONE - abs(gain) * scale)
        odds *= odds
        odds *= odds
        odds *= odds
        of_better = _ONE / (_ONE + odds)
        chance[tick] = of_better if gain > 0 else _ONE - of_better
        bonus = heat * odds * (np.float32(0.96) - np.float32(0.267) * odds)
        target[tick] = without[tick] + max(gain, _TINY) + bonus


@routine
def _pass_flow(
    flow: Floats32, chance: Floats32, without: Floats32, with_item: Floats32, held: Floats32
) -> None:
    for tick in range(len(flow)):
        without[tick] += (flow[tick] + _TINY) * (_ONE - chance[tick])
    for tick in range(len(flow)):
        taken = (flow[tick] + _TINY) * chance[tick]
        with_item[tick] += taken
        held[tick] += taken


@helper
def _fill(row: Any, value: float) -> None:
    for tick in range(len(row)):
        row[tick] = value


@routine
def _soft_sets(vertices: IntTable, paths: Paths, heat: Any) -> None:
    """Add to `held`. One unit flows down from the root, and splits at each vertex by its chance."""
    prices, held, lengths, chances, flows, _ = paths
    _fill(flows[0], 0)
    for vertex in range(1, len(vertices)):
        row = vertices[vertex]
        without = lengths[row[WITHOUT]]
        _softly_longer(lengths[vertex], without, lengths[row[WITH]], prices[row[ITEM]], chances[vertex], heat)
        _fill(flows[vertex], vertex == len(vertices) - 1)
    for vertex in range(len(vertices) - 1, 0, -1):
        row = vertices[vertex]
        _pass_flow(flows[vertex], chances[vertex], flows[row[WITHOUT]], flows[row[WITH]], held[row[ITEM]])


@kernel
def earn_in_diagrams(
    diagrams: Diagrams, paths: Paths, ascent: Ascent, paid: float, temperature: float
) -> float:
    """What the best sets are worth. The gradient becomes that of the ratio of `paid` to this worth.

    `temperature` is a part of a knapsack's mean worth for a tick.
    """
    ticks = paths.prices.shape[1]
    for item in range(len(paths.prices)):
        prices = ascent.prices[item * ticks :]
        _fill(paths.held[item], 0)
        for tick in range(ticks):
            paths.prices[item, tick] = prices[tick]
    earned = 1e-30
    for knapsack, twins in enumerate(diagrams.twins):
        vertices = diagrams.vertices[diagrams.first_vertex[knapsack] : diagrams.first_vertex[knapsack + 1]]
        _longest_paths(vertices, paths.prices, paths.lengths)
        paths.worths[knapsack] = paths.lengths[len(vertices) - 1].sum()
        earned += twins * paths.worths[knapsack]
    for knapsack, twins in enumerate(diagrams.twins):
        vertices = diagrams.vertices[diagrams.first_vertex[knapsack] : diagrams.first_vertex[knapsack + 1]]
        heat = temperature * (paths.worths[knapsack] + _LEAST_WORTH * earned / twins) / ticks
        _soft_sets(vertices, paths, np.float32(heat + 1e-15))
        for item in range(diagrams.first_item[knapsack], diagrams.first_item[knapsack + 1]):
            gradient = ascent.gradient[item * ticks :]
            held = paths.held[item]
            for tick in range(ticks):
                gradient[tick] -= twins * paid / earned * held[tick]
    return earned


@routine
def _add_product(target: Floats, one: Floats, other: Floats) -> None:
    for tick in range(len(target)):
        target[tick] += one[tick] * other[tick]


@routine
def _multiply(target: Floats, factors: Floats) -> None:
    for tick in range(len(target)):
        target[tick] *= factors[tick]


@kernel
def ascend_levels(diagrams: Diagrams, ascent: Ascent, levels: Ascent, rate: float) -> None:
    """One step of Adam on a factor that all the prices of one knapsack at one tick share.

    Alone, an item's price can hardly move without leaving the best set. All together can, and so converge
    far sooner. A job's payment averages over its run, so the trend over many ticks is damped.
    """
    ticks = len(levels.prices) // len(diagrams.twins)
    for knapsack in range(len(diagrams.twins)):
        slope = levels.gradient[knapsack * ticks : (knapsack + 1) * ticks]
        totals = levels.prices[knapsack * ticks : (knapsack + 1) * ticks]
        _fill(totals, 0)
        for item in range(diagrams.first_item[knapsack], diagrams.first_item[knapsack + 1]):
            _add_product(totals, ascent.prices[item * ticks :], ascent.gradient[item * ticks :])
        for tick in range(ticks):
            trend = totals[max(0, tick - _TREND_TICKS) : tick + _TREND_TICKS + 1].mean()
            slope[tick] = _LEVEL_SCALE * (totals[tick] - _DAMPING * trend)
    _fill(levels.prices, 1)
    ascend(levels, rate)
    for knapsack in range(len(diagrams.twins)):
        for item in range(diagrams.first_item[knapsack], diagrams.first_item[knapsack + 1]):
            _multiply(ascent.prices[item * ticks : (item + 1) * ticks], levels.prices[knapsack * ticks :])
