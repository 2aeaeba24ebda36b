"""The optimum for blocking, and each policy beside it."""

import math
import time
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd

from ddcopt.backends.milp_settings import installed_solver
from ddcopt.backends.run import Options, Run
from ddcopt.catalog import Source, load, load_all
from ddcopt.comparing.method_list import Methods, is_optimiser, name_methods
from ddcopt.errors import InputError, UnsoundResult, did_you_mean
from ddcopt.exact.admission.packing import refuse_too_many_arcs
from ddcopt.exact.admission.solving import admit_or_drop, offer_policies, optimise
from ddcopt.exact.admission.standing import Goal, Selection, Standing, counts_of, rows_of_selection
from ddcopt.files import PathLike, write_json
from ddcopt.heuristics.lookup import Policy, find_policy
from ddcopt.methods.policies import POLICY_NAMES
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, available_cores, check_options
from ddcopt.problem.checker import check_schedule
from ddcopt.problem.fields import Frozen
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.tables import Problem

KNOWS_THE_FUTURE = (
    "The optimum knows the future: it sees every request and its length in advance, and may drop a job that "
    "fits to make room for later ones. A policy sees one request at a time, so it may be unable to match it."
)
_METHODS = {"auto": "auto", "cpsat": "cpsat", "milp": "milp", "milp-time": "milp", "milp-flow": "milp"}
_COLUMNS = [
    *("instance", "method", "offered", "admitted", "blocking", "excess_min", "excess_max", "inter_rack"),
    *("seconds", "reason"),
]


class AdmissionResult(Frozen):
    """The best selection of jobs that was found, and what is proven about any other."""

    format: Literal["ddcopt-admission/1"] = "ddcopt-admission/1"
    instance: str
    digest: str
    method: str
    status: Literal["optimal", "feasible"]  # optimal when both counts meet their bounds
    offered: int
    admitted: int
    admitted_bound: int  # no selection admits more
    inter_rack_jobs: int
    inter_rack_bound: int  # no selection that admits as many has fewer
    bound_source: str
    seconds: float
    interrupted: bool
    notes: tuple[str, ...]
    schedule: tuple[ScheduledJob, ...]
    dropped: tuple[str, ...]

    @property
    def blocking(self) -> float:
        return (self.offered - self.admitted) / max(1, self.offered)

    @property
    def blocking_bound(self) -> float:
        """No policy, whatever it knows, drops a smaller share."""
        return (self.offered - self.admitted_bound) / max(1, self.offered)

    @property
    def inter_rack(self) -> float:
        return self.inter_rack_jobs / max(1, self.admitted)

    def write(self, path: PathLike) -> None:
        """Save as JSON, atomically."""
        write_json(path, self.model_dump())

    def to_frame(self) -> pd.DataFrame:
        """One row for each admitted job."""
        return Result(status="feasible", schedule=self.schedule).to_frame()

    def __repr__(self) -> str:
        return (
            f"<Admission by {self.method!r} on {self.instance!r}: {self.status}, {self.admitted} of "
            f"{self.offered} admitted, bound {self.admitted_bound}, {self.inter_rack_jobs} inter-rack>"
        )

    __str__ = __repr__


def best_admission(
    instance: Source,
    method: str = "auto",
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
) -> AdmissionResult:
    """The most jobs that can start at their releases, and then the fewest inter-rack placements.

    Ctrl-C returns the best so far.

    Args:
        method: "cpsat" or "milp" for small instances; "auto" gives a bound and a selection at any size.
    """
    options = _options(time_limit, workers, seed, solver)
    return _best(_problem(load(instance)), _known_method(method), options, [], run_policies=True)


def compare_blocking(
    instances: Source | Iterable[Source],
    methods: Methods = None,
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    solver: str = "highs",
) -> pd.DataFrame:
    """A row for each instance and method, and one for the optimum unless an exact method is listed.

    A method's blocking is from `excess_min` to `excess_max` above the least possible, as shares of the
    offered jobs. The optimum's row is called "best known" until it is proven.
    """
    options, named = _options(time_limit, workers, seed, solver), name_methods(methods or POLICY_NAMES)
    exact = {name: _known_method(name) for name, choice in named.items() if is_optimiser(choice)}
    policies = {name: find_policy(choice) for name, choice in named.items() if name not in exact}
    rows, notes, interrupted = [], [], False
    for problem in [_problem(instance) for instance in load_all(instances)]:
        comparison = _Comparison(problem, options)
        try:
            for name, policy in policies.items():
                comparison.run_policy(name, policy)
            for name, method in exact.items():
                comparison.run_exact(name, method, set(policies))
            if not comparison.results:
                comparison.run_exact(None, "auto", set(policies))
        except KeyboardInterrupt:
            interrupted = True
        rows += comparison.rows()
        notes += [f"{problem.instance.name}: {note}" for note in comparison.notes()]
        if interrupted:
            break
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"admitted": "Int64"})
    table.attrs |= {"notes": [*notes, KNOWS_THE_FUTURE], "interrupted": interrupted}
    return table


def _options(time_limit: float, workers: int | None, seed: int, solver: str) -> Options:
    workers = available_cores() if workers is None else workers
    check_options(options := Options(time_limit, workers, seed, solver=installed_solver(solver)))
    return options


