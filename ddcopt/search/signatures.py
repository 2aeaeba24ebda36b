"""Example arguments, which give each kernel its types. A solve compiles only the groups that it needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ddcopt.search.branching_kernel import Choices, Tree, branch
from ddcopt.search.dispatch_kernel import JobColumns, Offers, Queues, dispatch
from ddcopt.search.drawing_kernel import Catalogue
from ddcopt.search.overload_kernel import MoveSettings, Scratch, TimeGrid, book_all, resolve_overloads
from ddcopt.search.reinsertion_kernel import Costs, Draft, insert_in_order, redraw_nodes, ruin_and_recreate
from ddcopt.search.timeline_kernel import Timelines, place_in_order

Examples = dict[Any, tuple[Any, ...]]  # by kernel


def _for_makespan() -> Examples:
    row = np.zeros(1, np.int64)
    table = np.zeros((1, 1), np.int64)
    floats = np.zeros(1)
    cells = np.zeros(1, np.float32)
    cell_table = np.zeros((1, 1), np.float32)
    catalogue = Catalogue(table, floats, floats, table, row, table, row, table)
    grid = TimeGrid(cell_table, cell_table, cells, cells, table, table, floats, table)
    scratch = Scratch(table, cells, row, row, row, MoveSettings(0, 0, 0, 0.0, 0.0, 0.0, 0.0))
    work = JobColumns(table, row, row, row, floats, row, 0.0, 0.0)
    queues = Queues(row, row, row, row, row, row, row, row, np.zeros((1, 1)), table)
    return {
        dispatch: (catalogue, work, queues, Offers(table, row, floats, table, row, 0), 0.0, 0, 0),
        place_in_order: (catalogue, Timelines(table, table), table, row, table, row, True),
        book_all: (catalogue, grid),
        resolve_overloads: (catalogue, grid, scratch, table, 0, 0, 0),
    }


def _for_branching() -> Examples:
    row = np.zeros(1, np.int64)
    table = np.zeros((1, 1), np.int64)
    choices = Choices(table, table, table, row, row, table, table)
    return {branch: (choices, Tree(row, table, table, table, table, row, row, table, row, row, row), 0, 0)}


def _for_costs() -> Examples:
    row = np.zeros(1, np.int64)
    table = np.zeros((1, 1), np.int64)
    floats = np.zeros(1)
    catalogue = Catalogue(table, floats, floats, table, row, table, row, table)
    costs = Costs(floats, floats, floats, table, row, row, row, 0.0, 0.0, 0.0, 0.0, 0)
    draft = Draft(Timelines(table, table), table, row, row, floats, table, floats, row, table, row, row, row)
    return {
        insert_in_order: (catalogue, costs, draft, row, 0, 0.0),
        ruin_and_recreate: (catalogue, costs, draft, 0, 0, 0.0, 0.0, 0),
        redraw_nodes: (catalogue, row, row, row),
    }


KERNEL_GROUPS: dict[str, Callable[[], Examples]] = {
    "makespan": _for_makespan,
    "branching": _for_branching,
    "costs": _for_costs,
}
