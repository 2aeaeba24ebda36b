"""`solve`: one way in for every method, and one way out, through the checker."""

import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial

from ddcopt.backends.run import Options, Progress, Run
from ddcopt.backends.signals import StopRequest, stop_signals
from ddcopt.checking.schedules import check_result
from ddcopt.datacenters import DatacenterSource, load_on
from ddcopt.errors import InputError, UnsoundResult
from ddcopt.files import PathLike, require_writable, write_or_rescue
from ddcopt.formats.json_document import ResultWriter
from ddcopt.heuristics.orders import OrderChoice
from ddcopt.methods.audit import offer_certified_bound, starting_schedule
from ddcopt.methods.checkpoints import checkpoints
from ddcopt.methods.deadlines import Deadline, read_deadline
from ddcopt.methods.lookup import Method, MethodChoice, find_method
from ddcopt.methods.run_result import result_of
from ddcopt.methods.solver_options import notes_on_solver_options, with_solver_options
from ddcopt.methods.stages import optimise, set_deadline_above_best
from ddcopt.objectives import MAKESPAN, Objective, find_objective
from ddcopt.objectives.question import Question
from ddcopt.problem.garbage import rare_garbage_collection
from ddcopt.problem.infeasibility import explain_infeasibility
from ddcopt.problem.instance import Instance
from ddcopt.problem.logged import notes_on_missing_load
from ddcopt.problem.optics import Energy
from ddcopt.problem.result import Result
from ddcopt.problem.tables import Problem
from ddcopt.simulation.rules import QueueRules

DEFAULT_TIME_LIMIT = 60.0
_CHECKING_SECONDS_PER_JOB = 1e-4
_FORMULATIONS = ("cpsat", "milp", "milp-time", "milp-flow")


def solve(
    instance: Instance | PathLike,
    method: MethodChoice = "auto",
    *,
    time_limit: float = DEFAULT_TIME_LIMIT,
    workers: int | None = None,
    seed: int = 0,
    gap: float = 0.0,
    iterations: int | None = None,
    solver: str = "highs",
    start: Result | None = None,
    progress: Callable[[Progress], None] | None = None,
    objective: str = "makespan",
    order: OrderChoice = "own",
    queue: str = "greedy",
    durations: str = "exact",
    out: PathLike | None = None,
    solver_options: Mapping[str, object] | None = None,
    log: PathLike | None = None,
    cold: bool = False,
    finish_by: Deadline = None,
    then: str | None = None,
    energy: Energy | None = None,
    datacenter: DatacenterSource | None = None,
) -> Result:
    """Schedule an instance (or a path, or a bundled name).

    Ctrl-C returns the best schedule so far, with the stop reason "interrupted". SIGTERM or SIGHUP saves it
    in `out`, and then takes its course: the program ends, unless it has a handler of its own.

    Args:
        method: "auto", "search", "cpsat", "milp", "milp-time", "milp-flow", or a policy.
        time_limit: wall seconds, model building included.
        workers: threads; by default one for each core.
        seed: for the search, the solvers, the random order and the estimates.
        gap: stop once (value - bound) / bound is at most this fraction. A makespan and its bound count from
            the first release.
        iterations: the number of moves for each worker of "search", which makes it repeat exactly.
        solver: the MILP solver, by its name in Pyomo.
        start: a result for an optimiser to improve on. Its schedule and its certificate are verified and
            kept; a bound without a certificate is not.
        progress: called with each better schedule or bound.
        objective: "makespan", "flow", "late", "tardiness", "slowdown", "inter-rack", "latency", "energy",
            or "blocking", where each job starts at its release or is dropped. A policy runs unchanged, and
            its schedule is valued.
        order: of a policy's queue: "own", "arrival", "longest", "shortest", "area", "smallest-area",
            "wfp3", "critical-path", "due", "random", "FILE.py:NAME", a sort key or a function of
            (jobs, free).
        queue: "greedy" lets any job pass a blocked one, "fcfs" none, "easy" those that do not delay it,
            and "conservative" those that delay no job ahead of them.
        durations: what the order and the policy see of a job's work: "exact", "unknown" or "estimated:F".
            Optimisers have no queue and know all durations, so they ignore these three.
        out: a file for the result, which holds the best one so far while the solve goes on. A better result
            of the same instance in that file is kept as kept-NAME, with a warning.
        solver_options: options for CP-SAT or for the MILP solver, by that solver's own names.
        log: a file for the log of CP-SAT or of the MILP solver.
        cold: run "cpsat" or a MILP alone, with a horizon but no first schedule and no bound from outside.
        finish_by: every job must end by this tick, or within a time such as "90min" of the first release.
            "5%" means that much above the best makespan that a third of the time limit finds.
        then: a second objective, to minimise among the schedules that are best under the first.
        energy: the parameters of the objective "energy", if not the simulator's defaults.
        datacenter: run the jobs on this hardware instead of their own; see `load_datacenter`.

    Raises:
        ResultNotSaved: if `out` could be written at the start but not at the end. The error holds the result.
    """
    instance = load_on(instance, datacenter)
    started = time.monotonic()
    minimised = find_objective(objective, energy)
    second = None if then is None else find_objective(then, energy)
    for objective_given in filter(None, (minimised, second)):
        objective_given.require_valid(instance)
    deadline = read_deadline(instance, finish_by)
    check_objectives(minimised, second, deadline is not None, energy)
    chosen = find_method(method, minimised, QueueRules(order, queue, durations, seed))
    options = Options(
        time_limit,
        available_cores() if workers is None else workers,
        seed,
        gap,
        iterations,
        solver,
        cold=cold,
    )
    check_options(options)
    if start is not None and chosen.is_policy:
        raise InputError(
            f"the policy {chosen.name} cannot use a starting schedule; leave that out, or use the method auto"
        )
    if cold:
        _check_cold(chosen, minimised.name, start)
        if second is not None or deadline is not None:
            raise InputError("a cold solve takes no deadline and no second objective")
    if out is not None:
        require_writable(out)
    options = with_solver_options(options, chosen, solver_options or {}, log)
    question = Question(minimised, None if isinstance(deadline, Fraction) else deadline, then=second)
    run = Run(Problem(instance), options, question, progress, started)
    objectives = [minimised] if second is None else [minimised, second]
    checks = 1 + sum(each.cost is not None for each in objectives)
    run.deadline -= min(time_limit / 4, checks * _CHECKING_SECONDS_PER_JOB * len(instance.jobs))
    for each in objectives:
        run.details |= each.parameters
    run.notes += notes_on_missing_load(instance) + notes_on_solver_options(options, chosen)
    writer = ResultWriter()
    checked_so_far = partial(_checked_result, method=chosen, infeasibility=None)
    with stop_signals(run.interrupt) as stop:
        reason = None if minimised.drops_jobs else explain_infeasibility(run.problem)
        if reason is None:
            first = None if start is None else starting_schedule(run, start)
            if isinstance(deadline, Fraction):
                # The shortest schedule so far must not pass for a policy's, nor replace a user's start.
                early_out = out if start is None and not chosen.is_policy else None
                set_deadline_above_best(
                    run,
                    chosen,
                    deadline,
                    first,
                    lambda aside: checkpoints(aside, early_out, writer, checked_so_far),
                )
            if first is not None:
                run.offer_schedule(first, source="the starting schedule")
            if start is not None:
                offer_certified_bound(run, start)
            if not chosen.is_policy:
                run.notes += _notes_on_objectives(run)
            if run.refutation is None:
                with checkpoints(run, out, writer, checked_so_far):
                    _run_method(run, chosen, stop)
            if run.refutation is not None and minimised is MAKESPAN and (best := run.certificate):
                run.refutation.offer_bound(best["bound"], best["kind"], best)  # the start's may be stronger
        result = _checked_result(run, chosen, reason)
        if out is not None:
            _save(result, out, writer)
    return result


