"""One run of one method, from the call of `solve` to its row in a gap table."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from random import Random
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ddcopt.backends.signals import stop_signals
from ddcopt.checking.schedules import check_result
from ddcopt.comparing.choices import DEFAULT_RULES, Criterion, is_formulation, is_optimiser
from ddcopt.comparing.gaps import KnownOptima, Reference
from ddcopt.errors import InputError, MethodRefused, UnsoundResult
from ddcopt.heuristics.lookup import Policy, find_policy
from ddcopt.heuristics.orders import ORDERS
from ddcopt.methods.lookup import MethodChoice
from ddcopt.methods.run_result import waits_of
from ddcopt.methods.solving import solve
from ddcopt.objectives import Objective, find_objective
from ddcopt.objectives.blocking import BLOCKING, inter_rack_jobs
from ddcopt.problem.fields import Frozen
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import LOGGED, logged_figures, logged_schedule
from ddcopt.problem.result import Result, Status
from ddcopt.problem.tables import Problem, booking_of, makespan_of, rows_of, schedule_of
from ddcopt.problem.waits import MEANS, Waits
from ddcopt.simulation.loop import EventLoop
from ddcopt.simulation.rules import QueueRules

if TYPE_CHECKING:
    import pandas as pd

Failure = Literal["refused", "error", "timeout", "crashed"]
FAILURES = get_args(Failure)
Loss = Literal["missing", "damaged"]  # of a run's file
LOST = get_args(Loss)
ORDER_GAPS = ["order_gap_min", "order_gap_max", "placement_gap_min", "placement_gap_max"]
ORDER_GAPS += ["shuffled_gap_min", "shuffled_gap_max"]
MISSED = "missed"  # the status of a policy's row if its schedule ends after the deadline
_MOVES_PER_SHUFFLE = 10  # in the local search on the order; counted and not timed, so that a seed repeats
_SHORTEST_COUNTED_SECONDS = 10  # in the bounded slowdown, or very short jobs would carry the mean
_OCCASIONAL_COLUMNS = (  # each group is in a table only if a row has its first column
    {"base_instance": "object"},
    {"finish_by": "Int64"},
    {"then": "object", "second_value": "Int64", "second_bound": "Int64"},
    {"shuffles": "Int64", "shuffled_mean": "float", "best_order": "Int64"}
    | dict.fromkeys(ORDER_GAPS, "float")
    | {"orders_cut_short": "boolean"},
    dict.fromkeys(["mean_delay", "median_wait", "p95_wait", "max_wait"], "float")
    | {"weighted": "boolean", "undelayed_makespan": "Int64"},
    dict.fromkeys(["mean_value", "least_mean_min", "least_mean_max"], "float"),
    {"logged_makespan": "Int64", "logged_mean_wait": "float"},
    dict.fromkeys(["variables", "constraints", "nodes", "conflicts"], "Int64")
    | dict.fromkeys(["root_bound", "build_seconds", "solve_seconds"], "float"),
)
_COMMON_COLUMNS = (
    dict.fromkeys(["gap_min", "gap_max", "seconds"], "float")
    | {"status": None, "inter_rack": "Int64", "mean_latency": "float"}
    | dict.fromkeys(["rescued", "lower_bound", "optimum_min", "optimum_max"], "Int64")
    | dict.fromkeys(["bound_from", "best_from", "reason"])
)


class RunOutcome(Frozen):
    """The figures of one run, without its schedule. `value` and `lower_bound` are the objective's."""

    status: Status | Failure | Loss
    seconds: float
    reason: str | None = None
    value: int | None = None
    lower_bound: int | None = None
    makespan: int | None = None
    finish_by: int | None = None  # the deadline of an optimiser's run, under which its bound holds
    then: str | None = None
    second_value: int | None = None
    second_bound: int | None = None
    inter_rack: int | None = None
    mean_latency: float | None = None
    rescued: int | None = None
    mean_flow: float | None = None
    mean_wait: float | None = None
    mean_bounded_slowdown: float | None = None
    waits: Waits | None = None
    first_release: int = 0
    tick: float | None = None  # in seconds
    used_durations: bool | None = None
    best_order: int | None = None  # the least makespan under any order of the queue that was tried
    shuffled: tuple[int, ...] = ()  # the makespans under random orders
    orders_cut_short: bool | None = None  # by the time limit
    logged_makespan: int | None = None  # of the real scheduler, if the instance comes from a log
    logged_mean_wait: float | None = None
    stats: Mapping[str, float] = {}  # a formulation's size, and its solver's work
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> int | None:
        """The least value of any schedule that the run made."""
        return self.value if self.best_order is None else self.best_order

    def judged_by(self, criterion: Criterion, deadline: int | None) -> int | None:
        """The deadline under which this run is set against the optimum, given that of its instance."""
        if not criterion.by_own_makespans:
            return deadline
        is_policy = self.lower_bound is None and self.finish_by is None
        return self.makespan if is_policy else self.finish_by

    def add_to(self, known: KnownOptima, method: str) -> None:
        """Add this run's schedule and bound to what is known of the optimum."""
        known.add_schedule(self.value, self.makespan, method)
        known.add_schedule(self.best_order, self.best_order, f"{method} with its best order")
        known.add_bound(self.lower_bound, self.finish_by, method)

    def valued_by(self, objective: Objective, problem: Problem, result: Result) -> "RunOutcome":
        """A solve for the makespan, as an outcome for this objective. Its schedule counts, and no bound."""
        outcome = RunOutcome(**self.model_dump(include={"status", "seconds", "reason", "makespan"}))
        if self.makespan is None:
            return outcome
        return outcome.replace(value=objective.value(problem, schedule_of(problem, result.schedule)))


