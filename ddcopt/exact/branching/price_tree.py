"""Refuting a makespan by a tree search on the bound from presence prices. See models/price-tree.md.

At each node of the tree every mode has a range of starts. Prices are sought in floats, and then rounded to
integers, which alone remove starts. Twin nodes of the data centre are pooled and precedence only narrows the
first ranges, so the tree refutes makespans but finds no schedule.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ddcopt.backends.tuning import PARAMETERS, Annealing
from ddcopt.bounds.critical_path import earliest_starts, tails
from ddcopt.bounds.diagrams import Knapsacks
from ddcopt.bounds.prices import Moments
from ddcopt.bounds.sequence import BoundSequence
from ddcopt.exact.ladder import Verdict
from ddcopt.problem.classes import OutOfTime, class_table
from ddcopt.search.diagram_kernel import (
    Diagrams,
    Paths,
    ascend_levels,
    best_sets,
    earn_in_diagrams,
    keep_items,
)
from ddcopt.search.price_kernel import Ascent, Demand, ascend, pay

SOURCE = "price tree"

_MOST_CLASSES = 4000  # over all workers; each step reads them all
_MOST_TICKS = 512  # a longer horizon is counted in so many moments
_PRICE_BITS = 30  # of the highest price, as an integer
_NEVER = 2**60
_DECAY = 0.9  # of both of Adam's running means
_LEVEL_MOMENTUM = 0.98
_SURELY_REFUTED = 1 + 1e-5  # a ratio of payments to supply that rounding the prices cannot undo
_LEAST_WORTH = 0.001  # of the supply; a knapsack that is worth less at the first root is left out
_SMALL_DIAGRAM = 100  # vertices; such a knapsack always stays, since a branch may make it scarce
_LEAST_SPLIT = 1e-6  # of the supply; if no branch separates more, the relaxation has a solution


class Node(NamedTuple):
    """By mode, the range of its starts, which may be empty. `prices` are by item and tick."""

    earliest: np.ndarray
    latest: np.ndarray
    prices: np.ndarray

    @property
    def starts(self) -> int:
        return int(np.maximum(0, self.latest - self.earliest + 1).sum())


def price_tree_for(bounds: BoundSequence) -> "PriceTree | None":
    """The tree, if the instance is small enough. The kernels must be ready."""
    problem = bounds.problem
    table = class_table(problem)
    workers = [
        job for job, each in enumerate(problem.jobs) if min(table.durations[job]) for _ in range(each.workers)
    ]
    classes = sum(len(table.classes[problem.shape_of[job].number]) for job in workers)
    if not table.complete or not 0 < len(workers) <= PARAMETERS.most_jobs_to_try or classes > _MOST_CLASSES:
        return None
    try:
        knapsacks = Knapsacks(bounds.prices, workers, bounds.run.should_stop)
    except OutOfTime:
        return None
    return PriceTree(bounds, workers, knapsacks) if len(knapsacks.knapsack) else None


class PriceTree:
    """A depth-first search, which goes on where it stopped for as long as the makespan is the same."""

    def __init__(self, bounds: BoundSequence, workers: list[int], knapsacks: Knapsacks) -> None:
        self._run = bounds.run
        self.knapsacks = knapsacks
        self._heads = [earliest_starts(bounds.problem)[workers[worker]] for worker in knapsacks.worker]
        self._tails = [tails(bounds.problem)[workers[worker]] for worker in knapsacks.worker]
        self.items = knapsacks.items
        self.floors = knapsacks.share * PARAMETERS.price_floor
        self.duration = knapsacks.duration
        self._root_prices = knapsacks.lp_price[:, None]  # those of the last makespan that was refuted
        self._latest_root_prices = self._root_prices
        self._has_chosen = False  # the knapsacks that are worth their time
        self._makespan = -1
        self._open: list[Node] = []
        self.visited = 0  # nodes, over all makespans

    def refute(self, makespan: int, seconds: float) -> Verdict:
        """Try to prove that no schedule ends by this makespan."""
        should_stop = self._run.stop_after(seconds)
        if makespan != self._makespan:
            self._open = self._roots(makespan)
            self._makespan = makespan
        while self._open:
            if should_stop():
                return Verdict.UNKNOWN
            children = self._children(self._open[-1])
            if children is None:
                return Verdict.SOLVED
            self._open[-1:] = children
        self._root_prices = self._latest_root_prices
        self._run.offer_bound(makespan + 1, SOURCE)
        return Verdict.NONE_EXISTS

    def _roots(self, makespan: int) -> list[Node]:
        """The root with good prices, or nothing if a job cannot end in time."""
        earliest = np.array(self._heads, object)
        latest_end = makespan - np.array(self._tails, object)
        self.duration = self.knapsacks.duration
        in_time = earliest + self.duration <= latest_end
        ticks = min(makespan, _MOST_TICKS)
        if makespan > _MOST_TICKS:
            moments = Moments(makespan, ticks)
            earliest = np.array([*map(moments.passed, earliest)])
            latest_end = np.array([*map(moments.covered, latest_end)])
            self.duration = np.array([*map(moments.covered, (self.duration * in_time).tolist())])
        if not self.has_every_worker(in_time):
            return []
        earliest = np.where(in_time, earliest, 0).astype(np.int64)
        latest = np.where(in_time, latest_end - self.duration, -1).astype(np.int64)

        stretched = self._root_prices[:, np.arange(ticks) * self._root_prices.shape[1] // ticks]
        root = Relaxation(self, Node(earliest, latest, stretched))
        annealing = PARAMETERS.root_annealing if self._has_chosen else PARAMETERS.first_root_annealing
        ratio = root.anneal(annealing, self._run.should_stop)
        self._latest_root_prices = root.node.prices
        if ratio < _SURELY_REFUTED and not self._has_chosen:  # only a whole annealing shows what is scarce
            self._has_chosen = True
            worth = root.worths[self.knapsacks.knapsack]
            is_large = np.array([len(diagram) > _SMALL_DIAGRAM for diagram in self.knapsacks.diagrams])
            is_left_out = (root.worths < _LEAST_WORTH) & is_large
            self.items = np.where(is_left_out[self.knapsacks.knapsack[self.items]], -1, self.items)
            self.floors = self.floors * np.maximum(0.1, worth)
        if any(self._heads) or any(self._tails):
            return [root.node]
        # Every schedule also works backwards, so one large job may be kept to the first half.
        return [self.split_at(root.node, int(np.argmax(root.payments)), ticks)[0]]

    def _children(self, node: Node) -> list[Node] | None:
        """What is left to refute of a node. None if its relaxation seems to have a solution."""
        self.visited += 1
        if not self.has_every_worker(node.earliest <= node.latest):
            return []
        relaxation = Relaxation(self, node)
        relaxation.anneal(PARAMETERS.node_annealing, self._run.should_stop)
        narrowed = relaxation.narrowed()
        if not self.has_every_worker(narrowed.earliest <= narrowed.latest):
            return []
        if narrowed.starts < PARAMETERS.narrowing_to_repeat * node.starts or self._run.should_stop():
            return [narrowed]
        return relaxation.branches(narrowed)

    def has_every_worker(self, of_mode: np.ndarray) -> bool:
        """Whether these modes leave each worker a way to run."""
        return bool(np.bincount(self.knapsacks.worker, of_mode).all())

    def split_at(self, node: Node, worker: int, middle: int) -> list[Node]:
        """The worker's start plus its end is at most `middle`, or it is more."""
        is_own = self.knapsacks.worker == worker
        last = (middle - self.duration) // 2
        return [
            node._replace(latest=np.where(is_own, np.minimum(node.latest, last), node.latest)),
            node._replace(earliest=np.where(is_own, np.maximum(node.earliest, last + 1), node.earliest)),
        ]