class ResultNotSaved(InputError):
    """The file for a finished solve's `result` could not be written. The message says where it is instead."""

    result: Result


def _save(result: Result, out: PathLike, writer: ResultWriter) -> None:
    try:
        write_or_rescue(out, partial(writer.write, result))
    except InputError as cause:
        error = ResultNotSaved(cause)
        error.result = result
        raise error from None


def _run_method(run: Run, method: Method, stop: StopRequest) -> None:
    def on_stop() -> None:
        run.interrupt()
        if method.is_policy and stop.is_termination:
            raise _Abandoned  # a user's policy may never return, and half of its run is no schedule

    with suppress(_Abandoned), stop_signals(on_stop):
        if method.is_policy:
            with rare_garbage_collection():
                method.run(run)
        else:
            optimise(run, method)


class _Abandoned(KeyboardInterrupt):
    pass


@rare_garbage_collection()
def _checked_result(run: Run, method: Method, infeasibility: str | None) -> Result:
    instance = run.problem.instance
    result = result_of(run, method, infeasibility)
    if violations := check_result(instance, result):
        raise UnsoundResult(f"{method.name} on {instance.name}: " + "; ".join(violations[:5]))
    return result.replace(seconds=round(run.seconds, 4))


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_options(options: Options) -> None:
    """Refuse a time limit, a count of workers, a seed or a gap that is out of range."""
    if not 0 < options.time_limit < math.inf:
        raise InputError(f"the time limit must be a number of seconds above 0, not {options.time_limit}")
    if not 1 <= options.workers <= 1024:
        raise InputError(f"workers must be from 1 to 1024, not {options.workers}")
    if not 0 <= options.seed < 2**31:
        raise InputError(f"the seed must be from 0 to {2**31 - 1}, not {options.seed}")
    if not 0 <= options.gap <= 1:
        raise InputError(f"the gap is a fraction from 0 to 1 (0.02 for 2%), not {options.gap}")
    if options.iterations is not None and options.iterations < 0:
        raise InputError(f"iterations must be at least 0, not {options.iterations}")


def check_objectives(
    first: Objective, second: Objective | None, has_deadline: bool, energy: Energy | None
) -> None:
    """Refuse objectives and a deadline that do not go together."""
    if first.drops_jobs and (second is not None or has_deadline):
        raise InputError(f"{first.name} takes no deadline and no second objective: no job may wait")
    if second is not None and (second.drops_jobs or second.name == first.name):
        raise InputError(f"{second.name} cannot be the second objective after {first.name}")
    if energy is not None and "energy" not in (first.name, second and second.name):
        raise InputError("the parameters of the energy model are for the objective energy")


def _notes_on_objectives(run: Run) -> list[str]:
    notes = run.objective.notes(run.problem, run.question.finish_by is not None)
    if run.question.then is not None:
        is_pressed = run.question.finish_by is not None or not run.objective.is_of_placements
        notes += [note for note in run.question.then.notes(run.problem, is_pressed) if note not in notes]
    return notes


def _check_cold(method: Method, objective: str, start: Result | None) -> None:
    if method.name not in _FORMULATIONS:
        known = ", ".join(_FORMULATIONS)
        raise InputError(f"a cold solve runs one formulation alone: choose from {known}, not {method.name}")
    if objective != MAKESPAN.name:
        raise InputError(f"a cold solve is for the makespan, not for {objective}")
    if start is not None:
        raise InputError("a cold solve takes no starting schedule")
