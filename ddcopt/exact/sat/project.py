"""An instance as jobs with listed modes, read through the checker and not the problem's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from ddcopt.checking.placements import CheckedPlacements
from ddcopt.checking.schedules import Resource
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import ScheduledJob

_MOST_COMPARED = 1500  # comparing a job's modes takes quadratic time
Exchange = list[list[int]]  # by job and mode, the number of the mode that it turns into


class Mode(NamedTuple):
    """One placement of a job: its row at start 0, its duration, and what it holds of scarce resources."""

    row: ScheduledJob
    duration: int
    held: dict[Resource, int]

    @property
    def effect(self) -> tuple[int, frozenset[tuple[Resource, int]]]:
        """Two modes with the same effect can take each other's place."""
        return self.duration, frozenset(self.held.items())

    def is_as_good_as(self, other: "Mode") -> bool:
        """Whether it lasts no longer than the other and holds no more of anything."""
        return self.duration <= other.duration and all(
            amount <= other.held.get(resource, 0) for resource, amount in self.held.items()
        )


class Project:
    """Jobs by number, each with the modes that end by `deadline` and that no other one beats.

    A job's modes are in order of duration.
    """

    def __init__(self, instance: Instance, deadline: int) -> None:
        self.instance = instance
        self.deadline = deadline
        self.jobs = range(len(instance.jobs))
        self.release = [job.release for job in instance.jobs]
        number = {job.name: position for position, job in enumerate(instance.jobs)}
        self.predecessors = [frozenset(number[name] for name in job.after) for job in instance.jobs]
        self.precedences = {(earlier, job) for job in self.jobs for earlier in self.predecessors[job]}
        placements = CheckedPlacements(instance.datacenter)
        self.capacity = placements.capacity
        listed = [
            [
                Mode(row, row.end, held if row.end else {})
                for row, held in placements.allowed(job)
                if job.release + row.end <= deadline
            ]
            for job in instance.jobs
        ]
        most: Counter[Resource] = Counter()
        for modes in listed:
            most.update({resource: amounts[-1] for resource, amounts in amounts_in(modes).items()})
        scarce = {resource for resource, amount in most.items() if amount > self.capacity[resource]}
        self.modes = [_unbeaten(modes, scarce) for modes in listed]

    def is_plainly_late(self) -> bool:
        """Whether the deadline is too early for a chain of precedences, or for the work on some resources."""
        if not all(self.modes):
            return True
        ends: dict[int, int] = {}
        for job in TopologicalSorter(dict(enumerate(self.predecessors))).static_order():
            start = max([self.release[job], *(ends[earlier] for earlier in self.predecessors[job])])
            ends[job] = start + self.modes[job][0].duration
        return max(ends.values()) > self.deadline or any(
            map(self._has_too_much_work, self._resource_groups())
        )

    def equal_jobs(self) -> list[list[int]]:
        """The groups of jobs with the same release, predecessors, successors and modes."""
        alike = defaultdict(list)
        for job in self.jobs:
            successors = frozenset(later for earlier, later in self.precedences if earlier == job)
            effects = frozenset(each.effect for each in self.modes[job])
            alike[self.release[job], self.predecessors[job], successors, effects].append(job)
        return [jobs for jobs in alike.values() if len(jobs) > 1]

    def exchanges(self) -> Iterator[Exchange]:
        """The swaps of two neighbouring subtrees that turn every schedule into another one.

        The tree only suggests a swap. It is kept if it preserves all capacities and all jobs' modes.
        """
        datacenter = self.instance.datacenter
        children = defaultdict(list)
        for node in (*datacenter.switches, *datacenter.pools):
            children[node.parent].append(node.name)
        kinds = {pool.name: pool.kind for pool in datacenter.pools}

        def subtree(name: str) -> list[str]:
            return [name, *(below for child in children.get(name, ()) for below in subtree(child))]

        for siblings in children.values():
            by_outline = defaultdict(list)
            for nodes in map(subtree, siblings):
                by_outline[tuple(map(kinds.get, nodes))].append(nodes)
            for alike in by_outline.values():
                for one, other in pairwise(alike):
                    exchange = self._exchange(dict(zip(one + other, other + one, strict=True)))
                    if exchange is not None:
                        yield exchange

    def _resource_groups(self) -> list[set[Resource]]:
        """Each uplink alone, and all pools of a kind together. Local memory counts as memory."""
        kinds = {pool.name: pool.kind for pool in self.instance.datacenter.pools}
        groups: dict[object, set[Resource]] = defaultdict(set)
        for what, name in {resource for listed in self.modes for each in listed for resource in each.held}:
            group = {"pool": kinds.get(name), "local memory of": "memory"}.get(what, (what, name))
            groups[group].add((what, name))
        return list(groups.values())

    def _has_too_much_work(self, resources: set[Resource]) -> bool:
        """Whether the jobs from some release on need more amount times duration than is left by then."""
        capacity = sum(self.capacity[resource] for resource in resources)
        work = 0
        for job in sorted(self.jobs, key=self.release.__getitem__, reverse=True):
            work += min(
                each.duration * sum(amount for resource, amount in each.held.items() if resource in resources)
                for each in self.modes[job]
            )
            if work > capacity * (self.deadline - self.release[job]):
                return True
        return False

    def _exchange(self, renamed: dict[str, str]) -> Exchange | None:
        image = {(what, name): (what, renamed.get(name, name)) for what, name in self.capacity}
        if any(self.capacity.get(image[resource]) != amount for resource, amount in self.capacity.items()):
            return None
        exchange = []
        for modes in self.modes:
            number = {each.effect: n for n, each in enumerate(modes)}
            images = [
                (
                    each.duration,
                    frozenset((image[resource], amount) for resource, amount in each.held.items()),
                )
                for each in modes
            ]
            if not all(key in number for key in images):
                return None
            exchange.append([number[key] for key in images])
        return exchange


def amounts_in(modes: list[Mode]) -> dict[Resource, list[int]]:
    """By resource, the amounts that these modes hold, in rising order."""
    amounts = defaultdict(set)
    for mode in modes:
        for resource, amount in mode.held.items():
            amounts[resource].add(amount)
    return {resource: sorted(distinct) for resource, distinct in amounts.items()}


def _unbeaten(modes: list[Mode], scarce: set[Resource]) -> list[Mode]:
    reduced = [
        each._replace(held={resource: amount for resource, amount in each.held.items() if resource in scarce})
        for each in modes
    ]
    distinct = {each.effect: each for each in reversed(reduced)}
    ordered = sorted(distinct.values(), key=lambda each: (each.duration, sum(each.held.values())))
    if len(ordered) > _MOST_COMPARED:
        return ordered
    kept: list[Mode] = []
    for mode in ordered:
        if not any(earlier.is_as_good_as(mode) for earlier in kept):
            kept.append(mode)
    return kept