class Relaxation:
    """The bound at one node, in the modes and the items that it has left. Each worker must have a mode."""

    def __init__(self, tree: PriceTree, node: Node) -> None:
        self._tree = tree
        self.node = node
        knapsacks = tree.knapsacks
        self._ticks = ticks = node.prices.shape[1]
        self._modes = modes = np.flatnonzero(node.earliest <= node.latest)
        self._worker = knapsacks.worker[modes]
        self._duration = tree.duration[modes]
        self._first_mode = np.flatnonzero(np.diff(self._worker, prepend=-1))
        earliest = node.earliest[modes]
        latest_end = node.latest[modes] + self._duration

        self._kept = np.unique(tree.items[modes][tree.items[modes] >= 0])
        number = np.full(len(knapsacks.knapsack) + 1, -1)
        number[self._kept] = np.arange(len(self._kept))
        self._items = number[tree.items[modes]]
        self._knapsack = knapsacks.knapsack[self._kept]
        self._diagrams = [_with_items(diagram, number) for diagram in knapsacks.diagrams]

        # An item has no price at the ticks at which it cannot be present.
        first = np.full(len(self._kept) + 1, ticks)
        after = np.zeros_like(first)
        np.minimum.at(first, self._items, earliest[:, None])
        np.maximum.at(after, self._items, latest_end[:, None])
        self._is_priced = (first[:-1, None] <= np.arange(ticks)) & (np.arange(ticks) < after[:-1, None])
        self._prices = node.prices[self._kept] * self._is_priced

        begins = np.minimum.reduceat(earliest, self._first_mode)
        ends = np.maximum.reduceat(latest_end, self._first_mode)
        prices_at = np.where(self._items < 0, -1, self._items * ticks + begins[self._worker, None])
        self._demand = Demand.of(
            times=np.arange(ticks + 1),
            first_modes=np.append(self._first_mode, len(modes)),
            windows=np.column_stack([begins, ends]),
            modes=np.column_stack([self._duration, earliest, node.latest[modes], 0 * modes, prices_at]),
            supplies_at=self._prices.size,
            taken=np.zeros((len(modes), ticks + 1)),
        )
        self.payments = self._demand.payments
        self.worths = np.zeros(len(self._diagrams))  # by knapsack, as parts of the supply

    def anneal(self, annealing: Annealing, should_stop: Callable[[], bool]) -> float:
        """Raise the ratio of the jobs' payments to the supply, and give it. Above 1, the node is refuted."""
        demand = self._demand
        sizes = [len(diagram) for diagram in self._diagrams]
        diagrams = Diagrams(
            vertices=np.concatenate(self._diagrams),
            first_vertex=np.cumsum([0, *sizes]),
            first_item=np.searchsorted(self._knapsack, np.arange(len(sizes) + 1)),
            twins=np.array(self._tree.knapsacks.twins),
        )
        by_item = np.zeros((2, *self._prices.shape), np.float32)
        lengths, chances, flows = np.zeros((3, max(sizes), self._ticks), np.float32)
        paths = Paths(by_item[0], by_item[1], lengths, chances, flows, np.zeros(len(sizes), np.float32))
        floor = self._tree.floors[self._kept, None] * self._is_priced
        ascent = Ascent.of(self._prices.ravel().astype(float), floor.ravel(), _DECAY, _DECAY)
        ones = np.ones(len(sizes) * self._ticks)
        levels = Ascent.of(ones, 0 * ones, _LEVEL_MOMENTUM, _DECAY)
        ratio = -1.0
        mean_payment = self._ticks / len(demand.payments)
        demand.payments[:] = mean_payment
        for step in range(annealing.steps):
            heat = annealing.cooling ** (step / annealing.steps)
            demand.scale[:] = heat * annealing.job_temperature * (demand.payments + mean_payment / 50)
            if step == annealing.steps // 3:  # the jobs' first choices say little
                demand.taken[:] = 0
            paid = pay(demand, ascent)
            earned = earn_in_diagrams(diagrams, paths, ascent, paid, heat * annealing.knapsack_temperature)
            if paid / earned > ratio:
                ratio = paid / earned
                # The supply is worth 1 for each tick, which the floors and the temperatures count on.
                self._prices = ascent.prices.reshape(-1, self._ticks) * (self._ticks / earned)
                self.worths = paths.worths * diagrams.twins / earned
            if ratio > _SURELY_REFUTED or should_stop():
                break
            ascend_levels(diagrams, ascent, levels, annealing.level_rate * heat**0.5)
            ascend(ascent, annealing.rate * heat**0.5)
        prices = np.zeros(self.node.prices.shape, np.float32)
        prices[self._kept] = self._prices
        self.node = self.node._replace(prices=prices)
        return ratio

    def narrowed(self) -> Node:
        """The node without the starts that the prices rule out. All of this is integer arithmetic.

        In a schedule, the jobs pay what the sets on the nodes are worth. A job that pays more than its least,
        or whose presence keeps a node from its best set, uses up the slack between the two sides.
        """
        prices = (self._prices / (self._prices.max(initial=0) or 1) * 2**_PRICE_BITS).astype(np.int64)
        holding = np.zeros_like(prices)
        best = np.zeros((len(self._diagrams), self._ticks), np.int64)
        for knapsack, diagram in enumerate(self._diagrams):
            down, up = np.zeros((2, len(diagram), self._ticks), np.int64)
            best_sets(diagram, prices, down, up, holding)
            best[knapsack] = down[-1]
        least = np.minimum.reduceat(self._payments_at(prices).min(axis=1), self._first_mode)
        supply = sum(map(int.__mul__, best.sum(axis=1).tolist(), self._tree.knapsacks.twins))
        slack = min(supply - int(least.sum()), _NEVER // 2)
        with_losses = self._payments_at(prices + best[self._knapsack] - holding)
        is_left = with_losses - least[self._worker, None] <= slack
        earliest = self.node.earliest.copy()
        latest = self.node.latest.copy()
        earliest[self._modes] = is_left.argmax(axis=1)
        latest[self._modes] = np.where(is_left.any(axis=1), self._ticks - is_left[:, ::-1].argmax(axis=1), -1)
        return Node(earliest, latest, self.node.prices)

    def _payments_at(self, prices: np.ndarray) -> np.ndarray:
        """By mode and start. A start outside the mode's range costs _NEVER."""
        until = np.zeros((len(prices) + 1, self._ticks + 1), np.int64)
        np.cumsum(prices, axis=1, out=until[:-1, 1:])
        until = until[self._items].sum(axis=1)
        ends = np.minimum(self._ticks, np.arange(self._ticks + 1) + self._duration[:, None])
        return np.where(self._allowed_in(self.node), np.take_along_axis(until, ends, axis=1) - until, _NEVER)

    def _allowed_in(self, node: Node) -> np.ndarray:
        starts = np.arange(self._ticks + 1)
        return (node.earliest[self._modes, None] <= starts) & (starts <= node.latest[self._modes, None])

    def branches(self, node: Node) -> list[Node] | None:
        """Divide one worker's choices where that separates the most priced area. None if no worker wavers."""
        taken = self._demand.taken * self._allowed_in(node)
        taken /= np.bincount(self._worker, taken.sum(axis=1))[self._worker, None] + 1e-30
        by_time = self._split_by_time(taken, node)
        by_mode = self._split_by_mode(taken.sum(axis=1), node)
        area, children = max(by_time, by_mode, key=lambda split: split[0])
        return children if area > _LEAST_SPLIT * self._ticks else None

    def _split_by_time(self, taken: np.ndarray, node: Node) -> tuple[float, list[Node]]:
        """Two runs of a job differ by the distance of their middles, and at most by its duration."""
        middles = np.arange(3 * self._ticks + 1)
        cell = (self._worker * len(middles) + self._duration)[:, None] + 2 * np.arange(self._ticks + 1)
        chance = np.bincount(cell.ravel(), taken.ravel(), len(self.payments) * len(middles))
        chance = chance.reshape(-1, len(middles))
        before = chance.cumsum(axis=1)
        moment = (chance * middles / 2).cumsum(axis=1)
        duration = np.bincount(self._worker, taken.sum(axis=1) * self._duration)
        shift = (before * moment[:, -1:] - moment) / np.maximum(1, duration[:, None])
        area = (np.minimum(shift, before * (1 - before)) + shift / 100) * self.payments[:, None]
        worker = int(area.max(axis=1).argmax())
        ties = np.flatnonzero(area[worker] == area[worker].max())
        return area.max(), self._tree.split_at(node, worker, ties[len(ties) // 2])

    def _split_by_mode(self, chance: np.ndarray, node: Node) -> tuple[float, list[Node]]:
        """Modes are divided by their size in one knapsack, or by their duration."""
        in_knapsack = np.append(self._knapsack, -1)[self._items, None] == np.arange(len(self._diagrams))
        share = np.append(self._tree.knapsacks.share[self._kept], 0)
        mean_price = np.append(self._prices.sum(axis=1) / np.maximum(1, (self._prices > 0).sum(axis=1)), 0)
        traits = np.column_stack([(share[self._items, None] * in_knapsack).sum(axis=1), self._duration])
        areas = (mean_price[self._items, None] * in_knapsack).sum(axis=1) * (chance * self._duration)[:, None]
        likely = np.flatnonzero(chance > 1e-3)
        is_same_worker = self._worker[likely, None] == self._worker[likely]
        is_lower = is_same_worker & (traits[likely].T[:, None, :] <= traits[likely].T[:, :, None])
        # By trait and by the mode at which it is divided: the area on the lower side beyond its share.
        lower_share = is_lower @ chance[likely] / (is_same_worker @ chance[likely])
        excess = is_lower @ areas[likely] - lower_share[:, :, None] * (is_same_worker @ areas[likely])
        area = np.abs(excess).sum(axis=2) * PARAMETERS.mode_split_weight
        if not area.size:
            return 0, []
        trait, position = np.unravel_index(area.argmax(), area.shape)
        mode = likely[position]
        is_own = self._worker == self._worker[mode]
        is_low = traits[:, trait] <= traits[mode, trait]
        children = [node._replace(latest=node.latest.copy()) for _ in range(2)]
        children[0].latest[self._modes[is_own & ~is_low]] = -1
        children[1].latest[self._modes[is_own & is_low]] = -1
        return area.max(), children


def _with_items(diagram: np.ndarray, number: np.ndarray) -> np.ndarray:
    kept = np.zeros_like(diagram)
    return kept[: keep_items(diagram, number, kept, np.zeros((3, len(diagram)), np.int64))]