class Attempt(NamedTuple):
    """One run of one method. The result of a run that failed has the status "unknown"."""

    result: Result
    outcome: RunOutcome
    best_order: Result | None = None  # a policy's schedule under the best order, if orders were searched


def attempt(instance: Instance, method: MethodChoice, orders: int = 0, **options: Any) -> Attempt:
    """Call `solve`, and make a failed attempt of a refusal or of a policy's fault.

    With `orders`, a policy then runs under that many random orders and others, within the same time limit.
    """
    started = time.monotonic()
    when = ""
    try:
        problem = Problem(instance)
        if method == LOGGED:
            result = logged_result(problem, find_objective(options.get("objective", "makespan")))
        else:
            result = solve(instance, method, **options)
        outcome = outcome_of(problem, result, result.waits)
        if not orders or result.value is None or is_optimiser(method) or method == LOGGED:
            return Attempt(result, outcome)
        when = " (under another order of the queue)"
        rules = QueueRules(**{name: options[name] for name in (*DEFAULT_RULES, "seed") if name in options})
        deadline = started + options["time_limit"]
        with stop_signals(on_stop=lambda: None) as stop:
            search = _OrderSearch(
                problem,
                find_policy(method),
                rules,
                result,
                lambda: bool(stop.signal) or time.monotonic() > deadline,
            )
            is_complete = search.run(orders)
            best = search.best()
    except InputError as error:
        status: Failure = "refused" if isinstance(error, MethodRefused) else "error"
        return failed_attempt(status, f"{error}{when}", time.monotonic() - started)
    outcome = outcome.replace(
        best_order=best.makespan, shuffled=search.shuffled, orders_cut_short=not is_complete
    )
    return Attempt(result.replace(stop_reason="interrupted") if stop.signal else result, outcome, best)


def logged_result(problem: Problem, objective: Objective) -> Result:
    """The log's own start times as a checked result. Raises `InputError` with the cause if they fail."""
    schedule = logged_schedule(problem)
    result = Result(
        instance=problem.instance.name,
        method=LOGGED,
        status="feasible",
        makespan=makespan_of(schedule),
        first_release=min(problem.release),
        objective=objective.name,
        value=objective.value(problem, schedule),
        digest=problem.instance.digest,
        schedule=rows_of(problem, schedule),
    )
    if violations := check_result(problem.instance, result):
        raise InputError(violations[0])
    return result


def failed_attempt(status: Failure, reason: str, seconds: float) -> Attempt:
    """A run that ended without a result of its own."""
    facts: dict[str, Any] = {"reason": reason, "seconds": round(seconds, 4)}
    return Attempt(Result(status="unknown", **facts), RunOutcome(status=status, **facts))


