"""What all the kernels share: the problem as arrays, random numbers, and the drawing of a placement.

A placement is drawn in two steps. Roulette-wheel selection picks a class from the job's menu. A random
symmetry of the data centre's tree then carries that class to real pools, from the root downwards.
"""

from typing import NamedTuple

from ddcopt.search.compiling import (
    Floats,
    Ints,
    IntTable,
    helper,
    routine,
)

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
_QUICK_DRAWS = 12  # blind attempts at a class on given pools, before the whole menu is scanned


class Catalogue(NamedTuple):
    """The problem as arrays. Only resources that can bind are numbered."""

    classes: IntTable
    odds: Floats  # by class: the chance of drawing it or an earlier one of its shape
    price: Floats  # by class: the part of the data centre that it takes up
    jobs: IntTable
    related: Ints  # each job's predecessors, then its successors
    nodes: IntTable
    children: Ints  # twins side by side; the last row of `nodes` is above all roots
    groups: IntTable  # for each group of twins, its first place in `children` and its size


@helper
def below(rng: Ints, limit: int) -> int:
    """A random integer in [0, limit), from a 64-bit linear congruential generator's high bits."""
    rng[0] = rng[0] * 6364136223846793005 + 1442695040888963407
    return (((rng[0] >> 33) & 0x7FFFFFFF) * limit) >> 31


@helper
def chance(rng: Ints) -> float:
    """A random number in [0, 1)."""
    return below(rng, 1 << 30) / (1 << 30)


@helper
def copy_row(source: Ints, target: Ints) -> None:
    """Copy without the temporary array that a slice assignment may allocate."""
    for column in range(len(source)):
        target[column] = source[column]


@helper
def predecessors(catalogue: Catalogue, job: int) -> range:
    """Where the job's predecessors are in `related`. Without reference counts, no slice can be returned."""
    return range(catalogue.jobs[job, FIRST_BEFORE], catalogue.jobs[job, FIRST_AFTER])


@helper
def successors(catalogue: Catalogue, job: int) -> range:
    """Where the job's successors are in `related`."""
    return range(catalogue.jobs[job, FIRST_AFTER], catalogue.jobs[job, LAST_AFTER])


@helper
def draw_class(catalogue: Catalogue, job: int, rng: Ints) -> int:
    """One of the classes on the job's menu, by their odds."""
    first = catalogue.jobs[job, FIRST_CLASS]
    last = catalogue.jobs[job, LAST_CLASS]
    wanted = chance(rng)
    while first < last:
        middle = (first + last) >> 1
        if catalogue.odds[middle] <= wanted:
            first = middle + 1
        else:
            last = middle
    return first


@helper
def draw_class_on(catalogue: Catalogue, job: int, ends: int, rng: Ints) -> int:
    """As `draw_class`, among the classes with these ENDS if there are any."""
    number = first = catalogue.jobs[job, FIRST_CLASS]
    total = 0.0
    for _ in range(_QUICK_DRAWS):
        number = draw_class(catalogue, job, rng)
        if catalogue.classes[number, ENDS] == ends:
            return number
    # Among many unequal hosts, chance seldom hits the right one.
    for other in range(first, catalogue.jobs[job, LAST_CLASS] + 1):
        if catalogue.classes[other, ENDS] == ends:
            odds = catalogue.odds[other] - (catalogue.odds[other - 1] if other > first else 0.0)
            total += odds
            if chance(rng) * total < odds:
                number = other
    return number


@helper
def draw_nodes(catalogue: Catalogue, plan: Ints, near: Ints, keep_chance: float, rng: Ints) -> None:
    """Give each slot of the plan's class a node. With `keep_chance`, it is one that the plan `near` has."""
    _draw_nodes(
        catalogue.classes, catalogue.nodes, catalogue.children, catalogue.groups, plan, near, keep_chance, rng
    )


@routine
def _draw_nodes(
    classes: IntTable,
    nodes: IntTable,
    children: Ints,
    groups: IntTable,
    plan: Ints,
    near: Ints,
    keep_chance: float,
    rng: Ints,
) -> None:
    """It takes single arrays, since a call would copy the descriptors of the whole catalogue."""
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
            if chance(rng) < keep_chance:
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
def resource_of(row: Ints, nodes: IntTable, plan: Ints, use: int) -> int:
    """The resource on which a class's use falls, given the plan's nodes."""
    at = row[USES_AT] + use * USE_WIDTH
    return nodes[plan[NODES_AT + row[at + SLOT]], row[at + PART]]


@helper
def amount_of(row: Ints, use: int, which: int) -> int:
    """The AMOUNT or the GRID_AMOUNT of a class's use."""
    return row[row[USES_AT] + use * USE_WIDTH + which]