def _known_method(method: str) -> str:
    if (known := _METHODS.get(method.strip().lower())) is None:
        raise InputError(
            f"the optimum for blocking is found by auto, cpsat or milp, not by {method!r}"
            + did_you_mean(method, _METHODS.values())
        )
    return known


def _problem(instance: Instance) -> Problem:
    if later := next((job for job in instance.jobs if job.after), None):
        raise InputError(
            f"{instance.name}: job {later.name} has `after`, but for blocking each job starts at its release "
            "or not at all; compare makespans instead"
        )
    return Problem(instance)


def _checked(problem: Problem, selection: Selection) -> tuple[tuple[ScheduledJob, ...], tuple[str, ...]]:
    rows = rows_of_selection(problem, selection)
    dropped = tuple(job.name for number, job in enumerate(problem.jobs) if number not in selection)
    if violations := check_schedule(problem.instance, rows, dropped):
        raise UnsoundResult(f"admission on {problem.instance.name}: " + "; ".join(violations[:5]))
    return rows, dropped


def _best(
    problem: Problem, method: str, options: Options, starts: list[Selection], run_policies: bool
) -> AdmissionResult:
    if method != "auto":
        refuse_too_many_arcs(problem)
    standing = Standing(run := Run(problem, options))
    with run.catching_ctrl_c():
        for selection in starts:
            standing.offer(selection)
        if run_policies:
            offer_policies(standing)
        optimise(standing, method)
        rows, dropped = _checked(problem, standing.selection)
    return AdmissionResult(
        instance=problem.instance.name,
        digest=problem.instance.digest,
        method=method,
        status="optimal" if all(map(standing.proven, Goal)) else "feasible",
        offered=len(problem.jobs),
        admitted=len(rows),
        admitted_bound=len(problem.jobs) - standing.bound[Goal.DROPPED],
        inter_rack_jobs=standing.best[Goal.INTER_RACK],
        inter_rack_bound=standing.bound[Goal.INTER_RACK],
        bound_source=standing.bound_source,
        seconds=round(run.seconds, 4),
        interrupted=run.interrupted,
        notes=run.notes,
        schedule=rows,
        dropped=dropped,
    )


class _Comparison:
    """All the methods on one instance."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options, self.offered = problem, options, len(problem.jobs)
        self.selections: list[Selection] = []
        self.results: list[AdmissionResult] = []
        self.figures: dict[str, tuple[int, int]] = {}  # admitted and inter-rack jobs, by method
        self.seconds: dict[str, float] = {}
        self.failures: dict[str, str] = {}

    def run_policy(self, name: str, policy: Policy) -> None:
        run = Run(self.problem, self.options)
        try:
            selection = admit_or_drop(self.problem, policy, run.should_stop)
        except InputError as error:
            selection, self.failures[name] = None, str(error)
        self.seconds[name] = run.seconds
        if selection is None:
            self.failures.setdefault(name, "it did not finish within the time limit")
            return
        _checked(self.problem, selection)
        self.selections.append(selection)
        self.figures[name] = len(selection), counts_of(self.problem, selection)[Goal.INTER_RACK]

    def run_exact(self, name: str | None, method: str, done: set[str]) -> None:
        started = time.monotonic()
        try:
            result = _best(self.problem, method, self.options, self.selections, not done >= {*POLICY_NAMES})
        except InputError as error:
            self.seconds[name or method], self.failures[name or method] = (
                time.monotonic() - started,
                str(error),
            )
            return
        name = name or ("optimum" if result.admitted == result.admitted_bound else "best known")
        self.results.append(result)
        self.seconds[name], self.figures[name] = result.seconds, (result.admitted, result.inter_rack_jobs)
        if result.interrupted:
            raise KeyboardInterrupt

    def _most_admitted(self) -> tuple[int, int]:
        """The best known, and the bound."""
        bound = min((result.admitted_bound for result in self.results), default=self.offered)
        return max((admitted for admitted, _ in self.figures.values()), default=0), bound

    def rows(self) -> list[tuple[Any, ...]]:
        (best, bound), offered, rows = self._most_admitted(), max(1, self.offered), []
        for name, seconds in self.seconds.items():
            admitted, inter_rack = self.figures.get(name, (math.nan, math.nan))
            shares = [(most - admitted) / offered for most in (self.offered, best, bound)]
            figures = (admitted, *shares, inter_rack / max(1, admitted), round(seconds, 4))
            rows.append((self.problem.instance.name, name, self.offered, *figures, self.failures.get(name)))
        return rows

    def notes(self) -> list[str]:
        notes = [f"{name}: {reason}" for name, reason in self.failures.items()]
        if not self.results:
            return notes
        best, bound = self._most_admitted()
        source = min(self.results, key=lambda result: result.admitted_bound).bound_source
        if best < bound:
            notes.append(
                f"the optimum is not proven: it admits from {best} to {bound} of {self.offered} jobs "
                f"(bound from {source}), and may have far fewer inter-rack jobs than the best known"
            )
        else:
            as_good = [result for result in self.results if result.admitted == best]
            low, high = max(r.inter_rack_bound for r in as_good), min(r.inter_rack_jobs for r in as_good)
            count = str(high) if low == high else f"from {low} to {high}"
            notes.append(
                f"the optimum admits {best} of {self.offered} jobs, proven, {count} of them inter-rack"
            )
        return [*notes, *dict.fromkeys(note for result in self.results for note in result.notes)]
