"""Drawing a placement: a class, then a random symmetry of the data centre that carries it to real pools."""

from typing import NamedTuple

import numpy as np

from ddcopt.search.compiling import helper, routine

# A row of `Catalogue.classes`. Its nodes (pools and the switches above them) are slots, parents first.
# ENDS is equal for the classes that have the same first two pools.
SLOT_COUNT, USE_COUNT, PACE, ENDS, USES_AT, SLOTS_AT = range(6)
# A slot names its group of twins among the parent's children, or is pinned to the node ~GROUP.
PARENT_SLOT, GROUP, SLOT_WIDTH = range(3)
SLOT, PART, AMOUNT, GRID_AMOUNT, USE_WIDTH = range(5)
# A row of a plan: where one job is. The node of each slot follows.
START, CLASS, NODES_AT = range(3)
# A row of `Catalogue.nodes`, after the resource of each part: places in `groups` and in `children`.
GROUPS_AT = 3
OWN_PLACE = 4
# A row of `Catalogue.jobs`.
FIRST_CLASS, LAST_CLASS, FIRST_BEFORE, FIRST_AFTER, LAST_AFTER = range(5)
_QUICK_DRAWS = 12


class Catalogue(NamedTuple):
    """The problem as arrays. Only resources that can bind are numbered."""

    classes: np.ndarray
    odds: np.ndarray  # by class: the chance of drawing it or an earlier one of its shape
    price: np.ndarray  # by class: the part of the data centre that it takes up
    jobs: np.ndarray
    related: np.ndarray  # each job's predecessors, then its successors
    nodes: np.ndarray
    children: np.ndarray  # twins side by side; the last row of `nodes` is above all roots
    groups: np.ndarray  # for each group of twins, its first place in `children` and its size


@helper
def below(rng: np.ndarray, limit: int) -> int:
    """A random integer in [0, limit), from a 64-bit linear congruential generator's high bits."""
    rng[0] = rng[0] * 6364136223846793005 + 1442695040888963407
    return (((rng[0] >> 33) & 0x7FFFFFFF) * limit) >> 31


@helper
def chance(rng: np.ndarray) -> float:
    """A random number in [0, 1)."""
    return below(rng, 1 << 30) / (1 << 30)


@helper
def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    """Copy without the temporary array that a slice assignment may allocate."""
    for column in range(len(source)):
        target[column] = source[column]


@helper
def draw_class(odds: np.ndarray, first: int, last: int, rng: np.ndarray) -> int:
    """One of the classes from `first` to `last`, by their odds."""
    wanted = chance(rng)
    while first < last:
        middle = (first + last) >> 1
        if odds[middle] <= wanted:
            first = middle + 1
        else:
            last = middle
    return first


@helper
def draw_class_on(catalogue: Catalogue, first: int, last: int, ends: int, rng: np.ndarray) -> int:
    """As `draw_class`, among the classes with these ENDS if there are any."""
    number = first
    total = 0.0
    for _ in range(_QUICK_DRAWS):
        number = draw_class(catalogue.odds, first, last, rng)
        if catalogue.classes[number, ENDS] == ends:
            return number
    for other in range(first, last + 1):  # among many unequal hosts, chance seldom hits the right one
        if catalogue.classes[other, ENDS] == ends:
            odds = catalogue.odds[other] - (catalogue.odds[other - 1] if other > first else 0.0)
            total += odds
            if chance(rng) * total < odds:
                number = other
    return number


@routine
def draw_nodes(
    classes: np.ndarray,
    nodes: np.ndarray,
    children: np.ndarray,
    groups: np.ndarray,
    plan: np.ndarray,
    near: np.ndarray,
    loyalty: float,
    rng: np.ndarray,
) -> None:
    """Give each slot of the plan's class a node; with the chance `loyalty`, one that the plan `near` has."""
    row = classes[plan[CLASS]]
    for slot in range(row[SLOT_COUNT]):
        at = SLOTS_AT + slot * SLOT_WIDTH
        if row[at + GROUP] < 0:
            plan[NODES_AT + slot] = ~row[at + GROUP]
            continue
        parent = len(nodes) - 1 if row[at + PARENT_SLOT] < 0 else plan[NODES_AT + row[at + PARENT_SLOT]]
        group = nodes[parent, GROUPS_AT] + row[at + GROUP]
        first = groups[group, 0]
        count = groups[group, 1]
        pick = 0
        if count > 1:
            pick = below(rng, count)
            if chance(rng) < loyalty:
                for other in range(classes[near[CLASS], SLOT_COUNT] - 1, -1, -1):
                    place = nodes[near[NODES_AT + other], OWN_PLACE] - first
                    if 0 <= place < count:
                        pick = place
            earlier = 0
            while earlier < slot:  # two slots never share a node
                if plan[NODES_AT + earlier] == children[first + pick]:
                    pick = below(rng, count)
                    earlier = 0
                else:
                    earlier += 1
        plan[NODES_AT + slot] = children[first + pick]


@helper
def resource_of(row: np.ndarray, nodes: np.ndarray, plan: np.ndarray, use: int) -> int:
    """The resource on which a class's use falls, given the plan's nodes."""
    at = row[USES_AT] + use * USE_WIDTH
    return nodes[plan[NODES_AT + row[at + SLOT]], row[at + PART]]


@helper
def amount_of(row: np.ndarray, use: int, which: int) -> int:
    """The AMOUNT or the GRID_AMOUNT of a class's use."""
    return row[row[USES_AT] + use * USE_WIDTH + which]
