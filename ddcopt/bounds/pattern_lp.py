"""The area LP and the pattern LP. They only look for good prices; `Prices.bound` says what those prove."""

import time
from collections import defaultdict
from collections.abc import Callable
from math import inf, log

import numpy as np
from scipy import sparse

from ddcopt.backends.linear import INFINITY, LinearProgramme, columns
from ddcopt.bounds.prices import (
    UPLINK,
    Block,
    Item,
    Knapsack,
    Prices,
    Workload,
    choose_units,
    item_copies,
    items_of,
    resource_at,
    resource_groups,
    twin_counts,
)
from ddcopt.problem.classes import class_table
from ddcopt.problem.tables import Footprint, Problem

SCALE = 10**15  # the supply, once prices are integers
_MOST_GROUPS = 600  # of jobs, each of which is a row of the LP; with more, the jobs are grouped more coarsely
_MOST_COLUMNS = 30_000  # classes over all the groups of jobs, likewise
_SLOWDOWN_STEPS = 8  # jobs are grouped by how much their slowest placement slows them, in steps of 13%
_MOST_ITEMS = 3000  # over all blocks, each of which is a row of the LP
_MOST_JOBS_IN_A_BLOCK = 16  # more small jobs than this fill a node almost as well as a fluid
_PATTERNS_PER_ROUND = 25  # for each block, beside its best one
_SMOOTHING = 0.6  # the weight of the best prices so far, when patterns are sought
_LARGEST_TOTAL_COST = 0.05  # of the horizon: so little that no saving pays for a later end


def packed_blocks(problem: Problem) -> dict[int, Block]:
    """The nodes on which the sizes of jobs, and not only their sum, may decide what fits."""
    table = class_table(problem)
    topology = problem.topology
    blocks = {}
    for node in twin_counts(problem) if table.complete else ():
        parts = range(UPLINK + 1) if node < topology.pool_count else [UPLINK]
        if binding := tuple(part for part in parts if table.binding[resource_at(topology, node, part)]):
            blocks[node] = Block(node, binding, ())
    chosen = {}
    budget = _MOST_ITEMS
    for node, copies in sorted(item_copies(problem, blocks).items(), key=lambda pair: len(pair[1])):
        if not copies:  # only gangs' traffic crosses this link
            continue
        capacity = blocks[node].capacity(topology)
        fill = np.average((np.array([*copies]) / capacity).max(axis=1), weights=[*copies.values()])
        if fill * _MOST_JOBS_IN_A_BLOCK >= 1 and len(copies) <= budget:
            budget -= len(copies)
            chosen[node] = Block(node, blocks[node].parts, choose_units(capacity, [*copies]))
    return chosen


def _job_groups(problem: Problem, workload: Workload) -> dict[tuple[int, object], np.ndarray]:
    """By shape and group, the summed lengths at each pace, and then the number of jobs.

    The jobs of a group share one mix of placements. Larger groups make the LP quicker, and its prices hardly
    worse: the bound still counts each job alone.
    """
    classes = class_table(problem).classes
    keys: list[Callable[[tuple[int, ...]], object]] = [
        lambda lengths: lengths,
        lambda lengths: round(_SLOWDOWN_STEPS * log((1 + max(lengths)) / (1 + min(lengths)))),
        lambda lengths: None,
    ]
    for key in keys:
        groups = {(shape, key(lengths)) for shape, lengths in workload}
        if len(groups) <= _MOST_GROUPS and sum(len(classes[shape]) for shape, _ in groups) <= _MOST_COLUMNS:
            break
    summed: dict[tuple[int, object], np.ndarray] = {}
    for (shape, lengths), jobs in workload.items():
        summed[shape, key(lengths)] = summed.get((shape, key(lengths)), 0) + jobs * np.array((*lengths, 1.0))
    return summed


