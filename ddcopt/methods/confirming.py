"""`confirm`: a second proof of optimality, by a route that shares no solver and no model with the first."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from ddcopt.backends.child import ChildDied
from ddcopt.backends.run import Options, Run
from ddcopt.catalog import load
from ddcopt.checking.schedules import check_result, check_schedule
from ddcopt.errors import InputError, MethodRefused, UnsoundResult
from ddcopt.exact.sat.refuting import SOURCE, SatAnswer, decide_by_sat
from ddcopt.files import PathLike
from ddcopt.formats.json_document import read_result
from ddcopt.methods.solving import DEFAULT_TIME_LIMIT, check_options
from ddcopt.objectives import MAKESPAN
from ddcopt.objectives.question import Question
from ddcopt.problem.clock import last_idle_release
from ddcopt.problem.instance import Instance
from ddcopt.problem.result import Result, ScheduledJob
from ddcopt.problem.tables import Problem, rows_of, schedule_of

Answer = Literal["confirmed", "not confirmed in time", "contradicted"]

_OTHER_PROVERS = "auto without SAT"
_PACKAGES = {SOURCE: "python-sat", _OTHER_PROVERS: "ortools"}  # by prover


@dataclass(frozen=True)
class Confirmation:
    """What a second prover, named in `by`, says of the claim that no schedule is shorter than `makespan`.

    `status` is "confirmed", "not confirmed in time" or "contradicted", and `reason` says it in a sentence.
    After a contradiction, `shorter` holds the checked schedule that disproves the claim.
    """

    status: Answer
    makespan: int
    by: str
    reason: str
    seconds: float
    versions: dict[str, str]
    shorter: Result | None = None
    interrupted: bool = False

    def __bool__(self) -> bool:
        return self.status == "confirmed"

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def confirm(
    instance: Instance | PathLike, result: Result | PathLike, *, time_limit: float = DEFAULT_TIME_LIMIT
) -> Confirmation:
    """Try to prove again that no schedule ends before the result's. The answer is true only if that worked.

    The second prover is a SAT encoding in CaDiCaL. If that gave the first proof, it is the other provers of
    `auto`. It takes no bound from the result. Ctrl-C ends the attempt as the time limit does.

    Raises:
        InputError: unless the result has a valid schedule and is for the makespan of the plain instance.
    """
    instance = load(instance)
    result = result if isinstance(result, Result) else read_result(result)
    options = Options(time_limit, workers=2)
    check_options(options)
    makespan = _claimed_makespan(instance, result)
    prover = _OTHER_PROVERS if SOURCE in (result.bound_source or "") else SOURCE
    run = Run(Problem(instance), options)
    run.offer_schedule(schedule_of(run.problem, result.schedule))
    decision = SatAnswer(False)
    obstacle = None
    with run.catching_ctrl_c():
        try:
            decision = _decide_by_sat(run) if prover == SOURCE else _decide_without_sat(run)
        except MethodRefused as refusal:
            obstacle = f"the instance is too large: {refusal}"
        except ChildDied as death:
            obstacle = f"the solver's process {death}, perhaps for lack of memory"
    versions = {package: version(package) for package in ("ddcopt", _PACKAGES[prover])}
    if prover != SOURCE and decision.decided:
        prover = (run.bound_source if decision.schedule is None else run.schedule_source) or prover
    status: Answer
    shorter = None
    if decision.schedule is not None:
        shorter = _shorter_result(run, decision.schedule, prover).replace(versions=versions)
        status = "contradicted"
        reason = f"{prover} found a valid schedule that ends at {shorter.makespan}"
        if result.status != "optimal":
            reason += f"; the result did not claim that {makespan} is optimal"
    elif decision.decided:
        status = "confirmed"
        reason = f"{prover} proves that no schedule ends before {makespan}"
    else:
        ending = "it was interrupted" if run.interrupted else f"the limit of {time_limit:g} s"
        status = "not confirmed in time"
        reason = obstacle or f"{prover} had not decided whether {makespan} can be beaten before {ending}"
        if result.certificate is not None and result.certificate.get("bound") == makespan:
            reason += (
                "; the result's certificate claims a full proof, which `check` verifies without a solver"
            )
    return Confirmation(
        status, makespan, prover, reason, round(run.seconds, 2), versions, shorter, run.interrupted
    )


def _claimed_makespan(instance: Instance, result: Result) -> int:
    if result.objective != "makespan":
        raise InputError(f"only a makespan can be confirmed, and this result is for {result.objective}")
    if result.constrained:
        raise InputError("the result comes from a model with side constraints, which it does not record")
    if result.makespan is None:
        raise InputError(f"there is no makespan to confirm: the result's status is {result.status}")
    if violations := check_result(instance, result):
        raise InputError(f"the result is not valid for the instance {instance.name}: {violations[0]}")
    return result.makespan


def _decide_by_sat(run: Run) -> SatAnswer:
    """Ask about the jobs after the schedule's last idle moment. Fewer jobs never take longer."""
    problem = run.problem
    schedule, makespan = run.best()
    origin = last_idle_release(problem, schedule)
    later = {job.name: job for job in problem.instance.jobs if job.release >= origin}
    jobs = [job.replace(after=[name for name in job.after if name in later]) for job in later.values()]
    decision = decide_by_sat(problem.instance.replace(jobs=jobs), makespan - 1, run.should_stop)
    if decision.schedule is None:
        return decision
    return SatAnswer(
        True, [row for row in rows_of(problem, schedule) if row.job not in later] + decision.schedule
    )


def _decide_without_sat(run: Run) -> SatAnswer:
    from ddcopt.methods.auto import run_auto

    claimed = run.best()[1]
    if claimed == 0:
        run.offer_bound(0, _OTHER_PROVERS)
    else:
        run_auto(run.asking(Question(MAKESPAN, target=claimed - 1)), with_sat=False)
    if run.value != claimed:
        return SatAnswer(True, list(rows_of(run.problem, run.best()[0])))
    return SatAnswer(run.lower_bound == claimed)


def _shorter_result(run: Run, rows: list[ScheduledJob], prover: str) -> Result:
    instance = run.problem.instance
    if violations := check_schedule(instance, rows):
        raise UnsoundResult(f"{prover} on {instance.name}: " + "; ".join(violations[:5]))
    return Result(
        instance=instance.name,
        method="confirm",
        status="feasible",
        makespan=max(row.end for row in rows),
        seconds=round(run.seconds, 4),
        stop_reason="finished",
        schedule_source=prover,
        digest=instance.digest,
        schedule=rows,
    )
