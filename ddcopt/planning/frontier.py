"""`frontier`: the trade-off between the makespan and another objective, with a bound at each point."""

import time
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from math import isqrt, log

import pandas as pd

from ddcopt.backends.run import Options, Progress
from ddcopt.catalog import Source, load
from ddcopt.comparing.choices import Criterion, Methods, RuleSet, is_optimiser, name_methods
from ddcopt.comparing.instance_runs import Entry, InstanceRuns, entries_of
from ddcopt.comparing.outcomes import notes_of_the_best
from ddcopt.comparing.statistics import RESCUE_MARK, rescue_note
from ddcopt.errors import InputError
from ddcopt.methods.checkpoints import stoppable
from ddcopt.methods.deadlines import Deadline
from ddcopt.methods.lookup import OPTIMISERS, POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.objectives import OBJECTIVES
from ddcopt.objectives.makespan import first_release
from ddcopt.problem.optics import Energy

_MOST_POINTS = 1000
_LEAST_SECONDS = 0.05  # for one solve
_COLUMNS = ["finish_by", "makespan", "value", "value_bound", "status", "best_from", "bound_from", "result"]


def frontier(
    instance: Source,
    objective: str = "energy",
    *,
    points: int = 8,
    finish_by: Deadline = None,
    policies: Methods = None,
    method: str = "auto",
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
    energy: Energy | None = None,
    isolate: bool = False,
    checkpoint: Callable[[pd.DataFrame], None] | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> pd.DataFrame:
    """The least value of an objective under each of several deadlines, as one row for each.

    Under the deadline `finish_by`, the optimum lies from `value_bound` to `value`. `result` holds the
    schedule of that value, which ends at `makespan`. `attrs["policies"]` has a dictionary for each policy,
    `attrs["makespan_bound"]` is the earliest deadline that could be met, and `attrs["notes"]` is worth
    printing. `ddcopt.reports.plot_frontier` draws the table.
    Ctrl-C, SIGTERM or SIGHUP returns what was found, with `attrs["interrupted"]` set.

    Args:
        objective: as for `solve`, but neither "makespan" nor "blocking".
        points: the most deadlines to solve for. They go where the frontier drops most.
        finish_by: the last deadline, as for `solve`; by default the one past which nothing is gained.
        policies: as `methods` for `compare`; by default the published ones.
        method: the optimiser of every solve.
        time_limit: wall seconds for all the solves. The policies run before them, each with this limit.
        energy: as for `solve`.
        isolate: as for `compare`.
        checkpoint: called now and then with the table so far, so that it can be saved.
    """
    workers = available_cores() if workers is None else workers
    method = method.strip().lower()
    check_options(Options(time_limit, workers, seed))
    criterion = Criterion(objective, None, finish_by, energy)
    instance = load(instance)
    if criterion.objective.cost is None:
        sums = ", ".join(name for name, each in OBJECTIVES.items() if each.cost is not None)
        raise InputError(f"a frontier sets the makespan against one of {sums}; not {objective}")
    if not isinstance(points, int) or not 2 <= points <= _MOST_POINTS:
        raise InputError(f"a frontier has from 2 to {_MOST_POINTS:,} points, not {points!r}")
    if not is_optimiser(method):
        raise InputError(f"a frontier is traced by {', '.join(OPTIMISERS)}, not by {method!r}")
    named = name_methods(POLICY_NAMES if policies is None else policies)
    for name in filter(is_optimiser, named):
        raise InputError(f"{name} is no policy; give it as the method")
    criterion.require_valid(instance)
    entries = entries_of(named, [RuleSet()], criterion.objective, isolate)
    options = {"time_limit": time_limit, "workers": workers, "seed": seed, "solver": solver}
    runs = InstanceRuns(instance, criterion, options, progress, lambda: work.note_change())
    tracer = _Tracer(runs, method)
    with stoppable(tracer.table, checkpoint) as work:
        for entry in entries:
            runs.run(entry)
        tracer.trace(points, time_limit)
    return work.final


class _Tracer:
    """Chooses the deadlines of one frontier. Each step asks for the least value under one deadline."""

    def __init__(self, runs: InstanceRuns, method: str) -> None:
        self.runs = runs
        self._optimiser = Entry(method, method)
        self._last: int | None = None  # the user's last deadline
        self._solved: set[int] = set()

    def trace(self, points: int, time_limit: float) -> None:
        """Find the two ends, and then fill in between them."""
        runs = self.runs
        self._end_time = time.monotonic() + time_limit
        shortest = runs.find_best_makespan(self._optimiser.name, self._share(points + 1))
        if shortest is None:
            return
        self._last = runs.criterion.deadline(runs.instance, shortest)
        self._solve(self._last, points)
        if (self._last is None or shortest < self._last) and time.monotonic() < self._end_time:
            self._solve(shortest, points - 1)
        for left in range(points - 2, 0, -1):
            deadline = self._next_deadline()
            if deadline is None or time.monotonic() >= self._end_time:
                return
            self._solve(deadline, left)

    def table(self, interrupted: bool) -> pd.DataFrame:
        """The frontier as far as it is known."""
        runs = self.runs
        rows = []
        for deadline in self._deadlines():
            known = runs.known.under(deadline)
            value, makespan, result = runs.in_time(deadline)[0]
            bound = known.lower_bound or 0
            status = "optimal" if value == bound else "feasible"
            rows.append((deadline, makespan, value, bound, status, known.best_from, known.bound_from, result))
        failed = defaultdict(list)
        policies = []
        rescues = []
        for entry, outcome in runs.made:
            failed[outcome.reason].append(entry.name)
            if outcome.value is None or entry == self._optimiser:
                continue
            known = runs.known.under(outcome.makespan)
            policies.append(
                {
                    "method": entry.name,
                    "makespan": outcome.makespan,
                    "value": outcome.value,
                    "optimum_min": known.lower_bound or 0,
                    "optimum_max": known.best_known,
                    "rescued": outcome.rescued,
                }
            )
            if outcome.rescued:
                note = rescue_note(entry.name, runs.instance.name, outcome.rescued, len(runs.instance.jobs))
                rescues.append(f"{RESCUE_MARK} {note}")
        notes = [f"{', '.join(names)}: {reason}" for reason, names in failed.items() if reason]
        notes += notes_of_the_best([outcome for _, outcome in runs.made if outcome.finish_by is not None])
        table = pd.DataFrame(rows, columns=_COLUMNS)
        table.attrs = {
            "instance": runs.instance.name,
            "objective": runs.criterion.objective.name,
            "tick": float(runs.instance.tick),
            "first_release": first_release(runs.instance),
            "makespan_bound": runs.makespan_bound,
            "notes": notes + rescues,
            "policies": policies,
            "interrupted": interrupted,
        }
        return table

    def _share(self, solves_left: int) -> float:
        return max(_LEAST_SECONDS, (self._end_time - time.monotonic()) / solves_left)

    def _solve(self, deadline: int | None, solves_left: int) -> None:
        seconds = self._share(solves_left)
        if deadline is None:  # without a second objective, the schedule might run its jobs one at a time
            self.runs.run(self._optimiser, time_limit=seconds, then="makespan")
            return
        self._solved.add(deadline)
        if not self.runs.known.under(deadline).proven:
            self.runs.run(self._optimiser, deadline, time_limit=seconds)

    def _deadlines(self) -> list[int]:
        """Those solved for, and the makespans of the shortest and of the cheapest schedule."""
        if not (known := self.runs.in_time(self._last)):
            return []
        shortest = min(schedule.makespan for schedule in known)
        ends = {shortest} if self._last in self._solved else {shortest, known[0].makespan}
        return sorted(self._solved | ends)

    def _next_deadline(self) -> int | None:
        """The middle of the stretch in which most could be gained; None if no stretch is left.

        A stretch lies between one deadline and the makespan of the next one's schedule. Its length is taken
        as a ratio of times since the first release, because short schedules matter most.
        """
        stretches = []
        origin = first_release(self.runs.instance) - 1
        value_before = None
        for early, late in pairwise(self._deadlines()):
            before = self.runs.in_time(early)[0].value
            after, end, _ = self.runs.in_time(late)[0]
            if end > early + 1:
                middle = origin + isqrt((early + 1 - origin) * (end - 1 - origin))
                # After a solve that gained nothing, one at the last tick can show that all the rest is flat.
                deadline = end - 1 if before == value_before else middle
                stretches.append(((before - after) * log((end - origin) / (early - origin)), deadline))
            value_before = before
        return max(stretches)[1] if stretches else None
