"""An instance as the textbook's multi-mode project, for the plain models in models/.

Every allowed placement is listed as a mode, so this suits small data centres and small gangs only.
"""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from math import ceil, inf, isfinite
from typing import Any, NamedTuple

from ddcopt.backends.milp import RESOLUTION
from ddcopt.catalog import load
from ddcopt.checking.schedules import check_result
from ddcopt.errors import MethodRefused, UnsoundResult
from ddcopt.exact.milp.grid import Amounts, rebuild
from ddcopt.exact.milp.placement_graphs import SINK, SOURCE, Arc
from ddcopt.files import PathLike
from ddcopt.problem.gangs import every_gang
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.placements import placements_of
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Footprint, Problem, Schedule, makespan_of, rows_of

MAX_MODES = 300_000


class Mode(NamedTuple):
    """One placement of a job, with its duration and its loads."""

    duration: int
    uses: dict[int, int]  # by resource; nothing if the duration is 0
    footprint: Footprint


class MultiMode:
    """Jobs and resources are numbers. Only the resources that all jobs together could overfill are kept."""

    def __init__(self, instance: Instance | PathLike, method: str, time_limit: float) -> None:
        self._started = time.monotonic()
        self._method = method
        self._time_limit = time_limit
        self._problem = problem = Problem(load(instance))
        self.jobs = range(len(problem.jobs))
        self.release = problem.release
        self.precedences = [(i, j) for j in self.jobs for i in problem.predecessors[j]]
        self.infeasible = explain_infeasibility(problem)
        placements = [[] for _ in self.jobs] if self.infeasible else self._list_placements()
        whole_arcs = [
            [Arc(SOURCE, SINK, each.split, each.pools, each.pace, each.uses, False) for each in footprints]
            for footprints in placements
        ]
        amounts = Amounts(problem, whole_arcs, inf)
        self.capacity = amounts.capacity

        def mode(job: int, footprint: Footprint) -> Mode:
            duration = problem.duration(job, footprint.pace)
            return Mode(duration, amounts.loads(footprint.uses) if duration else {}, footprint)

        self.modes = [[mode(job, footprint) for footprint in placements[job]] for job in self.jobs]
        shortest = (min((mode.duration for mode in modes), default=0) for modes in self.modes)
        self.horizon = max(self.release, default=0) + sum(shortest)  # one job after another

    @property
    def time_left(self) -> float:
        """Seconds until the time limit, which counts from the making of this object."""
        return max(0.0, self._started + self._time_limit - time.monotonic())

    def no_result(self) -> Result:
        """The result of an infeasible instance, or of a solve that found no schedule."""
        status = "infeasible" if self.infeasible else "unknown"
        return self._checked(status=status, reason=self.infeasible or "no schedule within the time limit")

    def result(self, starts: Sequence[int], modes: Sequence[Mode], bound: int | None) -> Result:
        """The checked result of a solver that works in integers."""
        return self._result([self._problem.book(j, starts[j], modes[j].footprint) for j in self.jobs], bound)

    def rounded_result(self, starts: Sequence[float], modes: Sequence[Mode], bound: float | None) -> Result:
        """The same under tolerances: only the order counts, and the bound only if numbers are small."""
        schedule = rebuild(self._problem, starts, [mode.footprint for mode in modes])
        if bound is None or not isfinite(bound) or max([self.horizon, *self.capacity.values()]) > RESOLUTION:
            return self._result(schedule, None)
        return self._result(schedule, max(0, ceil(bound - 0.05)))

    def _list_placements(self) -> list[list[Footprint]]:
        problem = self._problem
        count = 0
        listed = {}
        for shape, jobs in Counter(problem.shape_of).items():
            most = (MAX_MODES - count) // jobs
            if shape.job.workers > 1:
                found = every_gang(problem, shape, most)
            else:
                found = list(islice(placements_of(problem).every(shape), most + 1))
            if found is None or len(found) > most:
                raise MethodRefused(
                    f"{self._method} lists every placement, and {problem.instance.name} has more than "
                    f"{MAX_MODES:,}; use the method auto"
                )
            listed[shape] = found
            count += jobs * len(found)
        return [listed[shape] for shape in problem.shape_of]

    def _result(self, schedule: Schedule, bound: int | None) -> Result:
        makespan = makespan_of(schedule)
        rows = rows_of(self._problem, schedule)
        status = "optimal" if bound == makespan else "feasible"
        return self._checked(status=status, makespan=makespan, lower_bound=bound, schedule=rows)

    def _checked(self, **fields: Any) -> Result:
        instance = self._problem.instance
        seconds = round(time.monotonic() - self._started, 4)
        fields["first_release"] = min(self._problem.release, default=0)
        result = Result(instance=instance.name, method=self._method, seconds=seconds, **fields)
        if violations := check_result(instance, result):
            raise UnsoundResult(f"{self._method} on {instance.name}: {violations[0]}")
        return result