@rare_garbage_collection()
def outcome_of(problem: Problem, result: Result, waits: Waits | None = None) -> RunOutcome:
    """The figures of a result that has passed the checker. Its `waits` are worked out unless given."""
    if result.constrained:
        raise InputError("its status and its bound hold only under side constraints")
    outcome = RunOutcome(**result.model_dump(include={"status", "seconds", "reason", "notes", "finish_by"}))
    if result.then is not None:
        outcome = outcome.replace(**result.model_dump(include={"then", "second_value", "second_bound"}))
    if is_formulation(result.method):
        outcome = outcome.replace(stats=result.stats)
    if result.value is None:
        return outcome
    logged = logged_figures(problem.instance)
    if logged is not None and result.objective != BLOCKING.name:
        outcome = outcome.replace(logged_makespan=logged.makespan, logged_mean_wait=logged.mean_wait)
    bookings = [booking_of(problem, row) for row in result.schedule]
    jobs = [(row, problem.jobs[problem.job_index[row.job]]) for row in result.schedule]
    shortest = _SHORTEST_COUNTED_SECONDS / float(problem.instance.tick)
    slowdowns = [max(1, (row.end - job.release) / max(float(job.work), shortest)) for row, job in jobs]
    return outcome.replace(
        value=result.value,
        lower_bound=result.value_bound,
        makespan=result.makespan,
        rescued=result.rescued,
        inter_rack=inter_rack_jobs(problem, bookings),
        mean_latency=fmean([float(booking.footprint.pace.latency) for booking in bookings] or [0]),
        mean_flow=fmean([row.end - job.release for row, job in jobs] or [0]),
        mean_wait=fmean([row.start - job.release for row, job in jobs] or [0]),
        mean_bounded_slowdown=fmean(slowdowns or [1]),
        waits=waits or waits_of(problem, result.schedule, result.objective),
        used_durations=is_optimiser(result.method) or result.options.get("used_durations"),
        first_release=min(problem.release, default=0),
        tick=float(problem.instance.tick),
    )


def notes_of_the_best(outcomes: Collection[RunOutcome]) -> list[str]:
    """What the runs of one instance that reached the least value noted, each note once."""
    least = min((outcome.value for outcome in outcomes if outcome.value is not None), default=None)
    notes = (note for outcome in outcomes if outcome.value == least for note in outcome.notes)
    return list(dict.fromkeys(notes))


def gap_row(
    instance: str, method: str, outcome: RunOutcome, reference: Reference, rules: Mapping[str, str] = {}
) -> dict[str, Any]:
    """One run's row of a gap table. `rules` are those of a policy's queue that are not at their default.

    A schedule that ends after the reference's deadline keeps its makespan, but has no value and no gap.
    """
    deadline = reference.finish_by
    end = outcome.makespan
    has_missed = deadline is not None and end is not None and end > deadline
    if has_missed:
        reason = f"the schedule misses the deadline {deadline}: its last job ends at {end}"
        outcome = outcome.replace(value=None, best_order=None, reason=reason)
    gap_min, gap_max = reference.gaps(outcome.value, outcome.first_release)
    row = {**outcome.stats, **outcome.model_dump()} | {
        "instance": instance,
        "method": method,
        "status": MISSED if has_missed else outcome.status,
        "jobs": reference.jobs,
        "finish_by": deadline,
        "gap_min": gap_min,
        "gap_max": gap_max,
        "optimum_min": reference.lower_bound,
        "optimum_max": reference.best_known,
        "bound_from": reference.bound_from,
        "best_from": reference.best_from,
    }
    if (waits := outcome.waits) is not None and outcome.value is not None:
        row |= waits.model_dump()
        if (name := reference.objective.name) in MEANS and reference.best_known is not None:
            row["mean_value"] = waits.mean_of(name, outcome.value)
            row["least_mean_min"] = waits.mean_of(name, reference.lower_bound or 0)
            row["least_mean_max"] = waits.mean_of(name, reference.best_known)
    if not is_optimiser(method) and method != LOGGED and outcome.lower_bound is None:
        row |= DEFAULT_RULES | dict(rules)
    if outcome.best_order is not None:
        row |= _gap_in_two_parts(outcome, reference)
    return row | reference.objective.figures(row, reference.jobs)


def gap_table(rows: list[dict[str, Any]], objective: Objective, more: Iterable[str] = ()) -> "pd.DataFrame":
    """The rows as a table: the objective's own columns, the common ones, and then `more`."""
    import pandas as pd  # a run's own process has no use for it

    later = {"value": "Int64", "jobs": "int64", **objective.later_columns}
    later |= dict.fromkeys(DEFAULT_RULES, "") | {"used_durations": "boolean", "tick": "float"}
    for group in _OCCASIONAL_COLUMNS:
        if any(row.get(next(iter(group))) is not None for row in rows):
            later |= group
    columns = dict.fromkeys(["instance", "method", *objective.columns, *_COMMON_COLUMNS, *more, *later])
    types = {**_COMMON_COLUMNS, **objective.columns, **later}
    table = pd.DataFrame(rows, columns=list(columns))
    return table.astype({column: kind for column, kind in types.items() if kind})