class PatternLP:
    """Each job is a mix of its classes, and each block spends its time on patterns of items.

    It is solved by column generation, with a knapsack for each block as the pricing problem.

    Without blocks it is the area LP. The workload, which must not be empty, may be in ticks or in moments.
    With `alone`, a pattern holds the workload's jobs only. With the `cost` of a job by its placement and its
    length, it minimises the jobs' cost within a `horizon`, and not the makespan.
    The rows are the groups of resources, the blocks, the items, and then the groups of jobs.
    """

    def __init__(
        self,
        problem: Problem,
        blocks: dict[int, Block],
        workload: Workload,
        alone: bool = False,
        cost: Callable[[Footprint, int], float] | None = None,
        horizon: float = 0.0,
    ) -> None:
        self._cost = cost
        self._horizon = horizon
        self.problem = problem
        self._priced_jobs = workload if alone else None
        self.copies = {
            n: items for n, items in item_copies(problem, blocks, self._priced_jobs).items() if items
        }
        self.blocks = blocks = {node: blocks[node] for node in self.copies}
        table = class_table(problem)
        self.merged = not table.complete
        self.groups = resource_groups(problem.topology, self.merged)
        self.offered: dict[int, int] = defaultdict(int)
        for resource, amount in enumerate(problem.true_capacity):
            if table.binding[resource] and not (self.merged and resource >= problem.topology.uplink(0)):
                self.offered[self.groups[resource]] += amount
        self.group_row = {group: row for row, group in enumerate(self.offered)}
        self.block_row = {node: len(self.offered) + row for row, node in enumerate(blocks)}
        self.item_row: dict[int, dict[Item, int]] = {}
        self.priced_rows = len(self.offered) + len(blocks)
        for node, items in self.copies.items():
            self.item_row[node] = {item: self.priced_rows + row for row, item in enumerate(items)}
            self.priced_rows += len(items)
        self._values = np.zeros(0)
        self._best_duals = np.zeros(self.priced_rows)
        self._best_value = 0.0
        self.ceiling = inf  # the most that prices could still prove
        self._add_jobs(workload)
        self._known_patterns: set[frozenset[tuple[int, float]]] = set()
        self._add_patterns(
            [
                self._pattern_column(node, {item: count})
                for node in blocks
                for item, count in enumerate(self._knapsack(node, np.zeros(self.priced_rows)).copies)
            ]
        )

    def _loads(self, footprint: Footprint) -> dict[int, float]:
        topology = self.problem.topology
        column: dict[int, float] = defaultdict(float)
        for resource, amount in footprint.uses.items():
            if (group := self.groups[resource]) in self.offered:
                column[self.group_row[group]] += amount / self.offered[group]
        for node, item in items_of(topology, self.blocks, footprint.uses):
            column[self.item_row[topology.orbit[node]][item]] += 1
        return column

    def _add_jobs(self, workload: Workload) -> None:
        table = class_table(self.problem)
        groups = _job_groups(self.problem, workload)
        # A class of the sample represents all placements of its pace, and those cost the same.
        listed = [[*{f.pace: f for f in shape}.values()] if self.merged else shape for shape in table.classes]
        present = {shape for shape, _ in groups}
        entries: list[dict[int, float]] = []
        for number, footprints in enumerate(listed):
            entries += map(self._loads, footprints) if number in present else [{}] * len(footprints)
        loads = columns(entries, self.priced_rows)
        firsts = np.cumsum([0, *map(len, listed)])
        paces = [[table.paces[number][f.pace] for f in shape] for number, shape in enumerate(listed)]
        classes = np.concatenate([np.arange(firsts[shape], firsts[shape + 1]) for shape, _ in groups])
        times = np.concatenate([total[paces[shape]] for (shape, _), total in groups.items()])
        sizes = [len(listed[shape]) for shape, _ in groups]
        self.time_unit = max(1.0, float(times.mean()))
        self.job_columns = sparse.csc_array(loads[:, classes] * (times / self.time_unit))
        self.job_starts = np.cumsum([0, *sizes[:-1]])
        owners = np.repeat(np.arange(len(groups)), sizes)
        one_class = sparse.csc_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
        self.lp = LinearProgramme(
            [-INFINITY] * self.priced_rows + [1] * len(groups), [0] * self.priced_rows + [1] * len(groups)
        )
        makespan = dict.fromkeys(range(len(self.offered) + len(self.blocks)), -1.0)
        self.lp.add_columns(columns([makespan], self.lp.row_count), [1])
        self._owners = owners
        self._class_columns = sparse.vstack([self.job_columns, one_class], format="csc")
        self._classes = classes
        self._durations = times
        self._column = np.full(len(owners), -1)  # where each class of each group is in the LP
        self._costs = np.zeros(len(owners))
        if self._cost is not None:
            for (shape, _), total, first in zip(groups, groups.values(), self.job_starts, strict=True):
                lengths = np.ceil(total[paces[shape]] / total[-1]).astype(int).tolist()
                each = np.array(list(map(self._cost, listed[shape], lengths)), float)
                self._costs[first : first + len(each)] = total[-1] * each
            highest = np.maximum.reduceat(self._costs, self.job_starts).sum()
            self._costs *= _LARGEST_TOTAL_COST * self._horizon / self.time_unit / (highest or 1)
            self.set_horizon(self._horizon)
        self._add_classes((np.arange(self.priced_rows) < len(self.offered)).astype(float))

    def set_horizon(self, horizon: float) -> None:
        """Minimise the cost within another horizon. The patterns found so far stay."""
        self._horizon = horizon
        self._best_duals = np.zeros(self.priced_rows)
        self._best_value = 0.0
        self.lp.set_upper_limits(np.full(len(self.offered) + len(self.blocks), horizon / self.time_unit))

    def _add_classes(self, duals: np.ndarray) -> int:
        """Bring in each group's cheapest class. Most classes never pay, and would slow the LP."""
        costs = self._costs + self.job_columns.T @ duals
        best_in_lp = np.minimum.reduceat(np.where(self._column >= 0, costs, np.inf), self.job_starts)
        cheapest = np.lexsort((costs, self._owners))[self.job_starts]
        new = cheapest[costs[cheapest] < best_in_lp * (1 - 1e-9)]
        self._column[new] = self.lp.column_count + np.arange(len(new))
        self.lp.add_columns(self._class_columns[:, new], self._costs[new].tolist())
        return len(new)

    def time_by_class(self) -> np.ndarray:
        """The time that the LP's last solution spends in each class of the table, if they are not merged."""
        values = np.append(self._values, np.zeros(self.lp.column_count + 1))
        classes = sum(map(len, class_table(self.problem).classes))
        return np.bincount(self._classes, values[self._column] * self._durations, classes)

    def _pattern_column(self, node: int, counts: dict[int, int]) -> dict[int, float]:
        first = next(iter(self.item_row[node].values()))
        time_used = {self.block_row[node]: 1 / twin_counts(self.problem)[node]}
        return time_used | {first + item: -count for item, count in counts.items()}

    def _add_patterns(self, patterns: list[dict[int, float]]) -> int:
        new = {key: p for p in patterns if (key := frozenset(p.items())) not in self._known_patterns}
        self._known_patterns.update(new)
        self.lp.add_columns(columns([*new.values()], self.lp.row_count))
        return len(new)

    def _item_prices(self, node: int, duals: np.ndarray) -> dict[Item, int]:
        return {item: int(duals[row] * SCALE) for item, row in self.item_row[node].items()}

    def _knapsack(self, node: int, duals: np.ndarray) -> Knapsack:
        block = self.blocks[node]
        copies = self.copies[node]
        prices = [*self._item_prices(node, duals).values()]
        return Knapsack(
            block.capacity(self.problem.topology), block.units, [*copies], [*copies.values()], prices
        )

    def _price_out(self, trial: np.ndarray, duals: np.ndarray) -> tuple[float, list[dict[int, float]]]:
        """The bound that `trial` would prove, and the patterns best under it that improve the LP."""
        supply = float(trial[: len(self.offered)].sum())
        patterns = []
        for node in self.blocks:
            knapsack = self._knapsack(node, trial)
            prices = [*self._item_prices(node, trial).values()]
            supply += twin_counts(self.problem)[node] * knapsack.value / SCALE
            priced = [item for item, price in enumerate(prices) if price]
            priced.sort(key=lambda item: -prices[item] - knapsack.value_beside(item))
            for beside in (None, *priced[:_PATTERNS_PER_ROUND]):
                column = self._pattern_column(node, knapsack.pattern(beside))
                if sum(duals[row] * value for row, value in column.items()) < -1e-9:
                    patterns.append(column)
        worth = np.minimum.reduceat(self._costs + self.job_columns.T @ trial, self.job_starts).sum()
        if self._cost is not None:
            return worth - supply * self._horizon / self.time_unit, patterns
        return (worth / supply if supply else 0.0), patterns

    def improve(
        self, seconds: float, should_stop: Callable[[], bool], rounds: int, give_up_at: float
    ) -> Prices:
        """The best prices met in all calls. It gives up once no prices could prove more than `give_up_at`.

        The LP's own value is no bound: it is the most that prices could prove.
        """
        deadline = time.monotonic() + seconds
        best = self._best_duals
        best_value = self._best_value
        for _ in range(rounds):
            if should_stop() or not self.lp.solve(deadline - time.monotonic()):
                break
            duals = np.minimum(1, self.lp.prices[: self.priced_rows])
            objective = self.lp.objective
            self._values = self.lp.values
            self.ceiling = objective * self.time_unit
            # Pricing between the best prices so far and the LP's damps their swings.
            for weight in (_SMOOTHING, 0) if best_value else (0,):
                value, patterns = self._price_out(trial := weight * best + (1 - weight) * duals, duals)
                if value > best_value:
                    best = trial
                    best_value = value
                if added := self._add_patterns(patterns) + self._add_classes(trial):
                    break
            if not added or best_value >= objective * (1 - 1e-4) or time.monotonic() >= deadline:
                break
            if self.ceiling <= give_up_at:
                break
        self._best_duals = best
        self._best_value = best_value
        per_amount = {g: int(best[row] * SCALE / self.offered[g]) for g, row in self.group_row.items()}
        per_item = {node: _above_zero(self._item_prices(node, best)) for node in self.blocks}
        blocks = {node: block for node, block in self.blocks.items() if per_item[node]}
        return Prices(
            self.problem,
            self.merged,
            _above_zero(per_amount),
            blocks,
            _above_zero(per_item),
            self._priced_jobs,
        )


def _above_zero(prices: dict) -> dict:
    return {key: price for key, price in prices.items() if price}