@dataclass
class _OrderSearch:
    """Runs a policy under the named orders, under random ones, and then in a local search on the order.

    `own` is the policy's result under `rules`, whose discipline and durations hold for every run.
    `shuffled` collects the makespans under the random orders.
    """

    problem: Problem
    policy: Policy
    rules: QueueRules
    own: Result
    should_stop: Callable[[], bool]

    def __post_init__(self) -> None:
        self.shuffled: list[int] = []
        self._random = Random(self.rules.seed)
        self._schedule = schedule_of(self.problem, self.own.schedule)
        self._rescued = self.own.rescued
        self._makespan = makespan_of(self._schedule)
        # The order of the starts stands in for the policy's own, which may change during a run.
        self._order = sorted(range(len(self._schedule)), key=lambda job: self._schedule[job].start)

    def run(self, shuffles: int) -> bool:
        """Make all the runs, and say whether there was time for them."""
        for name in ORDERS:
            if name not in ("random", self.rules.order):
                self._try(replace(self.rules, order=name))
        for _ in range(shuffles):
            order = self._random.sample(range(len(self._order)), len(self._order))
            if (makespan := self._try(self.rules, order, to_the_end=True)) is None:
                return False
            self.shuffled.append(makespan)
        for _ in range(_MOVES_PER_SHUFFLE * shuffles if len(self._order) > 1 else 0):
            self._try(self.rules, self._neighbour())
            if self.should_stop():
                return False
        return True

    def best(self) -> Result:
        """The policy's shortest schedule under any order that was tried. It has passed the checker."""
        rows = rows_of(self.problem, self._schedule)
        result = self.own.replace(makespan=self._makespan, schedule=rows, rescued=self._rescued, notes=())
        result = result.replace(waits=waits_of(self.problem, rows, result.objective))
        if violations := check_result(self.problem.instance, result):
            raise UnsoundResult(f"{result.method} with its best order: " + "; ".join(violations[:5]))
        return result

    def _try(
        self, rules: QueueRules, order: Sequence[int] | None = None, to_the_end: bool = False
    ) -> int | None:
        """The makespan under this order; None if time ran out, or if the run was given up as beaten."""
        if self.should_stop():
            return None
        loop = EventLoop(self.problem, self.policy, rules=rules, order=order)
        if not loop.run(lambda: self.should_stop() or (not to_the_end and loop.ledger.now > self._makespan)):
            return None
        schedule = loop.schedule()
        makespan = makespan_of(schedule)
        if makespan <= self._makespan:  # many orders tie, and the search has to walk among them
            self._schedule = schedule
            self._makespan = makespan
            self._order = loop.order
            self._rescued = len(loop.rescued)
        return makespan

    def _neighbour(self) -> list[int]:
        """The best order with one job moved. Every second time or so, a job that ends late moves forward."""
        order = list(self._order)
        draw = self._random
        if draw.random() < 0.5:
            latest = sorted(order, key=lambda job: self._schedule[job].end, reverse=True)[:3]
            source = order.index(draw.choice(latest))
            if source > 0:
                order.insert(draw.randrange(source), order.pop(source))
                return order
        source, target = draw.sample(range(len(order)), 2)
        order.insert(target, order.pop(source))
        return order


def _gap_in_two_parts(outcome: RunOutcome, reference: Reference) -> dict[str, Any]:
    """What a better order would recover, and what remains. The two add up to the gap at each of its ends."""
    parts: dict[str, Any] = {
        "shuffles": len(outcome.shuffled),
        "shuffled_mean": fmean(outcome.shuffled) if outcome.shuffled else None,
    }
    values = outcome.value, outcome.best_order, parts["shuffled_mean"]
    gaps = (reference.gaps(value, outcome.first_release) for value in values)
    for end, whole, placement, shuffled in zip(("min", "max"), *gaps, strict=True):
        parts[f"order_gap_{end}"] = whole - placement if isfinite(placement) else whole
        parts[f"placement_gap_{end}"] = placement
        parts[f"shuffled_gap_{end}"] = shuffled
    return parts
